"""Log probabilities, in the shape that each endpoint promises. Servers mix the two shapes up.

Parsed, they take eight times the memory of their JSON. So in a large reply each token's entry stays `Raw` JSON, and is
parsed only for the moment in which it is put right.
"""

from typing import Any

from msgspec import Raw

from normalizers.codec import Json, Spare, dumps, loads, loads_sparing, parsed, raw_items

_FLOOR = -9999.0
"""OpenAI's stand-in for minus infinity, which JSON cannot hold."""
_LARGE = 1 << 18
_LISTS = ("content", "top_logprobs")
_BULK: Spare = {
    "choices": {"logprobs": dict.fromkeys(_LISTS, raw_items), "prompt_logprobs": raw_items},
    "prompt_logprobs": raw_items,
}


def loads_reply(frame: bytes) -> Any:
    """A chunk or a whole reply in OpenAI's form."""
    if len(frame) < _LARGE:
        return loads(frame)
    for spelling in (b'"logprob":-Infinity', b'"logprob": -Infinity'):  # Or all of it would have to be parsed.
        frame = frame.replace(spelling, b'"logprob":%r' % _FLOOR)
    return loads_sparing(frame, _BULK)


def pack_entries(logprobs: Json) -> None:
    """Turns the entries back into JSON, in place."""
    for name in _LISTS:
        if entries := logprobs.get(name):
            logprobs[name] = [Raw(dumps(entry)) for entry in entries]


def _finite(logprob: float | None) -> float:
    return logprob if logprob is not None and logprob > _FLOOR else _FLOOR


def _token(entry: Json) -> Json:
    return {"bytes": None, **entry, "logprob": _finite(entry.get("logprob"))}


def _entry(entry: Json | Raw, alternatives: int | None) -> Json | Raw:
    if isinstance(entry, Raw):
        return Raw(dumps(_entry(parsed(entry), alternatives)))
    tops = (entry.get("top_logprobs") or [])[:alternatives]
    return _token(entry) | {"top_logprobs": list(map(_token, tops))}


def _from_columns(token: str, logprob: float | None, top: Json | Raw | None) -> Json | Raw:
    if isinstance(top, Raw):
        return Raw(dumps(_from_columns(token, logprob, parsed(top))))
    tops = [{"token": other, "logprob": value} for other, value in (top or {}).items()]
    return {"token": token, "logprob": logprob, "top_logprobs": tops}


def _entries(logprobs: Json, alternatives: int | None) -> list[Json | Raw]:
    entries = logprobs.get("content") or []
    if "tokens" in logprobs:
        tops = logprobs.get("top_logprobs") or [None] * len(logprobs["tokens"])
        entries = map(_from_columns, logprobs["tokens"], logprobs["token_logprobs"], tops)
    return [_entry(entry, alternatives) for entry in entries]


def _alternatives(request: Json) -> int | None:
    """How many were asked for, since some servers send more. None is all that came."""
    asked = request.get("top_logprobs") or request.get("logprobs")
    count = asked if type(asked) is int else 0
    return None if count < 0 or request.get("logprob_token_ids") or request.get("n_probs") else count


def chat_logprobs(logprobs: Json, request: Json) -> Json | None:
    content, refusal = _entries(logprobs, _alternatives(request)), logprobs.get("refusal")
    if not (content or refusal):
        return None
    return {"content": content or None, "refusal": refusal or None}


def completion_logprobs(logprobs: Json, request: Json) -> Json | None:
    if "tokens" not in logprobs:
        logprobs = _as_columns(_entries(logprobs, _alternatives(request)))
    fields = {name: _bounded(value) for name, value in logprobs.items() if value is not None}
    return fields if fields.get("tokens") else None


def _as_columns(entries: list[Json | Raw]) -> Json:
    columns: Json = {"tokens": [], "token_logprobs": [], "top_logprobs": []}
    for given in entries:
        entry = parsed(given)
        tops = {top["token"]: top["logprob"] for top in entry["top_logprobs"]}
        columns["tokens"].append(entry["token"])
        columns["token_logprobs"].append(entry["logprob"])
        columns["top_logprobs"].append(Raw(dumps(tops)) if isinstance(given, Raw) else tops)
    return columns


def _bounded(value: Any) -> Any:
    """An echoed prompt's first token has null for its probability, and keeps it."""
    if isinstance(value, Raw):
        return Raw(dumps(_bounded(parsed(value))))
    if isinstance(value, list):
        return list(map(_bounded, value))
    if isinstance(value, dict):
        return {key: _bounded(item) for key, item in value.items()}
    return _finite(value) if isinstance(value, float) else value
