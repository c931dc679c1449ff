"""One client's connection: reading a body, and writing JSON or a stream."""
