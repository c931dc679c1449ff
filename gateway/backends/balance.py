"""The order in which a model's targets are tried. It needs no state shared among gateways.

A rule in `RULES` says how replicas are weighed, and what ties a request to one. `order` is a pure function of that.
"""

import hashlib
import math
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gateway.backends.backend import Backend
from normalizers.codec import dumps
from normalizers.request.kinds import ChatRequest, Request

_LOAD_BOUND = 1.25
"""How far above its share of the load a target may be and still get its own conversations."""
_SLACK = 2
"""Requests above that, since at low load a share is a fraction of one."""
_PROMPT_START = 1024


class Candidate(NamedTuple):
    """What the order depends on, of one replica."""

    name: str
    priority: int = 0
    weight: float = 1
    load: float = 0
    full: bool = False
    available: bool = True
    stalled: bool = False


class Rule(NamedTuple):
    """One way to balance."""

    loads: Callable[[Sequence[Backend]], list[float]]
    """Of each of a model's replicas, in requests."""
    key: Callable[[Request], bytes]
    """Requests with equal keys rank the replicas alike."""
    sticky: bool = False
    """That rank comes before a lower load, up to a bound. Otherwise it only breaks ties."""


def _open_requests(backends: Sequence[Backend]) -> list[float]:
    return [backend.queue.load for backend in backends]


def _reported_loads(backends: Sequence[Backend]) -> list[float]:
    paces = [backend.load_watch.pace for backend in backends]
    best_pace = min(filter(None, paces), default=None)
    return [backend.load_watch.burden(best_pace) for backend in backends]


def _random_key(_: Request) -> bytes:
    return random.randbytes(8)


def conversation_key(request: Request) -> bytes:
    """What all the turns of a conversation share: its messages up to the user's first."""
    if not isinstance(request, ChatRequest):
        return dumps(next(request.texts())[:_PROMPT_START])
    first = next((at for at, message in enumerate(request.messages) if message["role"] == "user"), 0)
    return dumps([message.get("content") for message in request.messages[: first + 1]])


RULES = {
    "least_busy": Rule(_open_requests, _random_key),
    "load": Rule(_reported_loads, _random_key),
    "prefix": Rule(_reported_loads, conversation_key, sticky=True),
}
"""By the name that `balance` has in the config."""
DEFAULT_RULE = "least_busy"


def order(candidates: Sequence[Candidate], key: bytes, sticky: bool) -> list[int]:
    """Positions in `candidates`, the best first. `key` and `sticky` are a rule's."""
    by_priority: dict[int, dict[int, Candidate]] = defaultdict(dict)
    for at, candidate in enumerate(candidates):
        if candidate.available:
            by_priority[candidate.priority][at] = candidate
    seed = hashlib.blake2b(key).digest()
    ordered = []
    for priority in sorted(by_priority):
        ordered += _ranked(by_priority[priority], seed, sticky)
    ordered += [at for at, candidate in enumerate(candidates) if candidate.stalled]  # It may only be slow.
    _, last = max((candidate.priority, at) for at, candidate in enumerate(candidates))
    if last not in ordered:
        ordered.append(last)  # It is tried whatever its health.
    return ordered


def _ranked(peers: dict[int, Candidate], seed: bytes, sticky: bool) -> list[int]:
    if len(peers) == 1:
        return list(peers)
    share = (sum(peer.load for peer in peers.values()) + 1) / sum(peer.weight for peer in peers.values())
    ranks = {at: (peer.full, _burden(peer, share, sticky), _distance(peer, seed)) for at, peer in peers.items()}
    return sorted(ranks, key=ranks.__getitem__)


def _burden(candidate: Candidate, share: float, sticky: bool) -> float:
    within_bound = candidate.load < _LOAD_BOUND * share * candidate.weight + _SLACK
    return 0 if sticky and within_bound else candidate.load / candidate.weight


def _distance(candidate: Candidate, seed: bytes) -> float:
    """Weighted rendezvous hashing: each target is nearest to its share of keys, and keeps them if others go."""
    digest = hashlib.blake2b(candidate.name.encode(errors="replace"), digest_size=6, key=seed).digest()
    return -math.log((int.from_bytes(digest) + 0.5) / 2**48) / candidate.weight
