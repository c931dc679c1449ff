"""Drives an engine without the server."""

from dataclasses import replace

from local_engine.core.choice import Sampling
from local_engine.core.engine import Engine
from local_engine.core.search import Samples


def engine_of(model, *, blocks=None, max_batch=8, step_tokens=None):
    """An engine with an empty cache, and fewer blocks or shorter steps than the model's if asked."""
    engine = Engine(replace(model.route, step_tokens=step_tokens or model.route.step_tokens), max_batch)
    if blocks:
        engine.scheduler.pool = type(engine.scheduler.pool)(range(1, blocks + 1))
    return engine


def ask(model, prompt, n=1, **settings):
    sampling = Sampling(**{"max_tokens": 24, "temperature": 0, "ignore_eos": True} | settings)
    return Samples(prompt, sampling, model.tokenizer, n)


def complete(engine, *searches):
    """The tokens of each choice of each search."""
    results = {search: [[] for _ in range(search.n)] for search in searches}
    for search in searches:
        engine.add(search)
    while engine.busy:
        for update in engine.step():
            assert update.error is None
            for index, delta in update.deltas:
                results[update.search][index].append(delta.draw.token)
    return list(results.values())
