"""The running program. `docs/architecture.md` has its layers, and `serving/serve.py` the life of a request."""
