"""Reads a backend's error, in any envelope, and decides whose fault it is. The words count for more than the status."""

import html
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from adapters.lookup import as_text, count_at, list_at, text_at
from normalizers.codec import as_object, loads, show
from normalizers.errors import GatewayError
from normalizers.needs import AnyNeed, Need

_MAX_MESSAGE = 2000
_OVERFLOW = re.compile(
    r"context.length.exceeded|maximum context length|context length is only|exceeds? the (available |model's )?context"
    r"|exceed_context_size|context size has been exceeded|prompt is too long|input is too (long|large)"
    r"|(than|exceeds?( the)?) max_model_len|exceeds the maximum allowed length|must have less than \d+ tokens"
    r"|context length of only|input token count is \d+ but|maximum allowed input length"
    r"|longer than the (model's )?(maximum|context)|reduce the length of the|too large for model with|context window"
    r"|input token count.{0,30}exceeds|input tokens exceeded|too many input tokens|exceed context limit"
    r"|maximum prompt length|`max_new_tokens` must be <=|Range of input length|exceeded model token limit"
    r"|Prompt exceeds max length|is too large to process|larger than the max context size",
    re.IGNORECASE,
)
# From here on, a message quotes the request or the reply, and its words say nothing of the failure.
_ECHO = re.compile(r"""['"]input['"]:|input_value=|(?<=input at pos )|(?<=\. )(?:Received|Got)\b""")
# Some hosts blame the request, with a 400, for what is wrong with the account.
_BAD_ACCOUNT = re.compile(
    r"API key (not valid|expired)|(Incorrect|Invalid) API key|credit balance is too low|specified API usage limits"
    r"|User location is not supported|Billing hard limit|not available in your country"
    r"|organization_on_hold|cmek_(key_disabled|key_network_blocked|not_approved)|key_creator_not_member",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"(?<!\w)'.*'(?!\w)|`.*`")
# A 429 that no wait will end.
_SPENT = re.compile(r"insufficient_quota|credit_balance_exhausted|billing_not_active|spend_limit_(exceeded|reached)")
# A 403 may be about one prompt or one model, and not about the key.
_FORBIDDEN_PROMPT = re.compile(r"flagged_input|input was flagged|requires moderation|organization_media_urls_disabled")
_FORBIDDEN_MODEL = re.compile(r"model_not_found|(not|n't) have access to (the )?model")
# The model wrote something that the server could not use. Another try may go better.
_BAD_OUTPUT = re.compile(r"tool_use_failed|validation errors? for list\[|Invalid JSON: EOF", re.IGNORECASE)
_BAD_REQUEST = re.compile(
    r"Jinja Exception|Failed to parse tool|image input is not supported|invalid JSON schema|schema conversion failed"
    r"|Failed to load image|failed to process inputs|does not support (embeddings|images)|Pooling type"
    r"|json\.exception\.(parse|type)_error",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class BackendError:
    """What a backend said, unwrapped."""

    status: int
    message: str
    code: str = ""
    kind: str = ""
    param: str = ""
    wait: float | None = None
    """How long it asks weir to stay away, if the body says."""


def read_error(status: int, body: Any) -> BackendError:
    """`status` is 200 for an error inside a reply. `body` is bytes, or JSON."""
    if isinstance(body, bytes):
        try:
            body = loads(body)
        except ValueError:
            return BackendError(status, _visible_text(body.decode(errors="replace")))
    code = kind = param = ""
    for _ in range(6):
        if isinstance(body, list) and body:
            body = body[0]
        if isinstance(body, str):
            body = as_object(body) or body
        if not isinstance(body, dict):
            break
        if status == 200:
            named = [count_at(body, key) for key in ("code", "status_code", "status")]
            status = next((number for number in named if 400 <= number < 600), 200)
        code, kind = text_at(body, "code") or code, text_at(body, "type") or kind
        code = text_at(body, "details", "error_code") or code
        if list_at(body, "metadata", "reasons") and text_at(body, "metadata", "flagged_input"):
            code = "flagged_input"
        param = text_at(body, "param") or param
        body = _inner(body)
    return BackendError(status, as_text(body), code, kind, param)


def _inner(envelope: dict[str, Any]) -> Any:
    if details := [item for item in list_at(envelope, "detail") if text_at(item, "msg")]:
        return "; ".join(f"{'.'.join(map(str, list_at(item, 'loc')))}: {item['msg']}" for item in details)
    if upstream := text_at(envelope, "metadata", "raw"):
        return f"{text_at(envelope, 'message')}: {upstream}"
    if isinstance(envelope.get("error"), str) and text_at(envelope, "message"):
        return f"{envelope['error']}: {envelope['message']}"
    inner = (
        envelope[key]
        for key in ("error", "message", "Message", "detail", "msg")
        if envelope.get(key) not in (None, "", True)
    )
    return next(inner, f"({show(envelope)})")


def _visible_text(page: str) -> str:
    if not page.lstrip().startswith("<"):
        return page.strip()
    page = re.sub(r"(?is)<(script|style)\b.*?(</\1>|\Z)|<[^<>]*>", " ", page)
    return " ".join(html.unescape(page).split())


def _retry_after(headers: Mapping[str, str]) -> float | None:
    exact = headers.get("retry-after-ms", "").strip()
    if re.fullmatch(r"[1-9]\d{0,8}(\.\d+)?", exact, re.ASCII):
        return float(exact) / 1000
    value = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", value, re.ASCII):
        return float(value)
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(value).timestamp() - time.time(), 0)
    return None


