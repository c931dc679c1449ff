"""Sends a scripted request, and judges what comes back."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum

import aiohttp

from benchmarks.fronts import CHAT, Front
from benchmarks.samples import Json, tools
from benchmarks.stress.routes import SPEECH, content_type, written
from benchmarks.stress.script import MARK, Script

Listener = Callable[[], Awaitable[None]]
"""Is awaited after each read."""
_AT_A_LIMIT = frozenset({"length", "max_tokens", "incomplete"})
_FEW_TOOLS = tools(2)


class Verdict(Enum):
    WHOLE = "whole"
    FAILED = "ended in an error"
    REFUSED = "refused"
    TOO_LARGE = "refused as too large"
    SHORTENED = "ended at an output limit"
    LEFT = "left by the client"
    PASSED_OFF = "broken, but passed as whole"
    FOREIGN = "another client's"
    MALFORMED = "cut off or malformed"


_REFUSALS = {429: Verdict.REFUSED, 503: Verdict.REFUSED, 413: Verdict.TOO_LARGE}


@dataclass(frozen=True)
class Order:
    script: Script
    front: Front = CHAT
    model: str = "sound"
    streamed: bool = True
    key: str = "anyone"
    history: list[str] = field(default_factory=list)
    tools: list[Json] = field(default_factory=list)
    expected: frozenset[Verdict] = frozenset({Verdict.WHOLE})
    patience: float | None = None
    """Seconds after which the client vanishes."""
    pause: float = 0
    """Seconds that the client takes over each read."""
    compressed: bool = False
    """The caller sends the body in gzip."""

    def body(self) -> bytes:
        offer = self.tools or (_FEW_TOOLS if self.script.form.is_call else [])
        body = self.front.body([*self.history, self.script.prompt()], offer) | {"model": self.model}
        return written(self.front, body | {"stream": True} if self.streamed else body)

    def headers(self) -> dict[str, str]:
        return {
            "Authorization": f"Bearer {self.key}",
            "X-Request-Id": f"{self.key}-{self.script.number}",
            "Content-Type": content_type(self.front),
            "Content-Encoding": "gzip" if self.compressed else "identity",
        }


@dataclass(frozen=True)
class Outcome:
    order: Order
    verdict: Verdict
    detail: str = ""
    status: int = 0
    seconds: float = 0
    cached: bool = False
    attempts: int = 0

    def __str__(self) -> str:
        order = self.order
        how = f"{order.front.name}, {'streamed' if order.streamed else 'whole'}, model {order.model}, key {order.key}"
        return f"{self.verdict.value}, status {self.status}: {self.detail:.300} ({how}, {order.script.prompt()})"


async def ask(
    session: aiohttp.ClientSession,
    order: Order,
    listener: Listener | None = None,
    body: object = None,
    before_judging: Listener | None = None,
) -> Outcome:
    """`body` is the order's own, if it has been made beforehand."""
    began, pieces, status, ending = time.monotonic(), [], 0, None
    headers: Mapping[str, str] = {}
    try:
        async with (
            asyncio.timeout(order.patience) as patience,
            session.post(order.front.path, data=body or order.body(), headers=order.headers()) as response,
        ):
            status, headers = response.status, response.headers
            while piece := await response.content.read(16_384 if order.pause else 1 << 20):
                pieces.append(piece)
                if listener:
                    await listener()
                if order.pause:
                    await asyncio.sleep(order.pause)
    except (aiohttp.ClientError, TimeoutError) as error:
        if patience.expired():
            ending = Verdict.LEFT, ""
        else:
            ending = Verdict.FAILED if order.front is SPEECH and status else Verdict.MALFORMED, repr(error)
    seconds = time.monotonic() - began
    if before_judging:
        await before_judging()
    raw = b"".join(pieces)
    if others := set(MARK.findall(raw)) - {order.script.mark(order.key).encode()}:
        ending = Verdict.FOREIGN, f"it has the words of {others.pop().decode()}"
    verdict, detail = ending or _judge(order, status, raw)
    cached, attempts = headers.get("x-weir-cache") == "hit", int(headers.get("x-weir-attempts", 0))
    return Outcome(order, verdict, detail, status, seconds, cached, attempts)


def _judge(order: Order, status: int, raw: bytes) -> tuple[Verdict, str]:
    """An SDK raises only on an error, so it takes any reply without one for whole."""
    try:
        reply = order.front.read(status, order.streamed, raw)
    except ValueError as error:
        return Verdict.MALFORMED, str(error)
    if reply.error is not None and not reply.finished:
        if status == 200 and "`limits.memory_bytes`" in reply.error:  # The stream had begun.
            return Verdict.REFUSED, reply.error
        return _REFUSALS.get(status, Verdict.FAILED), reply.error
    right = reply.says("".join(order.script.said(order.key)), order.script.form.is_call)
    if right and reply.finished and reply.error is None and Verdict.WHOLE in order.expected:
        return Verdict.WHOLE, ""
    if reply.error is None and _AT_A_LIMIT.intersection(reply.endings):
        return Verdict.SHORTENED, ""
    return Verdict.PASSED_OFF, f"it ends with {reply.endings}, after {(reply.text + reply.arguments)[-80:]!r}"


@dataclass
class Tally:
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    surprises: Counter[Verdict] = field(default_factory=Counter)
    """The verdicts that their orders did not expect."""
    examples: list[Outcome] = field(default_factory=list)
    """The first few surprises of each kind."""
    cached: int = 0
    """Whole, from the cache."""
    rescued: int = 0
    """Whole, after a failed attempt."""

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> "Tally":
        tally = cls()
        for outcome in outcomes:
            tally.add(outcome)
        return tally

    def add(self, outcome: Outcome) -> None:
        verdict = outcome.verdict
        self.verdicts[verdict] += 1
        self.cached += verdict is Verdict.WHOLE and outcome.cached
        self.rescued += verdict is Verdict.WHOLE and outcome.attempts > 1
        if verdict not in outcome.order.expected:
            self.surprises[verdict] += 1
            if self.surprises[verdict] <= 5:
                self.examples.append(outcome)

    async def drive(self, session: aiohttp.ClientSession, orders: Iterable[Order], clients: int) -> None:
        waiting = iter(orders)

        async def client() -> None:
            for order in waiting:
                self.add(await ask(session, order))

        await asyncio.gather(*(client() for _ in range(clients)))
