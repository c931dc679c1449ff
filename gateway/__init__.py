"""The running program: HTTP in front, routing and retries in the middle, and the command line."""
