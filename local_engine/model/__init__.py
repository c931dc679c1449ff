"""The model: its files, its shape and its one definition."""
