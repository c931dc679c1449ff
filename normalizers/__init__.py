"""What one correct API means, with no I/O.

`request` checks what a client sent and fits it to a deployment. `reply` turns a backend's events into legal ones.
`profiles` and `dialects` describe model families. Everything here is synchronous and deterministic, apart from the
ids that it makes.
"""
