"""Python signatures and classes as JSON Schema, and validated JSON as Python values."""

from toolcast._tools.python.classes import read_class
from toolcast._tools.python.functions import context_parameter, read_function
from toolcast._tools.python.signature import Signature

__all__ = ["Signature", "context_parameter", "read_class", "read_function"]
