"""Read any spelling of JSON Schema into one form, validate against it, and cast it."""
