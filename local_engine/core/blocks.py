"""Who owns which block of the KV cache, and what each block holds. There are no tensors here.

- A block is either in use, by a counted number of sequences, or free. Free blocks are reused oldest first.
- A block's digest stands for every token from the start of its sequence to its own last. It keeps the digest while
  free, and loses it when it is reused.
- Only full blocks are shared, and those are never written again. A partly filled one gets a digest when its
  sequence lets go, and is copied by the next that wants it. So a match is exact to the token wherever a sequence ended.
"""

import hashlib
from array import array
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from local_engine.model.batch import BLOCK, blocks_for


@dataclass(eq=False)
class Sequence:
    """Tokens, and the blocks that hold their keys and values."""

    tokens: list[int]
    computed: int = 0  # Tokens whose keys are in the cache, or will be by the end of the step.
    blocks: list[int] = field(default_factory=list)
    digests: list[bytes] = field(default_factory=list)  # One for each full, computed block.
    reused: int | None = None  # Tokens that were found in the cache when it was first admitted.

    @property
    def uncomputed(self) -> int:
        return len(self.tokens) - self.computed


class Copy(NamedTuple):
    """A partly filled block, and the one that takes over its contents."""

    source: int
    target: int


class BlockPool:
    """Hands out blocks, and finds those that already hold a prefix."""

    def __init__(self, blocks: Iterable[int], release_state: Callable[[int], None] | None = None) -> None:
        """`release_state` is `Route.release`. With it, no block gets a digest, so none is shared."""
        self._release_state = release_state
        self._free = OrderedDict.fromkeys(blocks)
        self._users: Counter[int] = Counter()
        self._by_digest: dict[bytes, int] = {}
        self._digest_of: dict[int, bytes] = {}
        self.total = len(self._free)

    @property
    def used(self) -> int:
        return self.total - len(self._free)

    def admit(self, sequence: Sequence, copies: list[Copy]) -> bool:
        """Gives a sequence blocks for all its tokens, reusing what is cached, if there is room.

        The last token is never reused, since its logits are needed. `copies` must be made before the next step.
        """
        tokens = sequence.tokens[:-1]
        digests = self._full_matches(tokens)
        shared = [self._by_digest[digest] for digest in digests]
        fresh = blocks_for(len(sequence.tokens)) - len(shared)
        if fresh + sum(block in self._free for block in shared) > len(self._free):
            return False
        source, length = self._partial_match(digests, tokens[len(shared) * BLOCK :][: BLOCK - 1])
        for block in shared:
            self._free.pop(block, None)
            self._users[block] += 1
        sequence.blocks = shared + [self._take() for _ in range(fresh)]
        sequence.digests, sequence.computed = digests, len(shared) * BLOCK + length
        if length:
            copies.append(Copy(source, sequence.blocks[len(shared)]))
        return True

    def grow(self, sequence: Sequence) -> bool:
        """Makes room for a sequence's newest token, if there is any."""
        if len(sequence.blocks) < blocks_for(len(sequence.tokens)):
            if not self._free:
                return False
            sequence.blocks.append(self._take())
        return True

    def advance(self, sequence: Sequence, count: int) -> None:
        """Records that this step computes `count` more tokens. The blocks that they fill can be shared at once."""
        sequence.computed += count
        for index in range(len(sequence.digests), sequence.computed // BLOCK):
            sequence.digests.append(_digest(sequence.digests, sequence.tokens[index * BLOCK : (index + 1) * BLOCK]))
            self._publish(sequence.digests[index], sequence.blocks[index])

    def release(self, sequence: Sequence) -> None:
        if self._release_state and sequence.blocks:
            self._release_state(sequence.blocks[0])
        if tail := sequence.tokens[len(sequence.digests) * BLOCK : sequence.computed]:
            self._publish(_digest(sequence.digests, tail), sequence.blocks[len(sequence.digests)])
        # The end goes first, because a block is no use once the one before it is gone.
        for block in reversed(sequence.blocks):
            self._users[block] -= 1
            if not self._users[block]:
                self._free[block] = None
                self._free.move_to_end(block, last=block in self._digest_of)
        sequence.blocks, sequence.digests, sequence.computed = [], [], 0

    def _full_matches(self, tokens: list[int]) -> list[bytes]:
        """The digests of the leading blocks that are cached."""
        digests: list[bytes] = []
        for start in range(0, len(tokens) - BLOCK + 1, BLOCK):
            digest = _digest(digests, tokens[start : start + BLOCK])
            if digest not in self._by_digest:
                break
            digests.append(digest)
        return digests

    def _partial_match(self, digests: list[bytes], tokens: list[int]) -> tuple[int, int]:
        for length in range(len(tokens), 0, -1):
            block = self._by_digest.get(_digest(digests, tokens[:length]))
            if block is not None:
                return block, length
        return 0, 0

    def _take(self) -> int:
        block, _ = self._free.popitem(last=False)
        if digest := self._digest_of.pop(block, None):
            del self._by_digest[digest]
        self._users[block] = 1
        return block

    def _publish(self, digest: bytes, block: int) -> None:
        if self._release_state or digest in self._by_digest:
            return
        self._by_digest[digest] = block
        self._digest_of[block] = digest


def _digest(earlier: list[bytes], tokens: list[int]) -> bytes:
    parent = earlier[-1] if earlier else bytes(16)
    return hashlib.blake2b(parent + array("i", tokens).tobytes(), digest_size=16).digest()
