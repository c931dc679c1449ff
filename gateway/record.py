"""What happened to one request. Headers, the log line, metrics and spans are all made from it.

Only `capture`, the attempts' exchanges and the errors' messages can hold a prompt or a reply.
"""

import time
from dataclasses import dataclass, field
from functools import lru_cache, partial
from operator import attrgetter
from typing import Literal, NamedTuple
from urllib.parse import quote

from adapters.settings import SECRET_LENGTH
from gateway.backends.deployment import Deployment
from gateway.backends.stalls import OpenRequest, Wait
from gateway.capture import BackendCapture, Capture
from gateway.config.schema import Price
from normalizers.errors import GatewayError
from normalizers.events import Usage
from normalizers.repairs import Repairs
from normalizers.request.kinds import Request
from normalizers.request.plan import DeploymentTraits

CLIENT_GONE = 499
_was_sent = attrgetter("sent")
_as_header = lru_cache(maxsize=256)(partial(quote, errors="replace"))


@dataclass(slots=True, eq=False)
class AttemptRecord:
    """One attempt, on one deployment."""

    deployment: Deployment
    repairs: Repairs
    began: float
    open: OpenRequest
    ended: float = 0
    traits: DeploymentTraits | None = None
    sent: bool = False
    """It got as far as calling the backend."""
    succeeded: bool = False
    error: GatewayError | None = None
    exchanges: list[BackendCapture] = field(default_factory=list)
    resumed_after: int | None = None
    """It went on with a reply that was cut after so many tokens."""

    @property
    def error_kind(self) -> str:
        if self.error:
            return self.error.kind
        return "" if self.succeeded else "cancelled"


class PassedOver(NamedTuple):
    """A target that was out of turn when a request chose."""

    backend: str
    replica: str
    """Its address, if it was discovered."""
    model: str
    reason: str
    """It completes "The backend ..."."""


class Trace:
    """A request's place in a trace. This one only passes the client's headers on."""

    def __init__(self, trace_id: str | None, headers: dict[str, str]) -> None:
        self.id, self._headers = trace_id, headers

    def describe(self, request: Request) -> None:
        pass

    def headers(self, attempt: AttemptRecord) -> dict[str, str]:
        """For the backend."""
        return self._headers

    def end(self, record: "Record") -> None:
        pass


UNTRACED = Trace(None, {})


@dataclass(slots=True)
class Record:
    """One request, from its arrival to its report."""

    id: str
    repairs: Repairs
    """Of the latest attempt."""
    path: str = ""
    """The client's text."""
    route: str = ""
    """The endpoint's path."""
    number: int = 0
    """The journal's. Clients choose ids, so only this is unique."""
    began: float = field(default_factory=time.monotonic)
    ended: float = 0
    trace: Trace = UNTRACED
    key: str | None = None
    """The name of the caller's."""
    user: str | None = None
    """The client's word for the person that it acts for."""
    model: str | None = None
    """The client's text."""
    model_label: str = ""
    """The name in the config that it matched. That is a wildcard unless the backend lists the model."""
    operation: str = ""
    stream: bool | None = None
    attempts: list[AttemptRecord] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list)
    first_content: float | None = None
    finish_reasons: list[str] = field(default_factory=list)
    usage: Usage | None = None
    cache: str | None = None
    limited: bool = False
    """The key's own limit refused it."""
    extra_headers: dict[str, str] = field(default_factory=dict)
    status: int = 200
    error: GatewayError | None = None
    capture: Capture | None = None

    @property
    def backend(self) -> str | None:
        return self.attempts[-1].deployment.backend.name if self.attempts else None

    @property
    def waits_for(self) -> Wait | Literal["retry"] | None:
        """Of an open request. None before its first attempt and after its last."""
        if not self.attempts or self.attempts[-1].succeeded or self.ended:
            return None
        return "retry" if self.attempts[-1].ended else self.attempts[-1].open.waits_for

    @property
    def price(self) -> Price | None:
        return self.attempts[-1].deployment.target.price if self.attempts else None

    @property
    def cost(self) -> float | None:
        price = self.price
        return round(price.of(self.usage) / 1e6, 9) if self.usage and price else None

    @property
    def attempts_sent(self) -> int:
        return sum(map(_was_sent, self.attempts))

    @property
    def error_kind(self) -> str:
        if self.error:
            return self.error.kind
        return "client_gone" if self.status == CLIENT_GONE else ""

    def secrets(self) -> set[str]:
        """All that a capture may hold. Ask now: later, a cloud's token has been renewed and forgotten."""
        secrets = {self.capture.key} if self.capture else set()
        for attempt in self.attempts:
            secrets.update(attempt.deployment.adapter.client.secrets)
            for exchange in attempt.exchanges:
                secrets.update(cookie for cookie in exchange.cookies if len(cookie) >= SECRET_LENGTH)
        return secrets

    def let_go(self) -> None:
        """An error and the frames that it passed hold each other, and the request's body, until the collector comes."""
        error: BaseException | None
        for error in (self.error, *[attempt.error for attempt in self.attempts]):
            while error:
                error.__traceback__, error.__context__, error = None, None, error.__context__

    def headers(self) -> dict[str, str]:
        headers = {"x-request-id": self.id, **self.extra_headers}
        if backend := self.backend:
            headers["x-weir-backend"] = _as_header(backend)
            headers["x-weir-attempts"] = str(self.attempts_sent)
        if self.cache:
            headers["x-weir-cache"] = self.cache
        if made := self.repairs.made:
            headers["x-weir-repairs"] = ", ".join(made)
        if observed := self.repairs.observed:
            headers["x-weir-observed"] = ", ".join(observed)
        return headers
