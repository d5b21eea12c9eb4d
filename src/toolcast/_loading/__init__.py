"""Tools from any source."""
