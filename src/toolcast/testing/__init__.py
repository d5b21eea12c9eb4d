"""Test your own tools and loops with no network."""

from toolcast.testing._scripted import ScriptedModel

__all__ = ["ScriptedModel"]
