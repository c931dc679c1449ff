"""Where a request can go, and in what order."""