def own_words(said: BackendError) -> str:
    """What the backend says of the failure, without what it quotes."""
    # A template's complaint comes last, after an excerpt of the template that may hold all its other complaints.
    _, template, verdict = _ECHO.split(said.message, maxsplit=1)[0].rpartition("Jinja Exception")
    return f"{said.code} {said.kind} {template}{verdict[:_MAX_MESSAGE]}"


def _blames_account(said: BackendError, words: str) -> bool:
    """A client must not take a backend out of service by having its own text quoted back."""
    return not said.param and bool(_BAD_ACCOUNT.search(_QUOTED.sub("", words)))


def classify(said: BackendError, headers: Mapping[str, str], cure: AnyNeed | None = None) -> GatewayError:
    status, message = said.status, said.message[:_MAX_MESSAGE]
    words = own_words(said)
    cause = f"answered {status}" if status != 200 else "reported an error"
    error = GatewayError(
        502,
        f"The backend {cause}: {message}" if message else f"The backend {cause}.",
        code="backend_error",
        cause=cause,
        retry_after=said.wait or _retry_after(headers),
        cure=cure,
    )

    def blame_request(status: int, code: str | None) -> None:
        error.status, error.code, error.param = status, code, said.param or None
        error.message = message or error.message

    if status == 403 and _FORBIDDEN_PROMPT.search(words):
        blame_request(400, said.code or None)
    elif status == 403 and _FORBIDDEN_MODEL.search(words):
        error.code = "backend_not_found"
    elif status in (401, 402, 403) or (status == 400 and _blames_account(said, words)):
        error.code, error.target_only = "backend_unauthorized", status == 403
    elif status == 429:
        is_spent = _SPENT.search(f"{said.code} {said.kind}")
        blame_request(429, "insufficient_quota" if is_spent else "rate_limit_exceeded")
        error.retryable = not is_spent
    elif status not in (502, 503, 504) and _OVERFLOW.search(words) and "out of memory" not in words:
        blame_request(400, "context_length_exceeded")
    elif _BAD_OUTPUT.search(words):
        error.retryable = True
    elif status in (404, 405) or 300 <= status < 400:
        error.code = "backend_not_found"
    elif 400 <= status < 500 and status not in (407, 408, 409, 424, 499):
        blame_request(status if status in (413, 422) else 400, said.code or None)
    elif (
        _BAD_REQUEST.search(words)
        or error.cure not in (None, Need.TOOLS_IN_PROMPT)
        or (status == 200 and said.kind == "invalid_request_error")
    ):
        blame_request(400, said.code or None)
    else:
        error.status = {503: 503, 529: 503, 504: 504, 408: 504}.get(status, 502)
        error.retryable = status != 501
    error.retryable &= headers.get("x-should-retry") != "false"
    return error
