"""Tools, toolsets, and running a call."""
