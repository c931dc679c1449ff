"""Backend type `replay`.

Each recording may be of another type of server. So an attempt begins with `cue`, which finds the recording, and all
that the attempt's task asks of the adapter afterwards is answered from that one.
"""

import asyncio
from collections.abc import Mapping
from contextvars import ContextVar
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import aiohttp

from adapters.base import Adapter, Decoder, Message
from adapters.link import Answer, Wire
from adapters.settings import Place, Settings
from normalizers.codec import Json, dumps
from normalizers.errors import GatewayError
from normalizers.profiles.choice import Report
from normalizers.repairs import Repairs
from normalizers.reply.embeddings import Embeddings
from normalizers.request.kinds import EmbeddingRequest, Generation, Request
from normalizers.request.plan import Traits

if TYPE_CHECKING:
    from adapters.replay.playback import Playback, Server

_REMEMBERED = 4096
_CUED: ContextVar[tuple["Replay", Request, "Playback"]] = ContextVar("cued")


class ReplaySettings(Settings):
    path: Place


class Replay(Adapter):
    settings = ReplaySettings
    self_hosted = False

    def __init__(self, settings: Any, session: aiohttp.ClientSession, wire: Wire, model: str) -> None:
        from adapters.replay.library import Library  # Most gateways never need these.
        from adapters.replay.playback import Offline, stand_in

        self.wire = wire
        self.link = link = Offline(session)
        self.stand_in = cache(partial(stand_in, link=link, wire=wire))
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

    async def cue(self, request: Request, model: str) -> Traits:
        """Of a recording's attempts, the last is played: it made the result. A retry gets the same one again."""
        from adapters.replay.playback import Playback

        if not ((cued := _CUED.get(None)) and cued[0] is self and cued[1] is request):
            name, recording = await self._library.find(request, model)
            last = recording.attempts[-1]
            _CUED.set((self, request, Playback(name, last, self.stand_in(last.type))))
        return self._playback.begin()

    @property
    def _playback(self) -> "Playback":
        return _CUED.get()[2]

    @property
    def issuer(self) -> str | None:  # type: ignore[override]
        cued = _CUED.get(None)
        return cued[2].issuer if cued else None

    def batches(self, request: EmbeddingRequest) -> list[EmbeddingRequest]:
        return self._playback.batches(request)

    def encode(self, request: Request, repairs: Repairs) -> Message:
        return self._playback.encode(request, repairs)

    async def send(self, message: Message, headers: dict[str, str]) -> Answer:
        return self._playback.answer()

    def decoder(self, request: Generation) -> Decoder:
        """The dashboard asks again long after the attempt, so the latest requests' servers are remembered."""
        from adapters.replay.playback import Server

        key = hash(dumps(request.body))
        if cued := _CUED.get(None):
            self._servers.pop(key, None)
            self._servers[key] = cued[2].server
            if len(self._servers) > _REMEMBERED:
                del self._servers[next(iter(self._servers))]
        usual = self.stand_in("openai")
        assert usual is not None
        return self._servers.get(key, Server(usual, request.model, request.stream)).decoder(request)

    def embeddings(self, reply: Json) -> Embeddings:
        return self._playback.server.adapter.embeddings(reply)

    def error(self, request: Request, status: int, body: Any, headers: Mapping[str, str] | None = None) -> GatewayError:
        server = self._playback.server
        error = server.adapter.error(server.as_asked(request), status, body, headers)
        error.cure = None  # No change to the request changes a recording.
        return error

    async def models(self) -> list[str] | None:
        await self._library.refresh()
        return self._library.models

    async def describe(self, model: str) -> Report | None:
        return Report()
