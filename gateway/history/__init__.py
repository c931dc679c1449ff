"""Requests in flight and recent ones, kept in memory for the dashboard."""
