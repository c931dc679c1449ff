"""Checks a route against a reference on the model that it will serve, which also warms it."""

from collections.abc import Callable

import torch
from torch import Tensor

from local_engine.model.batch import Chunk
from local_engine.routes.route import RouteUnavailableError, Run

MAX_DIVERGENCE = 0.01  # As KL from fp32, for a route that is less exact.
MAX_MISMATCH = 0.03  # As KL, where both sides round to 16 bits, each in its own places.
MAX_ERROR = 2e-3  # Of any logit, as a share of the logits' spread, where both sides are fp32.
TEXT = (
    "A weir is a low barrier across a river. It raises the level of the water upstream, and lets the rest flow over "
    "its crest. Millers built them to drive their wheels, and engineers still use them to measure a stream, because "
    "the depth of the water at the crest tells them how much is passing. Salmon have to leap them on their way home."
)
LENGTHS = (48, 20, 5)
DECODED = 2
LONG = 160  # Tokens. The Triton kernel attends to 64 at a time.
LONG_TABLE = (9, 4, 14, 5, 2, 12, 7, 15, 8, 11)

Stages = dict[str, list[list[Chunk]]]  # The steps of each kind of work.


class Probe:
    """Three short sequences, and the steps in which a route is asked for their logits."""

    def __init__(self, tokens: list[int]) -> None:
        tokens = tokens * (LONG // len(tokens) + 1)
        self._long = tokens[:LONG]
        self._sequences = [tokens[start : start + length] for start, length in zip((0, 9, 30), LENGTHS, strict=True)]
        self._tables = [[5, 2, 7], [1, 6], [3]]

    def at_once(self, run: Run) -> Tensor:
        """Logits after every token but the first, in one step. A first token's are seldom used, and are erratic."""
        pairs = zip(self._sequences, self._tables, strict=True)
        return run([Chunk(tokens, 0, table, len(tokens) - 1) for tokens, table in pairs]).cpu()

    def each_alone(self, forward: Callable[[list[int]], Tensor]) -> Tensor:
        """The same logits, from a function of one whole sequence."""
        return torch.cat([forward(tokens)[1:].float().cpu() for tokens in self._sequences])

    def in_steps(self, run: Run) -> Tensor:
        """The same logits, the way that requests get them: a prefill in two parts, then a token at a time."""
        logits: list[list[Tensor]] = [[] for _ in LENGTHS]
        for step in range(DECODED + 2):
            chunks = []
            for tokens, table in zip(self._sequences, self._tables, strict=True):
                cuts = (0, len(tokens) // 2, *range(len(tokens) - DECODED, len(tokens) + 1))
                start, end = cuts[step : step + 2]
                chunks.append(Chunk(tokens[start:end], start, table, end - max(start, 1)))
            parts = run(chunks).to("cpu", copy=True).split_with_sizes([chunk.outputs for chunk in chunks])
            for collected, part in zip(logits, parts, strict=True):
                collected.append(part)
        return torch.cat([part for collected in logits for part in collected])

    def check(self, run: Run, expected: Tensor, limit: float = MAX_DIVERGENCE) -> None:
        _require_close("its output", expected, self.in_steps(run), limit)

    def check_exact(self, run: Run, expected: Tensor) -> None:
        """For fp32 against fp32. A KL would let a fault through on a model whose logits are all alike."""
        possible = expected.isfinite()
        error = float((self.in_steps(run) - expected)[possible].abs().max() / expected[possible].std())
        if not error <= MAX_ERROR:
            raise RouteUnavailableError(f"its logits are off the model's own by {error:.2g} of their spread")

    def stages(self, max_batch: int) -> Stages:
        """Each kind of step that takes its own path through the CUDA kernels and graphs, to be run in order."""
        sequences = [(self._long, LONG_TABLE), *zip(self._sequences[1:], self._tables[1:], strict=True)]

        def chunk(sequence: int, start: int, count: int = 1) -> Chunk:
            tokens, table = sequences[sequence]
            outputs = count if start else count - 1  # As in `at_once`, none for a first token.
            return Chunk(tokens[start : start + count], start, table, outputs)

        return {
            "prefill": [[chunk(0, 0, 70), chunk(1, 0, 17), chunk(2, 0, 3)]],
            "continued prefill": [[chunk(1, 17), chunk(0, 70, 75)]],
            "padded decoding": [[chunk(0, 145 + at), chunk(1, 18 + at), chunk(2, 3 + at)] for at in range(2)],
            "short prompt": [[chunk(1, 19), chunk(0, 147, 2)]],
            "decoding of one sequence": [[chunk(0, at)] for at in range(149, LONG - 1)],
            # The cache may be too small for so many sequences, so the rows are different positions of the long one.
            "decoding of a full batch": [[chunk(0, LONG - 1 - 7 * row % (LONG - 1)) for row in range(max_batch)]],
        }


def run_stages(run: Run, stages: Stages) -> dict[str, Tensor]:
    return {name: torch.cat([run(step).to("cpu", copy=True) for step in steps]) for name, steps in stages.items()}


def check_stages(run: Run, stages: Stages, expected: dict[str, Tensor], limit: float) -> None:
    """Each stage is judged alone, or a prefill's many rows would hide a fault in the few decoded ones."""
    for name, actual in run_stages(run, stages).items():
        _require_close(f"its {name}", expected[name], actual, limit)


def _require_close(what: str, expected: Tensor, actual: Tensor, limit: float) -> None:
    distance = divergence(expected, actual)
    if not distance <= limit:  # NaN fails too.
        raise RouteUnavailableError(f"{what} is a KL of {distance:.3g} from the reference's")


def divergence(expected: Tensor, actual: Tensor) -> float:
    """The mean over rows of KL(expected, actual), from logits."""
    expected, actual = expected.log_softmax(1), actual.log_softmax(1)
    return float((expected.exp() * (expected - actual)).sum(1).mean())
