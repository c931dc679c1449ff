"""OpenAI's protocol, as OpenAI and every compatible server speak it."""
