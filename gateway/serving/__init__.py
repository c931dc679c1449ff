"""One request's dealings with backends, from its first attempt to its last event."""
