"""What the gateway asks of every backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import aiohttp

from adapters.client import BackendClient, BackendResponse, TransportLimits
from adapters.failures import BackendError, classify, read_error
from adapters.framing import DONE, Frames
from adapters.refusals import Refusal, find_cure
from adapters.settings import RemoteSettings, Settings
from normalizers.codec import Json, dumps, loads
from normalizers.errors import GatewayError, broken, invalid
from normalizers.events import End, Event, Failure
from normalizers.needs import Needs
from normalizers.profiles.choice import ServerReport
from normalizers.repairs import Repairs
from normalizers.reply.embeddings import Embeddings
from normalizers.request.batches import BatchLimits, split
from normalizers.request.kinds import ChatRequest, EmbeddingRequest, Generation, Request


@dataclass(slots=True)
class BackendRequest:
    """A request as the server takes it."""

    path: str
    body: Json
    headers: Mapping[str, str] | None = None
    method: str = "POST"
    data: bytes | None = None
    """The bytes of a forwarded request, which need not be JSON. `body` then only describes them."""


class Load(NamedTuple):
    """How busy an engine is."""

    running: int
    waiting: int
    kv_usage: float
    preemptions: int
    slots: int = 0
    """How many requests it runs at once, if it says."""
    work: float | None = None
    """Any figure that keeps changing while the model runs."""


class Decoder(ABC):
    """Turns one reply's bytes into events. It never raises: a failure is an event, in its place among the others."""

    def __init__(self, frames: Frames, explain: Callable[[Any], GatewayError]) -> None:
        self.progress = 0
        """Frames so far. Comments and padding do not count."""
        self.under_way = False
        """A block or an item has begun. Only the decoder of an API that is relayed says so."""
        self._frames, self._explain = frames, explain

    def feed(self, data: bytes) -> list[Event]:
        """Empty `data` is the end of the body."""
        events: list[Event] = []
        try:
            self._read_frames(self._frames.feed(data), events)
        except GatewayError as error:
            events.append(Failure(error))
        except ValueError:
            events.append(Failure(broken("it is cut off or is not valid JSON")))
        except (AttributeError, LookupError, TypeError):
            # Checking each field's type first would cost more than all else that is done to a chunk.
            events.append(Failure(broken("its JSON has the wrong shape")))
        return events

    def _read_frames(self, frames: list[bytes], events: list[Event]) -> None:
        for frame in frames:
            self._read_frame(frame, events)

    def _read_frame(self, frame: bytes, events: list[Event]) -> None:
        if frame == DONE:
            events.append(End())
        elif frame:
            self.progress += 1
            self._read(self._parse(frame), events)

    def _parse(self, frame: bytes) -> Any:
        return loads(frame)

    @abstractmethod
    def _read(self, value: Any, events: list[Event]) -> None:
        """Appends one frame's events. Must see to the type of each value that it puts in one."""


