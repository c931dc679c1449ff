"""Notices a server that accepts requests and answers none.

Silence proves nothing: an unstreamed reply and a long prompt are silent too. So a silent server is examined. It is
alive if its own counters move, or if it answers a request for one token. Only if it does neither is it stalled.

Time is counted in ticks, so that a pause of weir's own process is not taken for the server's.
"""

import asyncio
import time
from collections.abc import Callable
from functools import cached_property
from typing import Literal, Self

from structlog.typing import FilteringBoundLogger

from adapters.base import Adapter
from adapters.network import out_of_descriptors
from adapters.replicas.base import Replica
from gateway.backends.trial import passes, trial_like
from normalizers.errors import GatewayError
from normalizers.request.kinds import Generation, Request
from normalizers.usage import rough_usage

TICK = 0.5
_SECONDS_A_TICK = 0.5
"""What a tick counts as, however long it really takes."""
_SUSPECT_AFTER = 3
_STALLED_AFTER = 10
_SILENT_STREAM = 8
_HOSTED_SUSPECTS = 3
"""How many must wait on a vendor's API before it is examined, since a trial costs money."""
# Tokens a second, below what a working server does.
_PREFILL_IF_COUNTERS_STAND = 500
_PREFILL = 20
_DECODE = 10
_UNSTATED_OUTPUT = 1024

Wait = Literal["queue", "engine", "first_output", "next_output", "client"]


