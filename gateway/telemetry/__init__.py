"""What weir tells of itself. All of it is read from a request's record, once, when the request ends."""
