"""The server: its ports and paths, the way of each request through them, and how it stops."""
