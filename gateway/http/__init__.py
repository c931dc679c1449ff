"""The side that faces clients: listening, reading bodies, and writing responses."""
