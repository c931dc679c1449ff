"""vLLM: OpenAI's protocol, with its own fields, refusals and a way round its parsers."""
