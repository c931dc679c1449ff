"""A request for Anthropic itself. It stays as it is, but for what a turn on another backend has left in it."""

import hashlib
import re
from collections.abc import Mapping

from adapters.lookup import text_at
from gateway.fronts.messages.threads import lost
from gateway.fronts.shared.draft import SEAL_MARK
from normalizers.codec import Json
from normalizers.repairs import Repair, Repairs

_HEADERS = ("anthropic-version", "anthropic-beta")
_CALL_ID = re.compile("[a-zA-Z0-9_-]+")
_ID_FIELDS = {"tool_use": "id", "tool_result": "tool_use_id"}


def passed_headers(headers: Mapping[str, str]) -> dict[str, str]:
    given = {name: [value for key, value in headers.items() if key.lower() == name] for name in _HEADERS}
    return {name: ",".join(values) for name, values in given.items() if values and all(map(str.isascii, values))}


def for_vendor(body: Json, holder: str | None, account: str, repairs: Repairs) -> Json:
    if holder not in (None, account):
        raise lost()
    messages, unsigned = [], False
    for message in body["messages"]:
        blocks = message["content"]
        if isinstance(blocks, list):
            kept = [_with_fit_id(block, repairs) for block in blocks if not _is_foreign(block, repairs)]
            if message["role"] == "assistant":
                unsigned = len(kept) < len(blocks) and any(block["type"] == "tool_use" for block in kept)
                kept = [block for block in kept if not (len(blocks) > 1 and _is_blank(block, repairs))]
            if blocks and not kept:
                continue
            message = message | {"content": kept}
        messages.append(message)
    body = body | {"messages": messages}
    # A budget demands that the open tool loop's turn is signed.
    if unsigned and text_at(body, "thinking", "type") == "enabled" and repairs.fire(Repair.FIELD_DROPPED):
        del body["thinking"]
    return body


def _is_foreign(block: Json, repairs: Repairs) -> bool:
    ours = block["type"] == "thinking" and text_at(block, "signature").startswith(SEAL_MARK)
    return ours and repairs.fire(Repair.HISTORY_REASONING)


def _is_blank(block: Json, repairs: Repairs) -> bool:
    """Open models write a line break before a call."""
    return block["type"] == "text" and not block["text"].strip() and repairs.fire(Repair.HISTORY_CONTENT)


def _with_fit_id(block: Json, repairs: Repairs) -> Json:
    name = _ID_FIELDS.get(block["type"], "")
    if (given := text_at(block, name)) and not _CALL_ID.fullmatch(given) and repairs.fire(Repair.HISTORY_CALL_IDS):
        return block | {name: "call_" + hashlib.sha256(given.encode(errors="replace")).hexdigest()[:24]}
    return block
