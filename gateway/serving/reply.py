"""Where an answer goes. Each front has its own kind of reply, and the commands share one that collects."""

from collections.abc import Awaitable, Callable
from types import TracebackType
from typing import Generic, Protocol, TypeVar

from normalizers.events import Event

Deliver = Callable[[list[Event]], Awaitable[None] | None]
"""Sends events to the client. If the client is behind, it returns what must be awaited."""

Result = TypeVar("Result")
"""What an operation gives, such as events or vectors."""
_Taken = TypeVar("_Taken", contravariant=True)


class Reply(Protocol[_Taken]):
    """One request's answer, on its way to whoever asked. It outlives the attempts."""

    deliver: Deliver | None
    """Takes a stream's events as they come. It is None if the answer goes in one piece. `begin` may set it."""

    async def __aenter__(self) -> None: ...

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool | None:
        """True if it has told the client of `error`."""

    async def begin(self) -> None:
        """The request has been admitted."""

    async def finish(self, result: _Taken) -> None:
        """`result` is all that has not been delivered."""


class CollectedReply(Generic[Result]):
    """A reply for a command, which keeps the result."""

    result: Result

    def __init__(self, deliver: Deliver | None = None) -> None:
        self.deliver = deliver

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *_: object) -> None:
        pass

    async def begin(self) -> None:
        pass

    async def finish(self, result: Result) -> None:
        self.result = result
