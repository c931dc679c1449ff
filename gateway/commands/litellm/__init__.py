"""`weir import`: a LiteLLM proxy's config as weir's."""
