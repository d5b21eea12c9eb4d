"""The rewrites. Each writes one kind of value in the dialect, and owns its inverse."""