class OpenRequest:
    """One attempt, for as long as it is on a backend. If it is moved on, its `with` block raises a `GatewayError`."""

    def __init__(self, watch: "StallWatch", request: Request, model: str, may_move: Callable[[], bool]) -> None:
        """`may_move` says whether another target could take the request as it stands."""
        self._watch, self.request, self.model, self.may_move = watch, request, model, may_move
        self.began = time.monotonic()
        self.waits_for: Wait = "queue"
        self.heard = False
        """Output has come since the last tick."""
        self.silence = 0.0
        self.is_resumable = False
        self.holds_output = False
        """Output has come, and is kept from the stages for now."""
        self._moved = ""

    def __enter__(self) -> Self:
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        self._watch.open.add(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._watch.open.discard(self)
        was_only_moved = self._moved and not self._task.uncancel()
        del self.may_move, self.request, self._task  # The record outlives them.
        if was_only_moved and kind is asyncio.CancelledError:
            message = f"The backend {self._moved}."
            raise GatewayError(504, message, code="backend_stalled", cause=self._moved, retryable=True) from None

    @cached_property
    def prompt_tokens(self) -> int:
        """It is asked for at every tick of a stall, and takes long for a long conversation."""
        return rough_usage(None, self.request, b"").prompt

    def sent(self, adapter: Adapter) -> None:
        """By now it is known what kind of server it is."""
        self._watch.adapter, self.waits_for, self.silence = adapter, "first_output", 0

    def move_on(self, cause: str) -> None:
        if not self._moved and self.may_move():
            self._moved = cause
            self._task.cancel()


class StallWatch:
    """One server's open requests, and the verdict on whether it still answers."""

    def __init__(self, adapter: Adapter, log: FilteringBoundLogger, may_probe: bool) -> None:
        """`may_probe` lets even a vendor's API be examined for one silent request."""
        self.adapter, self._log, self._may_probe = adapter, log, may_probe
        self.open: set[OpenRequest] = set()
        self.verdict = ""
        """Why it is stalled, if it is."""
        self._silence = self._heard_at = 0.0
        self._examination: asyncio.Task[None] | None = None
        self._unreachable = self._counters_stand = False

    @property
    def unanswered(self) -> list[OpenRequest]:
        copied = list(self.open)  # An exporter of metrics has a thread of its own.
        return [each for each in copied if each.waits_for in ("queue", "engine", "first_output")]

    @property
    def heard_ago(self) -> float:
        """Seconds since its last sign of life."""
        return time.monotonic() - self._heard_at

    @property
    def silent_for(self) -> float:
        """Seconds for which requests have waited on it with no sign of life. It is known even where no verdict is."""
        now = time.monotonic()
        longest_wait = max((now - each.began for each in self._waiting()), default=0)
        return min(longest_wait, self.heard_ago)

    def heard(self) -> None:
        """The server has shown that its model runs."""
        self._silence, self._heard_at = 0, time.monotonic()
        if self._examination:
            self._examination.cancel()
            self._examination, self._unreachable, self._counters_stand = None, False, False
        if self.verdict:
            self.verdict = ""
            self._log.info("backend answers again")

    async def run(self, matters: Callable[[], bool]) -> None:
        """`matters` says whether a verdict would change anything."""
        try:
            while True:
                await asyncio.sleep(TICK)
                if self.open or self._examination:
                    self._tick(judging=matters())
        finally:
            if self._examination:
                self._examination.cancel()

    def _waiting(self) -> list[OpenRequest]:
        return [each for each in list(self.open) if each.waits_for in ("first_output", "next_output")]

    def _tick(self, judging: bool) -> None:
        if any(each.heard for each in self.open):
            self.heard()
        elif judging:
            self._judge_silence()
        for each in list(self.open):
            each.silence += _SECONDS_A_TICK
            if each.heard or each.waits_for == "client":
                each.silence, each.heard = 0, False
            if judging and (cause := self._reason_to_move(each)):
                each.move_on(cause)

    def _judge_silence(self) -> None:
        waiting = self._waiting()
        enough = 1 if self.adapter.self_hosted or self._may_probe else _HOSTED_SUSPECTS
        if self._examination is None and len(waiting) < enough:
            return
        self._silence += _SECONDS_A_TICK
        if self._examination is None and self._silence >= _SUSPECT_AFTER:
            oldest = min(waiting, key=lambda each: each.began)
            self._examination = asyncio.create_task(self._examine(trial_like(oldest.request, oldest.model)))
        if self.verdict:
            return
        if self._unreachable:
            self.verdict = "has fallen silent, and does not answer a health check"
        elif self._silence >= _STALLED_AFTER:
            self.verdict = f"accepts requests, and has answered none for {_STALLED_AFTER} s"
        if self.verdict:
            self._log.warning("backend stalled", cause=self.verdict)

    def _reason_to_move(self, waiter: OpenRequest) -> str:
        if waiter.is_resumable and waiter.waits_for == "next_output" and waiter.silence >= _SILENT_STREAM:
            return f"fell silent for {_SILENT_STREAM} s"
        if not self.verdict or waiter.waits_for == "client":
            return ""
        if waiter.waits_for == "first_output" and self._silence < self._explained_by(waiter):
            return ""
        return self.verdict

    def _explained_by(self, waiter: OpenRequest) -> float:
        """The seconds of silence that this request alone could explain."""
        if self._unreachable:
            return _STALLED_AFTER
        speed = _PREFILL_IF_COUNTERS_STAND if self._counters_stand else _PREFILL
        seconds, request = _STALLED_AFTER + waiter.prompt_tokens / speed, waiter.request
        if isinstance(request, Generation) and not request.stream and not isinstance(self.adapter, Replica):
            seconds += (request.max_tokens or _UNSTATED_OUTPUT) / _DECODE  # The trial may be queued behind it.
        return seconds

    async def _examine(self, trial: Request) -> None:
        """Until the server shows a sign of life. The trial is sent only if its counters give none."""
        trying: asyncio.Task[None] | None = None
        before = None
        try:
            while True:
                load, reachable = await asyncio.gather(self.adapter.load(), self._is_reachable())
                work = load.work if load else None
                self._unreachable = not reachable
                self._counters_stand = work is not None and work == before
                if work is not None and before is not None and work != before:
                    return self.heard()
                if (work is None or self._counters_stand) and (trying is None or trying.done()):
                    trying = asyncio.create_task(self._try(trial))
                before = work
                await asyncio.sleep(2 * TICK)
        finally:
            if trying:
                trying.cancel()

    async def _is_reachable(self) -> bool:
        return not self.adapter.self_hosted or await self.adapter.models() is not None or out_of_descriptors()

    async def _try(self, trial: Request) -> None:
        if await passes(self.adapter, trial):
            self.heard()
