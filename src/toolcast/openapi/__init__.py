"""Tools from an OpenAPI or Swagger document."""

from toolcast.openapi._load import load

__all__ = ["load"]
