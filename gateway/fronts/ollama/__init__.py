"""Ollama's API, over every backend."""
