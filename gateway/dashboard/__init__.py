"""The page at `/ui`, and its data."""
