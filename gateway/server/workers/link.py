"""Calls between the parent and one worker, in both directions, over a pair of sockets that no one else can reach.

A call names a function that can be imported. The other side runs it on its own `subject`, in a task, and sends back
what it returned or raised. Calls begin in the order in which they were made. When a caller is cancelled or its process
ends, so is the task, and that is how all that a dead worker held is given back.
"""

import asyncio
import pickle
import socket
import struct
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from enum import IntEnum
from itertools import count
from typing import Any, Self, TypeVar, TypeVarTuple

from normalizers.errors import GatewayError

Given = TypeVarTuple("Given")
Result = TypeVar("Result")

_HEADER = struct.Struct("=BQQ")
"""A message's kind, its call's number, and the size of its body."""


class _Kind(IntEnum):
    """What a message is. A `HOLD` is a call that enters a context, and stays in it until its `CANCEL`."""

    CALL = 0
    HOLD = 1
    CANCEL = 2
    RETURNED = 3
    RAISED = 4


class LinkClosedError(Exception):
    """The other process has ended."""


class Link:
    """One end of the connection. It works only while `run` does."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.subject: Any = None
        """The first argument of each function that the other side calls."""
        self._reader, self._writer = reader, writer
        self._numbers = count()
        self._awaited: dict[int, asyncio.Future[tuple[int, bytes]]] = {}
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._last_begun = -1

    @classmethod
    async def over(cls, connection: socket.socket) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=connection))

    async def call(self, function: Callable[[Any, *Given], Awaitable[Result]], *given: *Given) -> Result:
        result: Result = await self._answer(self._begin(_Kind.CALL, function, given))
        return result

    def tell(self, function: Callable[[Any, *Given], Awaitable[None]], *given: *Given) -> None:
        """A call that nobody waits for."""
        self._begin(_Kind.CALL, function, given)

    async def acquire(
        self, manager: Callable[[Any, *Given], AbstractAsyncContextManager[Result]], *given: *Given
    ) -> tuple[Result, int]:
        """Enters a context on the other side. Returns what that yielded, and the number to `release` it by."""
        number = self._begin(_Kind.HOLD, manager, given)
        return await self._answer(number), number

    def release(self, number: int) -> None:
        self._send(_Kind.CANCEL, number)

    @asynccontextmanager
    async def hold(
        self, manager: Callable[[Any, *Given], AbstractAsyncContextManager[Result]], *given: *Given
    ) -> AsyncIterator[Result]:
        result, number = await self.acquire(manager, *given)
        try:
            yield result
        finally:
            self.release(number)

    async def run(self) -> None:
        """Until the other side closes."""
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    kind, number, size = _HEADER.unpack(await self._reader.readexactly(_HEADER.size))
                    if kind == _Kind.CANCEL and number > self._last_begun:
                        await asyncio.sleep(0)  # A call that was made is begun, as it would be within one process.
                    self._receive(kind, number, await self._reader.readexactly(size))
            await asyncio.sleep(0)  # So is the last one of a process that has ended.
        finally:
            self._writer.close()
            for answer in self._awaited.values():
                if not answer.done():
                    answer.set_exception(LinkClosedError())
            for task in self._serving.values():
                task.cancel()
            await asyncio.gather(*self._serving.values(), return_exceptions=True)

    def _begin(self, kind: _Kind, function: object, given: tuple[object, ...]) -> int:
        number = next(self._numbers)
        self._send(kind, number, pickle.dumps((function, given)))
        return number

    async def _answer(self, number: int) -> Any:
        if self._writer.is_closing():
            raise LinkClosedError
        answer = self._awaited[number] = asyncio.get_running_loop().create_future()
        try:
            kind, body = await answer
        except asyncio.CancelledError:
            self._send(_Kind.CANCEL, number)
            raise
        finally:
            del self._awaited[number]
        if kind == _Kind.RAISED:
            raise pickle.loads(body)
        return pickle.loads(body)

    def _send(self, kind: _Kind, number: int, body: bytes = b"") -> None:
        if not self._writer.is_closing():
            self._writer.writelines([_HEADER.pack(kind, number, len(body)), body])

    def _receive(self, kind: int, number: int, body: bytes) -> None:
        if kind in (_Kind.CALL, _Kind.HOLD):
            self._serving[number] = asyncio.create_task(self._serve(kind, number, body))
            self._serving[number].add_done_callback(lambda _: self._serving.pop(number))
        elif kind == _Kind.CANCEL:
            if task := self._serving.get(number):
                task.cancel()
        elif (answer := self._awaited.get(number)) and not answer.done():
            answer.set_result((kind, body))

    async def _serve(self, kind: int, number: int, body: bytes) -> None:
        self._last_begun = number
        try:
            function, given = pickle.loads(body)
            if kind == _Kind.CALL:
                self._send(_Kind.RETURNED, number, pickle.dumps(await function(self.subject, *given)))
                return
            async with function(self.subject, *given) as result:
                self._send(_Kind.RETURNED, number, pickle.dumps(result))
                await asyncio.Future()
        except GatewayError as error:
            error.args = (error.status, error.message)  # From these, pickle makes it again.
            self._send(_Kind.RAISED, number, pickle.dumps(error))
        except Exception as error:  # noqa: BLE001 - the caller gets it.
            error.add_note(f"In the other process:\n{traceback.format_exc()}")
            self._send(_Kind.RAISED, number, pickle.dumps(error))
