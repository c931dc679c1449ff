"""What happened to one request. It becomes the reply's headers and the log line, so it holds no prompt and no key."""

import re
import time
from dataclasses import dataclass, field
from urllib.parse import quote

from gateway.config.schema import Price
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.events import Usage
from normalizers.repairs import Repairs


def _label(text: str | None) -> str | None:
    """A backend can put anything in an error's fields. Only what looks like a name is logged."""
    return text if text and re.fullmatch(r"[\w.\[\]-]{1,80}", text, re.ASCII) else None


@dataclass(slots=True)
class Record:
    id: str
    repairs: Repairs
    """Of the latest attempt."""
    began: float = field(default_factory=time.monotonic)
    key: str | None = None
    """The name of the caller's."""
    model: str | None = None
    stream: bool | None = None
    backend: str | None = None
    profile: str | None = None
    attempts: int = 0
    failures: list[str] = field(default_factory=list)
    first_content: float | None = None
    finish_reasons: list[str] = field(default_factory=list)
    usage: Usage | None = None
    price: Price | None = None
    cache: str | None = None
    extra_headers: dict[str, str] = field(default_factory=dict)
    status: int = 200
    error: GatewayError | None = None

    def headers(self) -> dict[str, str]:
        headers = {"x-request-id": self.id, **self.extra_headers}
        if self.backend:
            headers["x-weir-backend"] = quote(self.backend, errors="replace")
            headers["x-weir-attempts"] = str(self.attempts)
        if self.cache:
            headers["x-weir-cache"] = self.cache
        if made := self.repairs.made:
            headers["x-weir-repairs"] = ", ".join(made)
        if observed := self.repairs.observed:
            headers["x-weir-observed"] = ", ".join(observed)
        return headers

    def fields(self) -> Json:
        fields = {
            "request_id": self.id,
            "status": self.status,
            "ms": round((time.monotonic() - self.began) * 1000, 1),
            "key": self.key,
            "model": self.model and self.model[:200],
            "stream": self.stream,
            "backend": self.backend,
            "profile": self.profile,
            "attempts": self.attempts or None,
            "first_content_ms": self.first_content and round((self.first_content - self.began) * 1000, 1),
            "finish_reason": ",".join(dict.fromkeys(self.finish_reasons))[:100] or None,
            "prompt_tokens": self.usage and self.usage.prompt,
            "completion_tokens": self.usage and self.usage.completion,
            "cost": self.usage and self.price and round(self.price.of(self.usage) / 1e6, 9),
            "cache": self.cache,
            "repairs": self.repairs.made,
            "observed": self.repairs.observed or None,
            "failures": self.failures or None,
            "error": self.error and (_label(self.error.code) or "refused"),
            "param": self.error and _label(self.error.param),
        }
        return {name: value for name, value in fields.items() if value is not None}
