"""Ollama's native protocol. Its OpenAI routes shorten a long prompt in silence, and cannot be told not to."""
