"""Findings, differences and reports on tools."""
