"""JSON and YAML files as Python values."""
