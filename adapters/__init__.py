"""One backend protocol each: a request to bytes, bytes to events, and errors to the one error type."""
