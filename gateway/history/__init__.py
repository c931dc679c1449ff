"""Recent requests, kept in memory for the dashboard."""
