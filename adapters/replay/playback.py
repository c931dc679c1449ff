"""One recorded attempt, played through an adapter of the recorded server's type. That adapter reaches no server."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Self

import aiohttp
from multidict import CIMultiDict
from pydantic import SecretStr
from yarl import URL

from adapters.base import Adapter, BackendRequest, Decoder
from adapters.client import BackendClient, BackendResponse, TransportLimits
from adapters.openai.presets import PRESETS
from adapters.registry import TYPES
from adapters.replay.format import MASK, Attempt, Exchange
from adapters.replay.traits import recalled
from adapters.settings import RemoteSettings
from normalizers.errors import GatewayError, quoted
from normalizers.repairs import Repairs
from normalizers.request.kinds import EmbeddingRequest, Generation, RelayedRequest, Request
from normalizers.request.plan import DeploymentTraits

_NOWHERE = "http://replay.invalid"
_MASKED = re.compile(re.escape(MASK) + r"\*+")


class Offline(BackendClient):
    """A client for an adapter that only encodes and decodes."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        super().__init__(session, URL(_NOWHERE), {}, [])

    def redact(self, text: str) -> str:
        """The secrets are gone already. This words an error as it was worded then."""
        return _MASKED.sub(MASK, text)


def not_found(why: str) -> GatewayError:
    message = f"No recording matches this request. {why}"
    return GatewayError(502, message, code="recording_not_found", cause="has no recording of the request")


def unusable(name: str, problem: str) -> GatewayError:
    message = f"The recording of this request, {name}, {problem}."
    return GatewayError(502, message, code="recording_unusable", cause="has an unusable recording of the request")


def stand_in(kind: str, issuer: str | None = None, *, client: Offline, limits: TransportLimits) -> Adapter | None:
    """None if this release has no such type of backend. `issuer` is that of the recorded server's seals."""
    if kind == "replay" or not (adapter_type := TYPES.get(kind)):
        return None
    given: dict[str, Any] = {"type": kind, "url": _NOWHERE, "api_key": SecretStr("none")}
    if kind == "openai" and issuer:  # It was no mere compatible host. The address only chooses the preset.
        given["relay"] = True
        if issuer in PRESETS:
            given["url"] = PRESETS[issuer].url
    if adapter_type.runs_model:  # Its own constructor would prepare a process.
        adapter = adapter_type.__new__(adapter_type)
        Adapter.__init__(adapter, RemoteSettings.model_construct(**given), client.session, limits, "")
    else:
        adapter = adapter_type(adapter_type.settings.model_construct(**given), client.session, limits, "")
    adapter.client = client
    return adapter


@dataclass(frozen=True, slots=True)
class Server:
    """The one that was recorded, and how it was asked."""

    adapter: Adapter
    model: str
    stream: bool
    relayed: str | None = None

    @classmethod
    def of(cls, attempt: Attempt, adapter: Adapter) -> Self:
        return cls(adapter, attempt.model, attempt.stream, attempt.relayed)

    def as_asked(self, request: Request) -> Request:
        return self._generation(request) if isinstance(request, Generation) else request.changed(model=self.model)

    def decoder(self, request: Generation) -> Decoder:
        return self.adapter.decoder(self._generation(request))

    def _generation(self, request: Generation) -> Generation:
        if self.relayed and not isinstance(request, RelayedRequest):
            request = RelayedRequest(request.body, route=self.relayed, original={}, headers={})
        return request.changed(model=self.model, stream=self.stream)


class Playback:
    """Plays the exchanges of one recorded attempt, in order."""

    def __init__(self, name: str, attempt: Attempt, adapter: Adapter | None) -> None:
        if adapter is None:
            raise unusable(name, f"is of a type of backend that this weir lacks, {quoted(attempt.type)}")
        if any(exchange.end == "too_large" for exchange in attempt.exchanges):
            raise unusable(name, "is cut off: the reply was too large to record")
        self.server, self.issuer = Server.of(attempt, adapter), attempt.issuer
        self._name, self._attempt = name, attempt
        self._exchanges = iter(attempt.exchanges)

    def begin(self) -> DeploymentTraits:
        """Goes back to the start, and returns what was known of the server."""
        attempt, traits = self._attempt, recalled(self._attempt)
        self._exchanges = iter(attempt.exchanges)
        return traits if attempt.profile else replace(traits, needs=self.server.adapter.needs)

    def api_for(self, request: Request) -> str:
        """A relayed reply is relayed again, unless it has to become a stream or cease to be one."""
        return self._attempt.api if self._attempt.stream == (request.body.get("stream") is True) else ""

    def batches(self, request: EmbeddingRequest) -> list[EmbeddingRequest]:
        """As they were cut then. After a failure, the last ones were never sent."""
        inputs = request.inputs
        ends = accumulate((exchange.inputs or len(inputs) for exchange in self._attempt.exchanges), initial=0)
        return [request.changed(input=inputs[start:end]) for start, end in pairwise(ends) if start < len(inputs)]

    def encode(self, request: Request, repairs: Repairs) -> BackendRequest:
        """Nobody receives it, but making it is where some repairs fire."""
        if self._attempt.only_counts and not isinstance(request, RelayedRequest):
            raise not_found(f"The nearest is {self._name}, which only counts its tokens.")
        return self.server.adapter.encode(self.server.as_asked(request), repairs)

    def answer(self) -> BackendResponse:
        if (exchange := next(self._exchanges, None)) is None:
            raise unusable(self._name, "is cut off: it lacks one of the exchanges")
        if exchange.status is None:
            raise self._interruption()
        return BackendResponse(exchange.status, CIMultiDict(exchange.headers), self._reader(exchange), lambda: None)

    def _reader(self, exchange: Exchange) -> Callable[[], Awaitable[bytes]]:
        pieces = filter(None, (chunk.data for chunk in exchange.chunks))

        async def read() -> bytes:
            await asyncio.sleep(0)  # Or a long reply would keep the event loop to itself.
            if not (piece := next(pieces, b"")) and exchange.end != "complete":
                raise self._interruption()
            return piece

        return read

    def _interruption(self) -> Exception:
        if failure := self._attempt.error:
            cause, retryable = "failed when it was recorded", failure.retryable
            return GatewayError(failure.status, failure.message, code=failure.code, cause=cause, retryable=retryable)
        if self._attempt.outcome == "succeeded":
            return aiohttp.ClientPayloadError()  # weir had all that it needed by then, and will have again.
        return unusable(self._name, "is cut off: the request was given up before the reply was complete")
