"""The order in which a model's targets are tried. It is a pure function, and needs no state shared among replicas."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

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


def conversation_key(request: Request) -> bytes:
    """What all the turns of a conversation share: its messages up to the user's first."""
    if not isinstance(request, ChatRequest):
        return dumps(next(request.texts())[:_PROMPT_START])
    first = next((at for at, message in enumerate(request.messages) if message["role"] == "user"), 0)
    return dumps([message.get("content") for message in request.messages[: first + 1]])


def order(candidates: Sequence[Candidate], key: bytes, sticky: bool) -> list[int]:
    """Positions in `candidates`. Equal keys rank the targets alike; `sticky` prefers that rank to a lower load."""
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
