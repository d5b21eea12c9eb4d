"""Declarations, messages, calls and results as plain values."""
