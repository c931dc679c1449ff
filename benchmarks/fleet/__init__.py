"""weir in front of two real servers: when one is lost, and when one is slow."""
