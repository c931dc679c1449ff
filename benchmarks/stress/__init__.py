"""A real weir process under load and ill treatment, on loopback. It needs Linux.

Each request's prompt is a script that tells the backend what to say and how to fail. Every word of a reply is marked
with its request and its key, so a client can tell a whole reply from a broken one, and its own from another's.
"""
