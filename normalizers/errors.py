"""The one error type: what failed, whose fault it is, and what might help."""

from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches
from typing import Any, NamedTuple

from normalizers.needs import AnyNeed

_KINDS = frozenset(
    {"backend_error", "backend_not_found", "backend_overloaded", "backend_timeout", "backend_unauthorized"}
    | {"backend_unreachable", "broken_reply", "tool_choice_ignored", "engine_unavailable", "store_unavailable"}
    | {"context_length_exceeded", "model_not_found", "unsupported_parameter", "unsupported_value", "unknown_url"}
    | {"invalid_api_key", "rate_limit_exceeded", "insufficient_quota", "request_too_large", "request_timeout"}
    | {"gateway_overloaded", "shutting_down", "internal_error", "recording_not_found", "recording_unusable"}
    | {"backend_stalled", "cancelled_by_admin"}
)


class Relayed(NamedTuple):
    """A failure as its vendor told it, for a client that speaks the same API."""

    status: int
    body: bytes
    streamed: bool = False


@dataclass(eq=False)
class GatewayError(Exception):
    """Any failure that a client may hear of, with what weir can do about it."""

    status: int
    """What the client is told. Below 500 the request is at fault, or, with 429, its timing."""
    message: str
    """For the client only: it may quote the prompt."""
    _: KW_ONLY
    code: str | None = None
    param: str | None = None
    cause: str = ""
    """For the log: weir's own words on a backend's failure."""
    retryable: bool = False
    retry_after: float | None = None
    cure: AnyNeed | None = None
    """A change to the request that the failure points at."""
    guessed: bool = False
    """The cure is only worth trying if the failure repeats."""
    target_only: bool = False
    """It may be true of this model alone, and so says nothing of the backend's others."""
    relayed: Relayed | None = None

    def __str__(self) -> str:
        return self.message

    @property
    def kind(self) -> str:
        """One of a few words, for counting. `code` can be any word of a backend's."""
        if self.code in _KINDS:
            return self.code
        if self.status >= 500:
            return "backend_error"
        return "rate_limit_exceeded" if self.status == 429 else "bad_request"

    @property
    def clients_fault(self) -> bool:
        return self.status < 500 and self.status != 429

    @property
    def beyond_backend(self) -> bool:
        """The request is sound, and another backend may be able to honour it."""
        return self.code in ("unsupported_parameter", "unsupported_value")


def invalid(param: str | None, message: str, code: str = "invalid_value") -> GatewayError:
    return GatewayError(400, message, code=code, param=param)


def broken(problem: str, *, retryable: bool = True) -> GatewayError:
    """A reply that cannot be trusted. `problem` must not quote it."""
    message = f"The backend's reply is broken: {problem}."
    return GatewayError(502, message, code="broken_reply", cause=problem, retryable=retryable)


def quoted(text: Any) -> str:
    """A user's word, fit to stand in a sentence."""
    text = str(text)
    return repr(text if len(text) <= 100 else text[:100] + "...")


def near_miss(word: str, options: list[str]) -> str:
    """A sentence to append to a complaint about `word`, or nothing."""
    options = [option for option in options[:200] if len(option) <= 200]  # Clients choose some of them.
    matches = get_close_matches(word[:100].lower(), [option.lower() for option in options], n=1)
    return "".join(f" Did you mean {quoted(option)}?" for option in options if [option.lower()] == matches)
