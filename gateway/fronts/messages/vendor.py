"""A request for Anthropic itself. It stays as it is, but for what a turn on another backend has left in it."""

import hashlib
import re
from collections.abc import Mapping

from adapters.lookup import list_at, text_at
from gateway.fronts.messages.threads import lost
from gateway.fronts.shared.builder import SEAL_MARK
from normalizers.codec import Json
from normalizers.repairs import Repair, Repairs

_HEADERS = ("anthropic-version", "anthropic-beta")
_CALL_ID = re.compile("[a-zA-Z0-9_-]+")
_ID_FIELDS = {"tool_use": "id", "tool_result": "tool_use_id"}


def passed_headers(headers: Mapping[str, str]) -> dict[str, str]:
    given = {name: [value for key, value in headers.items() if key.lower() == name] for name in _HEADERS}
    return {name: ",".join(values) for name, values in given.items() if values and all(map(str.isascii, values))}


def for_vendor(body: Json, holder: str | None, backend: str, repairs: Repairs) -> Json:
    if holder not in (None, backend):
        raise lost()
    messages = []
    for message in body["messages"]:
        blocks = message["content"]
        if isinstance(blocks, list):
            kept = [_with_fit_id(block, repairs) for block in blocks if not _is_foreign(block, repairs)]
            if message["role"] == "assistant" and (len(blocks) > 1 or message is not body["messages"][-1]):
                kept = [block for block in kept if not _is_blank(block, repairs)]
            if blocks and not kept:
                continue
            message = message | {"content": kept}
        messages.append(message)
    # A budget demands that an open tool loop began with signed thinking.
    unsigned = text_at(body, "thinking", "type") == "enabled" and _loop_began_elsewhere(body["messages"])
    body = body | {"messages": messages}
    return _without_thinking(body) if unsigned and repairs.fire(Repair.FIELD_DROPPED) else body


def _loop_began_elsewhere(messages: list[Json]) -> bool:
    """A tool loop is all that has been said since the user last spoke without a tool's result."""
    first: list[Json] = []
    for message in reversed(messages):
        blocks = list_at(message, "content")
        if message["role"] == "assistant":
            first = blocks
        elif message["role"] == "user" and all(block["type"] != "tool_result" for block in blocks):
            break
    return any(map(_is_ours, first)) and any(block["type"] == "tool_use" for block in first)


def _without_thinking(body: Json) -> Json:
    """Anthropic refuses to clear thinking that is off, and Claude Code always asks for that."""
    body = {name: value for name, value in body.items() if name != "thinking"}
    if edits := list_at(body, "context_management", "edits"):
        others = [edit for edit in edits if not text_at(edit, "type").startswith("clear_thinking")]
        body["context_management"] = body["context_management"] | {"edits": others}
    return body


def _is_ours(block: Json) -> bool:
    return block["type"] == "thinking" and text_at(block, "signature").startswith(SEAL_MARK)


def _is_foreign(block: Json, repairs: Repairs) -> bool:
    return _is_ours(block) and repairs.fire(Repair.HISTORY_REASONING)


def _is_blank(block: Json, repairs: Repairs) -> bool:
    """Open models write a line break before a call."""
    return block["type"] == "text" and not block["text"].strip() and repairs.fire(Repair.HISTORY_CONTENT)


def _with_fit_id(block: Json, repairs: Repairs) -> Json:
    name = _ID_FIELDS.get(block["type"], "")
    if (given := text_at(block, name)) and not _CALL_ID.fullmatch(given) and repairs.fire(Repair.HISTORY_CALL_IDS):
        return block | {name: "call_" + hashlib.sha256(given.encode(errors="replace")).hexdigest()[:24]}
    return block
