"""What the adapters for protocols other than OpenAI's have in common."""
