"""Drives an engine without the server."""

from dataclasses import replace

from local_engine.core.choice import SamplingParams
from local_engine.core.engine import Engine
from local_engine.core.groups import ParallelSamples


def engine_of(model, *, blocks=None, max_batch=8, step_tokens=None):
    """An engine with an empty cache, and fewer blocks or shorter steps than the model's if asked."""
    engine = Engine(replace(model.route, step_tokens=step_tokens or model.route.step_tokens), max_batch)
    if blocks:
        engine.scheduler.pool = type(engine.scheduler.pool)(range(1, blocks + 1), model.route.release)
    return engine


def ask(model, prompt, n=1, **settings):
    sampling = SamplingParams(**{"max_tokens": 24, "temperature": 0, "ignore_eos": True} | settings)
    return ParallelSamples(prompt, sampling, model.tokenizer, n)


def complete(engine, *groups):
    """The tokens of each choice of each group."""
    results = {group: [[] for _ in range(group.n)] for group in groups}
    for group in groups:
        engine.add(group)
    while engine.busy:
        for update in engine.step():
            assert update.error is None
            for index, delta in update.deltas:
                results[update.group][index].append(delta.sampled.token)
    return list(results.values())
