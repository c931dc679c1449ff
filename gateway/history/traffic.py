"""The traffic in one step of time: the gateway's requests, each backend's attempts, and the repairs."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from gateway.history.summaries import LONGEST, REPLY_REPAIRS, RequestSummary
from gateway.history.sums import Counts, Sums, add_counts, bin_of, counts
from gateway.record import AttemptRecord
from normalizers.repairs import Mode


@dataclass(slots=True)
class RequestSums(Sums):
    """Of the gateway's requests. The histograms are of those that a model answered."""

    outcomes: Counts = field(default_factory=counts)
    """A request that succeeded with a repair counts as `repaired`, and not as `ok`."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0
    latency: Counts = field(default_factory=counts)
    first_content: Counts = field(default_factory=counts)


@dataclass(slots=True)
class AttemptSums(Sums):
    """Of one backend's attempts. The histograms are of those that gave a whole reply."""

    count: int = 0
    answered: int = 0
    faults: Counts = field(default_factory=counts)
    """By the error's kind. A client's mistake is not among them."""
    mended: Counts = field(default_factory=counts)
    """The replies that needed a repair, by its mode."""
    streamed_tokens: int = 0
    streamed_seconds: float = 0
    latency: Counts = field(default_factory=counts)
    first_content: Counts = field(default_factory=counts)


class RepairPlace(NamedTuple):
    """What a repair is counted under. `backend` is empty if none was tried."""

    name: str
    mode: Mode
    backend: str
    model: str


class TrafficStep:
    """The traffic in one step of time."""

    def __init__(self) -> None:
        self.requests = RequestSums()
        self.backends: defaultdict[str, AttemptSums] = defaultdict(AttemptSums)
        self.repairs = counts()
        """By `RepairPlace`."""
        self.last_faults: dict[str, str] = {}
        """By backend, in weir's own words."""

    def count(self, request: RequestSummary, attempts: list[AttemptRecord]) -> None:
        self._count_request(request)
        for attempt in attempts:
            self._count_attempt(attempt, request)
        if request.repairs:
            self._count_repairs(request)

    def add(self, other: "TrafficStep") -> None:
        """`other` is of the same time, or later."""
        self.requests.add(other.requests)
        for name, sums in other.backends.items():
            self.backends[name].add(sums)
        add_counts(self.repairs, other.repairs)
        self.last_faults.update(other.last_faults)

    def _count_request(self, request: RequestSummary) -> None:
        sums = self.requests
        succeeded = request.outcome == "ok"
        if succeeded and request.repairs and request.repaired:
            sums.outcomes["repaired"] += 1
        else:
            sums.outcomes[request.outcome] += 1
        sums.prompt_tokens += request.prompt_tokens or 0
        sums.completion_tokens += request.completion_tokens or 0
        sums.cost += request.cost or 0
        if succeeded and request.model:
            sums.latency[bin_of(request.ended - request.began)] += 1
            if request.first_content:
                sums.first_content[bin_of(request.first_content - request.began)] += 1

    def _count_attempt(self, attempt: AttemptRecord, request: RequestSummary) -> None:
        name = attempt.deployment.backend.name
        sums = self.backends[name]
        sums.count += 1
        if not attempt.succeeded:
            if attempt.error and not attempt.error.clients_fault:
                sums.faults[attempt.error.kind] += 1
                self.last_faults[name] = attempt.error.cause[:LONGEST] or attempt.error.kind
            return
        sums.answered += 1
        first_content = request.first_content
        if first_content and first_content < attempt.began:
            return  # It resumed a stream, so its times are not those of a reply.
        sums.latency[bin_of(attempt.ended - attempt.began)] += 1
        if first_content:
            sums.first_content[bin_of(first_content - attempt.began)] += 1
            if request.completion_tokens:
                sums.streamed_tokens += request.completion_tokens - 1
                sums.streamed_seconds += attempt.ended - first_content

    def _count_repairs(self, request: RequestSummary) -> None:
        """Each by itself. And once for the backend that answered, if its reply needed any."""
        answered_by = request.answered_by
        reply_modes = set()
        for name, mode in request.repairs:
            backend = request.backend_behind(name)
            self.repairs[RepairPlace(name, mode, backend, request.counted_as)] += 1
            if name in REPLY_REPAIRS and backend == answered_by:
                reply_modes.add(mode)
        if answered_by:
            for mode in reply_modes:
                self.backends[answered_by].mended[mode] += 1


def total(steps: Iterable[TrafficStep]) -> TrafficStep:
    result = TrafficStep()
    for step in steps:
        result.add(step)
    return result
