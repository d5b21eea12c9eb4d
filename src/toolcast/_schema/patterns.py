"""Regular expressions as JSON Schema means them, by the validator's own engine."""

from collections.abc import Callable
from functools import lru_cache


@lru_cache(maxsize=4096)
def matcher(pattern: str) -> Callable[[str], bool]:
    """Tells whether a text matches. Raises `ValueError` for a pattern that is not one."""
    from jsonschema_rs import Draft202012Validator

    return Draft202012Validator({"pattern": pattern}, offline=True).is_valid
