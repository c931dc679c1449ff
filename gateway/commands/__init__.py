"""The commands that look at backends instead of serving them."""
