"""What a request can ask for. Each kind is an `Operation`, in a file of its own."""
