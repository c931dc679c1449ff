"""Checks a route against a reference on the model that it will serve, which also warms it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from local_engine.model.batch import Chunk
from local_engine.routes.route import RouteUnavailableError

MAX_DIVERGENCE = 0.01
TEXT = (
    "A weir is a low barrier across a river. It raises the level of the water upstream, and lets the rest flow over "
    "its crest. Millers built them to drive their wheels, and engineers still use them to measure a stream, because "
    "the depth of the water at the crest tells them how much is passing. Salmon have to leap them on their way home."
)
LENGTHS = (48, 20, 5)  # Three sequences, so that a CUDA graph has to pad.
DECODED = 2

Run = Callable[[Sequence[Chunk]], Tensor]


class Probe:
    def __init__(self, tokens: list[int]) -> None:
        tokens = tokens * (sum(LENGTHS) // len(tokens) + 1)
        self._sequences = [tokens[start : start + length] for start, length in zip((0, 9, 30), LENGTHS, strict=True)]
        self._tables = [[5, 2, 7], [1, 6], [3]]

    def at_once(self, run: Run) -> Tensor:
        """Logits after every token but the first, in one step. A first token's are seldom used, and are erratic."""
        pairs = zip(self._sequences, self._tables, strict=True)
        return run([Chunk(tokens, 0, table, len(tokens) - 1) for tokens, table in pairs]).cpu()

    def in_steps(self, run: Run) -> Tensor:
        """The same logits, the way that requests get them: a prefill, and then a token at a time."""
        logits: list[list[Tensor]] = [[] for _ in LENGTHS]
        for step in range(DECODED + 1):
            chunks = []
            for tokens, table in zip(self._sequences, self._tables, strict=True):
                end = len(tokens) - DECODED + step
                start = end - 1 if step else 0
                chunks.append(Chunk(tokens[start:end], start, table, end - max(start, 1)))
            parts = run(chunks).to("cpu", copy=True).split_with_sizes([chunk.outputs for chunk in chunks])
            for collected, part in zip(logits, parts, strict=True):
                collected.append(part)
        return torch.cat([part for collected in logits for part in collected])

    def check(self, run: Run, expected: Tensor, limit: float = MAX_DIVERGENCE) -> None:
        distance = divergence(expected, self.in_steps(run))
        if not distance <= limit:  # NaN fails too.
            raise RouteUnavailableError(f"its output is a KL of {distance:.3g} from the reference's")


def divergence(expected: Tensor, actual: Tensor) -> float:
    """The mean over rows of KL(expected, actual), from logits."""
    expected, actual = expected.log_softmax(1), actual.log_softmax(1)
    return float((expected.exp() * (expected - actual)).sum(1).mean())
