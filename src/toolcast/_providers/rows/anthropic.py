"""Providers."""

from toolcast._providers.provider import Provider

ROWS: tuple[Provider, ...] = ()
