"""A model as Ollama's API describes one. Where the backend is not Ollama, most of that is unknown, and blank."""

import hashlib
from datetime import UTC, datetime

from adapters.listing import context_length
from adapters.lookup import count_at
from gateway.backends.catalog import Entry
from normalizers.codec import Json

_DETAILS: Json = {
    **dict.fromkeys(("parent_model", "format", "family", "parameter_size", "quantization_level"), ""),
    "families": [],
}
_ARCHITECTURE = "unknown"
_NEVER = "2200-01-01T00:00:00Z"


def tag(entry: Entry, started: int) -> Json:
    """One entry of `/api/tags`."""
    blank = {
        "modified_at": f"{datetime.fromtimestamp(started, UTC):%Y-%m-%dT%H:%M:%SZ}",
        "size": count_at(entry.card, "meta", "size"),
        "digest": hashlib.sha256(entry.name.encode(errors="replace")).hexdigest(),  # `ollama list` shows it as the id.
        "details": _DETAILS,
    }
    known = {name: entry.card[name] for name in blank if name in entry.card}
    return {"name": entry.name, "model": entry.name} | blank | known


def running(entry: Entry, started: int) -> Json:
    """One entry of `/api/ps`. To weir's clients, a model is always there."""
    return tag(entry, started) | {"expires_at": _NEVER, "context_length": context_length(entry.card)}


def shown(entry: Entry, started: int) -> Json:
    """The answer to `/api/show`. weir gives every model tools."""
    facts: Json = {"general.architecture": _ARCHITECTURE, "general.basename": entry.name}
    if length := context_length(entry.card):
        facts[f"{_ARCHITECTURE}.context_length"] = length
    return {
        **dict.fromkeys(("modelfile", "parameters", "template"), ""),
        "details": _DETAILS,
        "model_info": facts,
        "capabilities": ["completion", "tools"],
        "modified_at": tag(entry, started)["modified_at"],
    }
