"""Backend type `replay`.

Each recording may be of another type of server. So an attempt begins with `cue`, which finds the recording, and all
that the attempt's task asks of the adapter afterwards is answered from that one.
"""

import asyncio
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import aiohttp

from adapters.base import Adapter, BackendRequest, Decoder
from adapters.client import BackendResponse, TransportLimits
from adapters.settings import Place, Settings
from normalizers.codec import Json, dumps
from normalizers.errors import GatewayError
from normalizers.profiles.choice import ServerReport
from normalizers.repairs import Repairs
from normalizers.reply.embeddings import Embeddings
from normalizers.request.kinds import EmbeddingRequest, Generation, RelayedRequest, Request
from normalizers.request.plan import DeploymentTraits

if TYPE_CHECKING:
    from adapters.replay.playback import Playback, Server

_REMEMBERED = 4096


@dataclass(slots=True)
class _Cue:
    """The recording that the current task is playing, and the request that it was found for."""

    replay: "Replay"
    request: Request
    model: str
    playback: "Playback"
    relayed: RelayedRequest | None = None
    exact: bool = False


_CUE: ContextVar[_Cue] = ContextVar("cue")


class ReplaySettings(Settings):
    """A `replay` backend's section of the config."""

    path: Place


class Replay(Adapter):
    """A backend that answers from recordings."""

    settings = ReplaySettings
    self_hosted = False

    def __init__(self, settings: Any, session: aiohttp.ClientSession, limits: TransportLimits, model: str) -> None:
        from adapters.replay.library import Library  # Most gateways never need these.
        from adapters.replay.playback import Offline, stand_in

        self.limits = limits
        self.client = client = Offline(session)
        self.stand_in = cache(partial(stand_in, client=client, limits=limits))
        self._library, self._loaded = Library(settings.path), asyncio.Event()
        self._servers: dict[int, Server] = {}

    async def supervise(self) -> None:
        try:
            await self._library.refresh()
        finally:
            self._loaded.set()

    @property
    def up(self) -> bool:
        return self._loaded.is_set()

    async def wait_until_up(self, patient: bool) -> None:
        await self._loaded.wait()

    async def cue(self, request: Request, model: str) -> DeploymentTraits:
        """A retry gets the same recording again."""
        cue = self._cue
        if cue is None or cue.request is not request:
            cue = _Cue(self, request, model, await self._find(request, model))
            _CUE.set(cue)
        return cue.playback.begin()

    async def _find(self, request: Request, model: str, relayed: Json | None = None) -> "Playback":
        """Of a recording's attempts, the last is played: it made the result."""
        from adapters.replay.playback import Playback

        name, recording = await self._library.find(request, model, relayed)
        last = recording.attempts[-1]
        return Playback(name, last, self.stand_in(last.type, last.issuer))

    @property
    def _cue(self) -> _Cue | None:
        cue = _CUE.get(None)
        return cue if cue and cue.replay is self else None

    @property
    def _playback(self) -> "Playback":
        return _CUE.get().playback

    @property
    def issuer(self) -> str | None:  # type: ignore[override]
        return self._playback.issuer if self._cue else None

    @property
    def reads_cache_hints(self) -> bool:  # type: ignore[override]
        return self._playback.server.adapter.reads_cache_hints

    def speaks(self, api: str) -> bool:
        """Until the recording is found, a replay speaks each API that one of its recordings does."""
        if cue := self._cue:
            return cue.playback.api_for(cue.request) == api
        return api in self._library.apis or not self.up

    def batches(self, request: EmbeddingRequest) -> list[EmbeddingRequest]:
        return self._playback.batches(request)

    def encode(self, request: Request, repairs: Repairs) -> BackendRequest:
        message, cue = self._playback.encode(request, repairs), _CUE.get()
        cue.relayed = request if isinstance(request, RelayedRequest) else None
        return message

    async def send(self, message: BackendRequest, headers: dict[str, str]) -> BackendResponse:
        """A relayed request is known in full only now, so it is looked up once more."""
        from adapters.replay.matching import relayed_essence

        cue = _CUE.get()
        if cue.relayed and not cue.exact:
            original = relayed_essence(cue.relayed.route.partition("?")[0], cue.relayed.original)
            cue.playback, cue.exact = await self._find(cue.request, cue.model, original), True
        return cue.playback.answer()

    def decoder(self, request: Generation) -> Decoder:
        """The dashboard asks again long after the attempt, perhaps with a shortened request."""
        from adapters.replay.playback import Server

        keys = hash(dumps(request.body)), hash(request.model)
        if self._cue:
            self._remember_server(keys)
        usual = self.stand_in("openai")
        assert usual is not None
        known = (self._servers[key] for key in keys if key in self._servers)
        return next(known, Server(usual, request.model, request.stream)).decoder(request)

    def _remember_server(self, keys: tuple[int, int]) -> None:
        for key in keys:
            self._servers.pop(key, None)
            self._servers[key] = self._playback.server
            if len(self._servers) > _REMEMBERED:
                del self._servers[next(iter(self._servers))]

    def embeddings(self, reply: Json) -> Embeddings:
        return self._playback.server.adapter.embeddings(reply)

    def error(self, request: Request, status: int, body: Any, headers: Mapping[str, str] | None = None) -> GatewayError:
        server = self._playback.server
        error = server.adapter.error(server.as_asked(request), status, body, headers)
        error.cure = None  # No change to the request changes a recording.
        return error

    async def listing(self) -> list[Json] | None:
        await self._library.refresh()
        return [{"id": name} for name in self._library.models]

    async def describe(self, model: str) -> ServerReport | None:
        return ServerReport()
