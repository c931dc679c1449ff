"""A reply, as a sequence of events.

Adapters emit them in whatever order the backend spoke. After `normalizers.reply` each choice is, in this order:

    Start  (Text | Reasoning | Refusal | CallDelta | Logprobs | Extra)*  Seal*  Finish

Choices may interleave, and an `Extra` of the whole reply may stand anywhere. One `Usage` follows the last `Finish`.
A front that asks for it gets each `Seal` where the backend gave it.
Text is never empty. Calls count from 0; a call's first delta has its id and name, and no later one does.
"""

from typing import Literal, final

from msgspec import Struct

from normalizers.codec import Json
from normalizers.errors import GatewayError

Reason = Literal["stop", "length", "tool_calls", "content_filter"]


@final
class Start(Struct, gc=False):
    """The assistant begins to speak."""

    choice: int


@final
class Text(Struct, gc=False):
    """A piece of the answer."""

    choice: int
    text: str


@final
class Reasoning(Struct, gc=False):
    """A piece of the model's reasoning."""

    choice: int
    text: str


@final
class Refusal(Struct, gc=False):
    """A piece of the model's reason not to answer."""

    choice: int
    text: str


@final
class CallDelta(Struct):
    """A piece of a tool call."""

    choice: int
    index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra: Json | None = None
    whole: bool = False
    """The protocol says that this is one entire call."""
    freeform: bool = False
    """A custom tool's call, whose input is any text."""


@final
class Logprobs(Struct):
    """Belongs to the text that follows it."""

    choice: int
    value: Json


@final
class Extra(Struct):
    """Fields that weir does not know, and where they stood."""

    choice: int
    place: Literal["reply", "choice", "message"]
    fields: Json


@final
class Seal(Struct):
    """Opaque state, such as a thinking block with its signature, that its issuer wants back with this turn."""

    choice: int
    block: Json


@final
class Finish(Struct, gc=False):
    """The end of a choice."""

    choice: int
    reason: str
    """A `Reason`, unless the repair that sees to it is off."""
    raw: str = ""
    """The backend's own word, where it speaks the client's protocol."""
    stop_reason: str | int | None = None
    natural: bool = False
    """The backend says that the model ended by itself, not on a stop string."""


@final
class Usage(Struct):
    """The tokens that a reply has cost."""

    prompt: int
    completion: int
    total: int | None = None
    extra: Json = {}

    @property
    def cached(self) -> int:
        """Of the prompt's tokens."""
        return min(self._detail("prompt_tokens_details", "cached_tokens"), self.prompt)

    @property
    def cache_written(self) -> int:
        """Of the prompt's other tokens."""
        return min(self._detail("prompt_tokens_details", "cache_write_tokens"), self.prompt - self.cached)

    @property
    def cache_written_for_an_hour(self) -> int:
        """Of the written tokens."""
        return min(self._detail("prompt_tokens_details", "cache_write_1h_tokens"), self.cache_written)

    @property
    def reasoning(self) -> int:
        """Of the completion's tokens."""
        return min(self._detail("completion_tokens_details", "reasoning_tokens"), self.completion)

    def _detail(self, group: str, name: str) -> int:
        details = self.extra.get(group)
        count = details.get(name) if isinstance(details, dict) else 0
        return max(count, 0) if type(count) is int else 0


@final
class Failure(Struct):
    """From adapters only: the reply broke here."""

    error: GatewayError


@final
class End(Struct):
    """From adapters only: the backend says that nothing follows."""


@final
class Verbatim(Struct, gc=False):
    """Of a relayed reply only: the vendor's own bytes. The events beside it just tell what they say."""

    data: bytes
    content: bool
    """The reply is past its opening."""


ChoiceEvent = Start | Text | Reasoning | Refusal | CallDelta | Logprobs | Extra | Seal | Finish
Event = ChoiceEvent | Usage | Failure | End | Verbatim
