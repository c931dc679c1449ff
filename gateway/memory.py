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
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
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
_REQUEST = 48 << 10
"""What an open request takes besides its body and its reply. It counts only against a container's limit."""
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


def _share_for(size: int) -> float:
    """How much of the budget may be full once a holding has grown to `size`."""
    if size <= _SMALL:
        return 1
    if size <= _LARGE:
        return 7 / 8
    return 3 / 4


class MemoryBudget:
    """The process's budget, and the requests that wait for room in it."""

    def __init__(self) -> None:
        self.size = _DEFAULT
        self.ceiling = math.inf
        """What even an overdraft cannot pass."""
        self.held = 0
        self._holders = 0
        self._uncollected = 0
        self.threads = ThreadPoolExecutor(2, "large")
        """Few, because their steps make copies that are not counted, and compete with the event loop."""
        self._overdrawn: Reservation | None = None
        self._waiting: dict[asyncio.Future[bool], tuple[Holding, int]] = {}
        self._arrivals = count()

    def resize(self, size: int | None, container: float, workers: int = 1) -> None:
        """`size` is this process's, if the config gives one. All the workers and their parent share `container`."""
        processes = 1 if workers == 1 else workers + 1
        spare = (container - processes * _PROCESS) * _COUNTED_SHARE
        ceiling = max(spare / workers, _LEAST_CEILING)
        self.size = size or int(min(_DEFAULT, ceiling * 2 / 3))
        self.ceiling = max(ceiling, self.size * 3 / 2)
        self.wake()

    def reserve(self) -> "Reservation":
        return Reservation(self, next(self._arrivals))

    @property
    def most_for_one(self) -> float:
        """It leaves small requests their room."""
        return self.ceiling - self.size / 8

    def grant(self, holding: "Holding", size: int) -> bool:
        """Lets the holding grow to `size`, if there is room now."""
        more, request, share = size - holding.size, holding.request, _share_for(size)
        others = self._holders - bool(request.held)
        if self.held + more + others * _REQUEST > (self.ceiling if share == 1 else self.most_for_one):
            return False
        if request is not self._overdrawn:
            overdraft = self._overdrawn.held if self._overdrawn else 0
            if self.held - overdraft + more > self.size * share:
                if self._overdrawn:
                    return False
                self._overdrawn = request
        self._holders = others + 1
        self.held += more
        holding.size = size
        return True

    async def wait(self, holding: "Holding", size: int) -> bool:
        """Like `grant`, with a little patience."""
        if len(self._waiting) >= _MOST_WAITING:
            return False
        granted: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting[granted] = holding, size
        self._break_deadlock()
        patience = PATIENCE * _REPLY_PATIENCE if holding is holding.request.reply else PATIENCE
        try:
            await asyncio.wait([granted], timeout=patience)
        finally:
            self._waiting.pop(granted, None)
        return granted.done() and granted.result()

    def take_back(self, holding: "Holding", size: int) -> None:
        """Shrinks the holding to `size`."""
        self.held -= holding.size - size
        holding.size = size
        if not holding.request.held:
            self._holders -= 1
        if self._overdrawn and (not self._overdrawn.held or self.held <= self.size * 3 / 4):
            self._overdrawn = None
        if self._waiting:
            self.wake()

    def note_freed(self, size: int) -> None:
        """A body in a cycle of references stays until the collector comes, and that counts objects, not bytes."""
        self._uncollected += size
        if self._uncollected > self.size:
            self._uncollected = 0
            gc.collect()

    def wake(self) -> None:
        """The oldest request is served first, so it is the next to overdraw, and none starves."""
        for granted in sorted(self._waiting, key=lambda each: self._waiting[each][0].request.arrival):
            holding, size = self._waiting[granted]
            if size <= holding.size or self.grant(holding, size):
                del self._waiting[granted]
                granted.set_result(True)
        self._break_deadlock()

    def _break_deadlock(self) -> None:
        """Refuses the youngest waiter, if those who wait hold so much that not even the overdraft can go on.

        When that one has let go, the question is asked again.
        """
        holders = {holding.request: granted for granted, (holding, _) in self._waiting.items() if holding.request.held}
        if len(holders) < 2:
            return
        first = self._overdrawn or max(holders, key=lambda request: request.held)
        if first not in holders:
            return
        holding, size = self._waiting[holders[first]]
        if sum(request.held for request in holders) + size - holding.size > self.most_for_one:
            granted = holders[max(holders.keys() - {first}, key=lambda request: request.arrival)]
            del self._waiting[granted]
            granted.set_result(False)


class Holding:
    """The room that one request has for its body, or for its reply."""

    __slots__ = ("_asked", "_name", "_too_large_status", "request", "size")

    def __init__(self, request: "Reservation", name: str, too_large_status: int) -> None:
        self.request, self._name, self._too_large_status = request, name, too_large_status
        self.size = self._asked = 0

    def try_hold(self, size: int) -> bool:
        """Whether it has room for `size` bytes in all, or can get it without waiting."""
        return size <= self.size or self.request.budget.grant(self, size)

    async def hold(self, size: int) -> None:
        """Makes sure of room for `size` bytes in all. Raises a 503 if none comes in time."""
        if self.try_hold(size):
            return
        budget = self.request.budget
        needed = self.request.held - self.size + size
        if needed > budget.most_for_one:
            message = (
                f"The {self._name} is too large for weir's memory: it takes about {needed // _MIB} MiB, and one request"
                f" may take {int(budget.most_for_one) // _MIB} MiB. Raise the container's limit, or"
                " `limits.memory_bytes` in weir's config."
            )
            code = "request_too_large" if self._too_large_status < 500 else "gateway_overloaded"
            raise GatewayError(self._too_large_status, message, code=code)
        if not await budget.wait(self, size):
            message = f"weir has no memory free for the {self._name} just now (`limits.memory_bytes`)."
            raise GatewayError(503, message, code="gateway_overloaded", retry_after=1)

    async def add(self, more: int) -> None:
        """Several tasks may add to one holding at once."""
        self._asked = max(self._asked, self.size) + more
        await self.hold(self._asked)

    def shrink(self, size: int = 0) -> None:
        self._asked = 0
        if size < self.size:
            self.request.budget.take_back(self, size)


class Reservation:
    """All that one request holds of the budget."""

    __slots__ = ("arrival", "body", "budget", "reply")

    def __init__(self, budget: MemoryBudget, arrival: int) -> None:
        self.budget, self.arrival = budget, arrival
        self.body = Holding(self, "request's body", 413)
        self.reply = Holding(self, "backend's reply", 502)

    @property
    def held(self) -> int:
        return self.body.size + self.reply.size

    @property
    def large(self) -> bool:
        return self.held > _LARGE

    async def work(self, step: Callable[[*_Given], _Made], *given: *_Given) -> _Made:
        """A step whose time grows with the body or the reply. For large ones it runs in a thread."""
        if not self.large:
            return step(*given)
        return await asyncio.get_running_loop().run_in_executor(self.budget.threads, step, *given)

    def release(self) -> None:
        if self.large:
            self.budget.note_freed(self.held)
        self.reply.shrink()
        self.body.shrink()
