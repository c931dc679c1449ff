"""Log probabilities, in the shape that each endpoint promises. Servers mix the two shapes up."""

from typing import Any

from normalizers.codec import Json

_FLOOR = -9999.0
"""OpenAI's stand-in for minus infinity, which JSON cannot hold."""


def _finite(logprob: float | None) -> float:
    return logprob if logprob is not None and logprob > _FLOOR else _FLOOR


def _token(entry: Json) -> Json:
    return {"bytes": None} | entry | {"logprob": _finite(entry.get("logprob"))}


def _entries(logprobs: Json, alternatives: int) -> list[Json]:
    if "tokens" in logprobs:
        tops = logprobs.get("top_logprobs") or [None] * len(logprobs["tokens"])
        entries = [
            {
                "token": token,
                "logprob": logprob,
                "top_logprobs": [{"token": t, "logprob": p} for t, p in (top or {}).items()],
            }
            for token, logprob, top in zip(logprobs["tokens"], logprobs["token_logprobs"], tops, strict=False)
        ]
    else:
        entries = logprobs.get("content") or []
    return [
        _token(entry) | {"top_logprobs": list(map(_token, (entry.get("top_logprobs") or [])[:alternatives]))}
        for entry in entries
    ]


def chat_logprobs(logprobs: Json, request: Json) -> Json | None:
    content, refusal = _entries(logprobs, request.get("top_logprobs") or 0), logprobs.get("refusal")
    return {"content": content or None, "refusal": refusal or None} if content or refusal else None


def completion_logprobs(logprobs: Json, request: Json) -> Json | None:
    if "tokens" not in logprobs:
        entries = _entries(logprobs, int(request.get("logprobs") or 0))
        logprobs = {
            "tokens": [entry["token"] for entry in entries],
            "token_logprobs": [entry["logprob"] for entry in entries],
            "top_logprobs": [{top["token"]: top["logprob"] for top in entry["top_logprobs"]} for entry in entries],
        }
    fields = {name: _bounded(value) for name, value in logprobs.items() if value is not None}
    return fields if fields.get("tokens") else None


def _bounded(value: Any) -> Any:
    """An echoed prompt's first token has null for its probability, and keeps it."""
    if isinstance(value, list):
        return list(map(_bounded, value))
    if isinstance(value, dict):
        return {key: _bounded(item) for key, item in value.items()}
    return _finite(value) if isinstance(value, float) else value
