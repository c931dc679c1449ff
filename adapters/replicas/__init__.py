"""What weir can ask of a server in a fleet: how busy it is, and to go on with a reply that another began."""
