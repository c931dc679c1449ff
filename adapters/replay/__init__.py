"""Recordings: their format, and the backend that serves them."""
