"""The mixed requests: which there are, the config that they need, and what may become of each."""

import random
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import TypeVar

from benchmarks.fronts import CHAT, COMPLETIONS, CONVERSING, EMBEDDINGS, MESSAGES, RESPONSES
from benchmarks.samples import Json
from benchmarks.stress.client import Order, Verdict
from benchmarks.stress.rig import Rig, keys, route
from benchmarks.stress.routes import OLLAMA, RERANK, SERVERS_COMPLETION, SPEECH, TRANSCRIPTION
from benchmarks.stress.script import Fault, Form, Script

_Option = TypeVar("_Option")

_PLENTY = 10**12
_FRONTS = {CHAT: 30, RESPONSES: 17, MESSAGES: 17, OLLAMA: 10, COMPLETIONS: 6, EMBEDDINGS: 4}
_FRONTS |= dict.fromkeys((RERANK, TRANSCRIPTION, SPEECH, SERVERS_COMPLETION), 4)
_NEVER_STREAMED = (EMBEDDINGS, RERANK, TRANSCRIPTION)
_OPAQUE_STREAMS = (SPEECH, SERVERS_COMPLETION)
"""weir does not know their form, so it can see only the faults of HTTP."""
_OF_CONTENT = (Fault.EARLY_END, Fault.GARBAGE, Fault.ERROR)
_MODELS = {"alone": 40, "paired": 30, "prompted": 10, "cached-alone": 10, "cached-paired": 10}
_KEYS = {"anyone": 36, "metered": 24, "paying": 18, "counted": 16, "tight": 4, "poor": 2}
_FAULTS: dict[Fault | None, int] = {None: 850} | dict.fromkeys(Fault, 24) | {Fault.STALL: 6}
_SHORT_KEYS = ("tight", "poor")


def config(rig: Rig, concurrency: int) -> Json:
    """Timeouts and pauses are short, so that a run ends. The store is small, so that the warm-up fills it."""
    price = {"input": 0.2, "output": 0.6}
    alone, paired = route("faulty", price=price), route("faulty", "sound", price=price)
    return {
        "backends": {"faulty": rig.section("faulty", breaker_cooldown=0.2), "sound": rig.section("sound")},
        "models": {
            "alone": alone,
            "paired": paired,
            "prompted": route("faulty", price=price, needs=["tools_in_prompt"]),
            "cached-alone": alone | {"cache_ttl": 60},
            "cached-paired": paired | {"cache_ttl": 60},
        },
        "keys": keys(
            anyone={},
            metered={"concurrency": concurrency, "requests_per_minute": _PLENTY, "tokens_per_minute": _PLENTY},
            paying={"budget": {"money": 10**6, "per": "month"}},
            counted={"budget": {"tokens": _PLENTY, "per": "month"}},
            tight={"concurrency": 2, "requests_per_minute": 600},
            poor={"budget": {"tokens": rig.scaled(10_000), "per": "day"}},
        ),
        "timeouts": {"first_event": 3, "idle": 3, "total": 5},
        "retries": {"delay": 0.01},
        "store": {"memory_bytes": 2 << 20},
    }


def orders(seed: int) -> Iterator[Order]:
    chance, repeatable = random.Random(seed), deque[Order](maxlen=20)
    for number in count():
        if repeatable and chance.random() < 0.12:
            order = chance.choice(repeatable)
            if chance.random() < 0.3:
                order = replace(order, key=_draw(chance, _KEYS))
        elif (order := _new(chance, number)).model.startswith("cached"):
            repeatable.append(order)
        streamed = order.front in _OPAQUE_STREAMS or (order.front not in _NEVER_STREAMED and chance.random() < 0.6)
        order = replace(order, streamed=streamed)
        if order.script.gap and chance.random() < 0.5:
            order = replace(order, patience=chance.uniform(0, 0.3))
        yield replace(order, expected=_expected(order))


def _draw(chance: random.Random, weights: dict[_Option, int]) -> _Option:
    return chance.choices(list(weights), list(weights.values()))[0]


def _new(chance: random.Random, number: int) -> Order:
    front, words = _draw(chance, _FRONTS), chance.randint(1, 12)
    slow = front is not EMBEDDINGS and chance.random() < 0.01
    fault = _draw(chance, _FAULTS)
    if front in _OPAQUE_STREAMS and fault in _OF_CONTENT:
        fault = Fault.RESET
    script = Script(
        number,
        words,
        padding=4000 if slow else 0,
        form=chance.choice(list(Form)) if front in (*CONVERSING, OLLAMA) else Form.TEXT,
        gap=0.01 if chance.random() < 0.12 else 0,
        fault=fault,
        fault_at=chance.choice([0, words, chance.randint(0, words)]) if fault else 0,
    )
    return Order(script, front, _draw(chance, _MODELS), key=_draw(chance, _KEYS), pause=0.02 if slow else 0)


def _expected(order: Order) -> frozenset[Verdict]:
    script = order.script
    if not script.fault:
        expected = {Verdict.WHOLE}
    elif not order.model.endswith("paired"):
        expected = {Verdict.FAILED}
    elif script.fault is Fault.STALL or (order.streamed and script.fault_at):
        expected = {Verdict.WHOLE, Verdict.FAILED}  # The time may be up, or content may have gone out.
    else:
        expected = {Verdict.WHOLE}
    if order.key in _SHORT_KEYS:
        expected.add(Verdict.REFUSED)
    if order.key == "poor":
        expected.add(Verdict.SHORTENED)
    if order.patience is not None:
        expected.add(Verdict.LEFT)
    return frozenset(expected)
