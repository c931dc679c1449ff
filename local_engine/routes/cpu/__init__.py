"""The int8 route: a small C kernel that runs a whole step in one call."""
