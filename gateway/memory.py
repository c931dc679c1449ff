"""One budget for the memory that bodies and replies take, over all the requests of a process.

Whoever keeps bytes first asks for room, and waits if there is none. Two rules keep requests moving:

- Large holdings may fill only a part of the budget, so there is room for small ones beside them.
- One request at a time may overdraw. So requests that each hold half of what they need cannot wait for each other
  for ever, and one that is larger than the whole budget is still served. Only a container's limit bounds it:
  if that stops the overdraft too, the youngest requests give way.
"""

import asyncio
import gc
import math
import os
import sys
from bisect import insort
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TypeVar, TypeVarTuple

import structlog

from normalizers.errors import GatewayError

_Given = TypeVarTuple("_Given")
_Made = TypeVar("_Made")

_MIB = 1 << 20
_DEFAULT = 384 * _MIB
_SMALL = _MIB // 4
_LARGE = 4 * _MIB
_PROCESS = 80 * _MIB
"""What a process takes before its first request."""
_COUNTED_SHARE = 0.6
"""Of the rest of a container. The store, connections and short-lived copies are not counted, and need room too."""
_LEAST_CEILING = 16 * _MIB
_REQUEST = 32 << 10
"""What an open request takes besides its body and its reply. It counts only against a container's limit."""
_LEAST = 16 << 10
"""A body is given at least this much, and a reply has it for free. So an ordinary request asks the budget once."""
_MOST_WAITING = 500
PATIENCE = 10
"""Seconds that a body waits for room."""
_REPLY_PATIENCE = 3
"""Times as long, since the backend has already done the work."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def container_limit(root: Path = Path("/")) -> float:
    """The lowest memory limit of this process's control group and of those above it. Infinite if there is none.

    Some sandboxes hide their control groups, so the limit may also be given in `WEIR_CONTAINER_MEMORY`, in bytes.
    """
    files = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            path = PurePosixPath(group.lstrip("/"))
            if not controllers:
                files += [f"{each}/memory.max" for each in (path, *path.parents)]
            elif "memory" in controllers.split(","):
                files += [f"memory/{each}/memory.limit_in_bytes" for each in (path, *path.parents)]
    given = os.environ.get("WEIR_CONTAINER_MEMORY", "").strip()
    if given and not given.isdecimal():
        structlog.get_logger().warning("WEIR_CONTAINER_MEMORY is not a number of bytes, and is ignored")
    limit = int(given) if given.isdecimal() else math.inf
    for file in files:
        with suppress(OSError, ValueError):  # "max" means none.
            limit = min(limit, int((root / "sys/fs/cgroup" / file).read_text()))
    return limit


def give_large_buffers_back() -> None:
    """Left alone, glibc comes to keep freed buffers of up to 32 MiB, in a heap for each thread."""
    if sys.platform == "linux":
        import ctypes

        with suppress(AttributeError):  # Other C libraries do not.
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(_M_MMAP_THRESHOLD, _MIB // 2)
            mallopt(_M_TRIM_THRESHOLD, 8 * _MIB)


class MemoryBudget:
    """The process's budget, and the requests that wait for room in it."""

    def __init__(self) -> None:
        self.size = _DEFAULT
        self.ceiling = math.inf
        """What even an overdraft cannot pass."""
        self.most_for_one = math.inf
        """The ceiling, less the room that is kept for small requests."""
        self.held = 0
        self.threads = ThreadPoolExecutor(2, "large")
        """Few, because their steps make copies that are not counted, and compete with the event loop."""
        self._holders = 0
        self._uncollected = 0
        self._overdrawn: Reservation | None = None
        self._waiters: list[_Waiter] = []
        """The oldest request first, so that it is the next to overdraw, and none starves."""
        self._arrivals = count()

    def resize(self, size: int | None, container: float, workers: int = 1) -> None:
        """`size` is this process's, if the config gives one. All the workers and their parent share `container`."""
        processes = 1 if workers == 1 else workers + 1
        spare = (container - processes * _PROCESS) * _COUNTED_SHARE
        ceiling = max(spare / workers, _LEAST_CEILING)
        self.size = size or int(min(_DEFAULT / workers, ceiling * 2 / 3))
        self.ceiling = max(ceiling, self.size * 3 / 2)
        self.most_for_one = self.ceiling - self.size / 8
        self._wake()

    def reserve(self) -> "Reservation":
        return Reservation(self, next(self._arrivals))

    def grant(self, holding: "Holding", size: int) -> bool:
        """Lets the holding grow to `size`, if there is room now."""
        size = max(size, _LEAST)
        request, more = holding.request, size - holding.size
        if size <= _SMALL:
            share, ceiling = self.size, self.ceiling
        elif size <= _LARGE:
            share, ceiling = self.size * 7 // 8, self.most_for_one
        else:
            share, ceiling = self.size * 3 // 4, self.most_for_one

        others = self._holders - 1 if request.held else self._holders
        if self.held + more + others * _REQUEST > ceiling:
            return False
        if self.held + more > share and not self._may_overdraw(request, more, share):
            return False
        self._holders = others + 1
        self.held += more
        request.held += more
        holding.size = size
        return True

    async def wait(self, holding: "Holding", size: int, patience: float) -> bool:
        """Like `grant`, but within `patience` seconds."""
        if len(self._waiters) >= _MOST_WAITING:
            return False
        waiter = _Waiter(holding, size, asyncio.get_running_loop().create_future())
        insort(self._waiters, waiter, key=lambda each: each.holding.request.arrival)
        self._break_deadlock()
        try:
            await asyncio.wait([waiter.granted], timeout=patience)
        finally:
            if not waiter.granted.done():
                self._answer(waiter, False)
        return waiter.granted.result()

    def take_back(self, request: "Reservation", amount: int) -> None:
        self.held -= amount
        request.held -= amount
        if not request.held:
            self._holders -= 1
        if self._overdrawn and (not self._overdrawn.held or self.held <= self.size * 3 // 4):
            self._overdrawn = None
        if self._waiters:
            self._wake()

    def note_freed(self, size: int) -> None:
        """A body in a cycle of references stays until the collector comes, and that counts objects, not bytes."""
        self._uncollected += size
        if self._uncollected > self.size:
            self._uncollected = 0
            gc.collect()

    def _may_overdraw(self, request: "Reservation", more: int, share: int) -> bool:
        """The first to ask may. What it holds is then not counted against the others."""
        if self._overdrawn is None:
            self._overdrawn = request
        return request is self._overdrawn or self.held - self._overdrawn.held + more <= share

    def _answer(self, waiter: "_Waiter", granted: bool) -> None:
        self._waiters.remove(waiter)
        waiter.granted.set_result(granted)

    def _wake(self) -> None:
        for waiter in list(self._waiters):
            if waiter.holding.try_hold(waiter.size):
                self._answer(waiter, True)
        self._break_deadlock()

    def _break_deadlock(self) -> None:
        """Refuses the youngest waiter, if those who wait hold so much that not even the overdraft can go on.

        One that holds little would free nothing, and is spared. When the other has let go, the question is asked again.
        """
        holders = {waiter.holding.request: waiter for waiter in self._waiters if waiter.holding.request.held}
        if len(holders) < 2:
            return
        first = self._overdrawn or max(holders, key=lambda request: request.held)
        if first not in holders:
            return
        held = sum(request.held for request in holders) + (self._holders - 1) * _REQUEST
        waiter = holders.pop(first)
        if held + waiter.size - waiter.holding.size > self.most_for_one:
            in_the_way = [request for request in holders if request.held > _SMALL] or list(holders)
            self._answer(holders[in_the_way[-1]], False)


@dataclass(slots=True, eq=False)
class _Waiter:
    """A holding that waits to grow to `size`."""

    holding: "Holding"
    size: int
    granted: asyncio.Future[bool]


class Holding:
    """The room that one request has for its body, or for its reply."""

    __slots__ = ("_asked", "_free", "request", "size")

    def __init__(self, request: "Reservation", free: int) -> None:
        """It always has `free` bytes, which the budget does not count."""
        self.request = request
        self.size = self._free = free
        self._asked = 0

    def try_hold(self, size: int) -> bool:
        """Whether it has room for `size` bytes in all, or can get it without waiting."""
        return size <= self.size or self.request.budget.grant(self, size)

    async def hold(self, size: int) -> None:
        """Makes sure of room for `size` bytes in all. Raises a 503 if none comes in time."""
        if self.try_hold(size):
            return
        budget, is_body = self.request.budget, self is self.request.body
        needed = self.request.held + size - self.size
        if needed > budget.most_for_one:
            raise _too_large(is_body, needed, int(budget.most_for_one))
        patience = PATIENCE if is_body else PATIENCE * _REPLY_PATIENCE
        if not await budget.wait(self, size, patience):
            raise _no_room(is_body)

    async def add(self, more: int) -> None:
        """Several tasks may add to one holding at once."""
        self._asked = max(self._asked, self.size - self._free) + more
        if self._asked > self.size:
            await self.hold(self._asked)

    def shrink(self, size: int = 0) -> None:
        self._asked = 0
        surplus = self.size - max(size, self._free)
        if surplus > 0:
            self.size -= surplus
            self.request.budget.take_back(self.request, surplus)


class Reservation:
    """All that one request holds of the budget."""

    __slots__ = ("arrival", "body", "budget", "held", "reply")

    def __init__(self, budget: MemoryBudget, arrival: int) -> None:
        self.budget, self.arrival = budget, arrival
        self.held = 0
        self.body = Holding(self, free=0)
        self.reply = Holding(self, free=_LEAST)

    async def work(self, step: Callable[[*_Given], _Made], *given: *_Given) -> _Made:
        """A step whose time grows with the body or the reply. For large ones it runs in a thread."""
        if self.held <= _LARGE:
            return step(*given)
        return await asyncio.get_running_loop().run_in_executor(self.budget.threads, step, *given)

    def release(self) -> None:
        if self.held > _LARGE:
            self.budget.note_freed(self.held)
        self.reply.shrink()
        self.body.shrink()


def _name(is_body: bool) -> str:
    return "request's body" if is_body else "backend's reply"


def _too_large(is_body: bool, needed: int, most: int) -> GatewayError:
    message = (
        f"The {_name(is_body)} is too large for weir's memory: it takes about {needed // _MIB} MiB, and one request"
        f" may take {most // _MIB} MiB. Raise the container's limit, or `limits.memory_bytes` in weir's config."
    )
    if is_body:
        return GatewayError(413, message, code="request_too_large")
    return GatewayError(502, message, code="gateway_overloaded")


def _no_room(is_body: bool) -> GatewayError:
    message = f"weir has no memory free for the {_name(is_body)} just now (`limits.memory_bytes`)."
    return GatewayError(503, message, code="gateway_overloaded", retry_after=1)
