"""A captured request's bodies as they were sent, without secrets. They can be large, so this runs in a thread."""

import re
from urllib.parse import quote, unquote

from gateway.history.captures import REPLY_BYTES, KeptCapture, KeptExchange
from gateway.history.excerpts import Excerpt, first_bytes
from gateway.recording.secrets import Secrets
from normalizers.codec import Json

_CREDENTIAL = re.compile(r"(key|token|secret|password|auth|authorization|sig|signature)$", re.IGNORECASE)
_URL_PUNCTUATION = "/?&=%+:@,;"


def bodies(capture: KeptCapture) -> Json:
    return {
        "method": capture.method,
        "target": _target(capture.target, capture),
        "content_type": Secrets(capture.secrets).out_of(capture.content_type),
        "body": _request(capture.body, capture),
        "written": _reply(capture.written, capture, capture.error),
        "exchanges": [_exchange(exchange, capture) for exchange in capture.exchanges],
    }


def _exchange(exchange: KeptExchange, capture: KeptCapture) -> Json:
    return {
        "attempt": exchange.attempt,
        "path": _target(exchange.path, capture),
        "status": exchange.status,
        "sent": _request(exchange.sent, capture),
        "received": _reply(exchange.received, capture, capture.attempt_errors[exchange.attempt]),
    }


def _target(target: str, capture: KeptCapture) -> str:
    """A path and its query. A parameter that is named like a credential is left out, whether weir knows it or not."""
    path, _, query = target.partition("?")
    parameters = [each for each in query.split("&") if each and not _is_credential(each)]
    if parameters:
        path += "?" + "&".join(parameters)
    return quote(Secrets(capture.secrets).out_of(path), safe=_URL_PUNCTUATION, errors="replace")


def _is_credential(parameter: str) -> bool:
    name, _, _ = parameter.partition("=")
    return bool(_CREDENTIAL.search(unquote(name)))


def _request(excerpt: Excerpt, capture: KeptCapture) -> Json:
    text = excerpt.data.decode(errors="backslashreplace")
    return {
        "text": Secrets(capture.secrets).out_of(text),
        "whole": excerpt.whole,
        "is_utf8": text.encode() == excerpt.data,
    }


def _reply(excerpt: Excerpt, capture: KeptCapture, error: str | None) -> Json:
    shown = first_bytes([excerpt.data], REPLY_BYTES)
    (data,) = Secrets(capture.secrets, short_too=error is not None).out_of_reply([shown.data])
    return {"text": data.decode(errors="backslashreplace"), "whole": excerpt.whole and shown.whole}
