"""Embedding models and rerankers. They read each input once, so they need no cache, scheduler or sampler."""
