"""Exchanges with backends, written to disk."""
