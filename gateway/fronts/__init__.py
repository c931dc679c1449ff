"""One client protocol each: a body to a request, and events and errors to bytes."""