class Adapter(ABC):
    """Speaks to one server, in its protocol."""

    settings: ClassVar[type[Settings]] = RemoteSettings
    self_hosted: ClassVar[bool] = True
    """It serves open models, whatever they are called."""
    runs_model: ClassVar[bool] = False
    """It starts a process for each model."""
    splits_reasoning: ClassVar[bool] = False
    """Its replies never begin inside a reasoning block that the template opened."""
    key_header: ClassVar[str] = ""
    """Where the key goes, if it is not a bearer token."""
    reads_cache_hints: ClassVar[bool] = False
    """It sees to `cache_control` on a message or a tool."""
    own_api = ""
    """The API, if any, whose requests it takes untranslated."""
    needs: Needs = frozenset()
    refusals: ClassVar[Sequence[Refusal]] = ()
    """This server's own. They come before those that all servers share."""
    advice: ClassVar[Mapping[str, str]] = {}
    """How to cure the server itself, by the name of a feature that `weir doctor` checks."""

    issuer: str | None = None
    """Who can read the seals that this backend's replies carry. Without one, it must emit none."""
    client: BackendClient

    def __init__(self, settings: Any, session: aiohttp.ClientSession, limits: TransportLimits, model: str) -> None:
        """Makes no network call."""
        self.limits = limits
        self.client = BackendClient.to(settings, session, self.key_header)

    async def resolve(self) -> "Adapter":
        """The adapter that does the work, for one that has to find out first."""
        return self

    async def wait_until_up(self, patient: bool) -> None:  # noqa: B027 - most servers are not weir's to wait for.
        """Raises if the server is known to be down and is not worth waiting for."""

    async def supervise(self) -> None:  # noqa: B027 - nor to run.
        """Keeps the server running until cancelled. Raises only if it cannot run at all."""

    @property
    def up(self) -> bool:
        """False only if weir runs the server and it is not serving."""
        return True

    @property
    def is_vendor(self) -> bool:
        """Whether it is a public API, and not a server that the operator runs."""
        return not self.self_hosted

    def speaks(self, api: str) -> bool:
        return api == self.own_api

    async def load(self) -> Load | None:
        """None if the server does not tell."""
        return None

    @abstractmethod
    def encode(self, request: Request, repairs: Repairs) -> BackendRequest: ...

    async def send(self, message: BackendRequest, headers: dict[str, str]) -> BackendResponse:
        """`headers` are the gateway's: the request's id and its trace."""
        data = dumps(message.body) if message.data is None else message.data
        return await self.client.send(message.method, message.path, data, {**headers, **(message.headers or {})})

    def locate(self, route: str, model: str) -> str | None:
        """The path of a route that weir only forwards. None if this protocol has no such routes."""
        return None

    def with_early_usage(self, request: ChatRequest) -> ChatRequest:
        """A streamed request, changed so that the reply's first chunk tells the prompt's size, if it can."""
        return request

    @abstractmethod
    def decoder(self, request: Generation) -> Decoder: ...

    def batches(self, request: EmbeddingRequest) -> list[EmbeddingRequest]:
        """The request in parts, each no larger than the server takes at once."""
        return split(request, self._batch_limits(request.model))

    def _batch_limits(self, model: str) -> BatchLimits:
        return BatchLimits()

    @abstractmethod
    def embeddings(self, reply: Json) -> Embeddings: ...

    @abstractmethod
    async def listing(self) -> list[Json] | None:
        """What the server says of each model, with its name as `id`. None if it cannot say."""

    async def models(self) -> list[str] | None:
        entries = await self.listing()
        return None if entries is None else [entry["id"] for entry in entries]

    async def count(self, chat: Json) -> int | None:
        """The tokens of the prompt for a chat body. None if the server cannot say."""
        return None

    @abstractmethod
    async def describe(self, model: str) -> ServerReport | None:
        """None if the server cannot say now, and should be asked again soon."""

    async def render(self, chat: Json) -> str | None:
        """The prompt for a chat body. Empty if the server never tells, and None if it cannot now."""
        return ""

    def dictating(self, text: str) -> Json:
        """Fields that make a model write just this, as if by itself, to try the server's parsers. Empty if none do."""
        return {}

    def error(self, request: Request, status: int, body: Any, headers: Mapping[str, str] | None = None) -> GatewayError:
        said = self._read_error(status, body)
        redact = self.client.redact
        said = replace(said, message=redact(said.message), code=redact(said.code)[:100], param=redact(said.param)[:200])
        error = classify(said, headers or {}, find_cure(self.refusals, said, request))
        self._reconsider(error, said, request)
        return error

    def redact(self, body: bytes) -> bytes:
        return self.client.redact(body.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def _read_error(self, status: int, body: Any) -> BackendError:
        return read_error(status, body)

    def _reconsider(self, error: GatewayError, said: BackendError, request: Request) -> None:  # noqa: B027 - optional.
        """Corrects the general verdict with what is known of this server."""

    def _frames(self, json_lines: bool = False) -> Frames:
        return Frames(self.limits.event_bytes, self.limits.reply_bytes, json_lines)


def gave_up(reason: str) -> GatewayError:
    return broken(f"the server gave up on it, with the finish reason `{reason}`")


def cannot(server: str, field: str, way_out: str = "Leave it out") -> GatewayError:
    """The refusal of a field that the server would ignore, and without which the answer would be another."""
    return invalid(
        field, f"{server} cannot honour `{field}`. {way_out}, or use another backend.", "unsupported_parameter"
    )
