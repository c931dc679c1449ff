"""The HTTP face: a subset of OpenAI's API."""
