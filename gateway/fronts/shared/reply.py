"""What the replies of the Responses and Messages fronts share."""

from abc import abstractmethod
from typing import Generic, TypeVar

from gateway.fronts.shared.builder import ChatBuilder
from gateway.fronts.shared.writer import Writer
from gateway.http.call import HttpCall
from gateway.http.reply import HttpReply
from gateway.serving.operations.count import Count
from gateway.serving.operations.generate import Generate
from normalizers.codec import Json, dumps
from normalizers.errors import GatewayError
from normalizers.events import Event
from normalizers.request.kinds import ChatRequest

AnyWriter = TypeVar("AnyWriter", bound=Writer)


class NativeReply(HttpReply[list[Event]], Generic[AnyWriter]):
    """A reply in an API other than chat, whether it is translated or relayed, streamed or whole."""

    def __init__(self, call: HttpCall, operation: Generate, builder: ChatBuilder) -> None:
        super().__init__(call)
        self._operation, self._builder = operation, builder

    @abstractmethod
    async def _open_writer(self, request: ChatRequest) -> AnyWriter: ...

    @abstractmethod
    async def _remember(self, writer: AnyWriter) -> None:
        """Stores what a later request may refer to. The reply is complete, and the client cannot know that yet."""

    async def begin(self) -> None:
        request = self._operation.request
        assert isinstance(request, ChatRequest)
        self._writer = await self._open_writer(request)
        if request.stream:
            self._start_stream(self._writer)

    async def finish(self, result: list[Event]) -> None:
        data = self._writer.close(result)
        await self._remember(self._writer)
        await self._end(data)

    def _in_own_words(self, error: GatewayError) -> GatewayError:
        return self._builder.in_own_words(error)


class CountReply(HttpReply[Count]):
    """A prompt's size."""

    def __init__(self, call: HttpCall, builder: ChatBuilder, head: Json) -> None:
        """`head` has the fields that this API puts beside the count."""
        super().__init__(call)
        self._builder, self._head = builder, head

    async def finish(self, result: Count) -> None:
        await self._end(result if isinstance(result, bytes) else dumps(self._head | {"input_tokens": result}))

    def _in_own_words(self, error: GatewayError) -> GatewayError:
        return self._builder.in_own_words(error)
