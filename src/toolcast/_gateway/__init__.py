"""Transport, auth, retries and the loop."""
