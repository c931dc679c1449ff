"""OpenAI's chat, completion, embedding and model routes."""
