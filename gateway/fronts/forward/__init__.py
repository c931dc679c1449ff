"""The routes that weir passes on without translating them."""
