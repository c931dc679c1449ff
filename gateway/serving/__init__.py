"""Answers a request, whatever API it came in. `serve.py` tells the story, from top to bottom."""
