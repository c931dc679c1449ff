"""Content blocks as a chat's messages."""

from gateway.fronts.shared.draft import Draft, Part
from gateway.fronts.shared.node import Node
from normalizers.codec import Json, show
from normalizers.repairs import Repair

_ATTRIBUTION = "x-anthropic-billing-header:"
"""Begins Claude Code's note to Anthropic. It can change with each request, which would defeat a prefix cache."""


def note_hint(block: Node, holder: Json) -> None:
    if hint := block["cache_control"]:
        holder["cache_control"] = hint.object()


def read_system(system: Node, draft: Draft) -> None:
    blocks = _blocks(system)
    if blocks and blocks[0]["text"].text().startswith(_ATTRIBUTION) and "\n" not in blocks[0]["text"].text().strip():
        draft.lose(Repair.FIELD_DROPPED)
        del blocks[0]
    if any(texts := [block["text"].text() for block in blocks]):
        draft.say(system, "system", [*texts])
        _note_hints(blocks, draft)


def read_message(message: Node, draft: Draft) -> None:
    role = message.required()["role"].one_of("user", "assistant", "system")
    blocks = _blocks(message["content"].required())
    if role == "assistant":
        _read_turn(message, blocks, draft)
    else:
        parts: list[Part] = []
        results = 0
        for block in blocks:
            if block["type"].text() == "tool_result":
                _read_result(block, draft)
                results += 1
            else:
                parts += _parts(block, draft)
        if message["output_config"] or message["clear_at"]:
            draft.lose(Repair.FIELD_DROPPED)
        if parts or (not results and (blocks or role == "user")):
            draft.say(message, role, parts)
    _note_hints(blocks, draft)


def _blocks(content: Node) -> list[Node]:
    return content.parts("text", type="text")


def _note_hints(blocks: list[Node], draft: Draft) -> None:
    """A hint moves to the end of its message."""
    for block in blocks:
        note_hint(block, draft.latest)


def _read_turn(message: Node, blocks: list[Node], draft: Draft) -> None:
    turn, texts = draft.turn(message), []
    for block in blocks:
        match kind := block["type"].text():
            case "text":
                texts.append(block["text"].text())
            case "thinking":
                turn.think(block["thinking"].text(), block["signature"].text(""))
            case "redacted_thinking":
                draft.lose(Repair.HISTORY_REASONING)
            case "tool_use":
                turn.call(block["id"].text(), block["name"].text(), show(block["input"].object()))
            case _ if kind.endswith(("_tool_use", "_tool_result")):
                draft.drop_builtin(block, kind)
            case _:
                draft.refuse(block, kind)
    turn.texts.append("".join(texts))


def _read_result(block: Node, draft: Draft) -> None:
    parts = [part for inner in _blocks(block["content"]) for part in _parts(inner, draft)]
    if block["is_error"].flag(False):
        parts.insert(0, "The call failed.")
    draft.result(block, block["tool_use_id"].text(), parts)


def _parts(block: Node, draft: Draft) -> list[Part]:
    match kind := block["type"].text():
        case "text":
            return [block["text"].text()]
        case "image" | "document":
            return _media(block, kind, draft)
        case "search_result":
            return [block["title"].text(), block["source"].text(), *(text["text"].text() for text in block["content"])]
        case "tool_reference":
            return [f"The tool {block['tool_name'].text()} is available."]
        case "tool_addition" if block["tool"]["type"].value == "tool_reference":
            return [f"The tool {block['tool']['name'].text()} is available."]
    draft.refuse(block, kind)
    return []


def _media(block: Node, kind: str, draft: Draft) -> list[Part]:
    source = block["source"].required()
    about: list[Part] = [text for name in ("title", "context") if (text := block[name].text(""))]
    if block["citations"]["enabled"].value:
        draft.lose(Repair.FIELD_DROPPED)
    match form := source["type"].text():
        case "base64":
            url = f"data:{source['media_type'].text()};base64,{source['data'].text()}"
        case "url":
            url = source["url"].text()
        case "text":
            return [*about, source["data"].text()]
        case "content":
            return about + [part for inner in _blocks(source["content"].required()) for part in _parts(inner, draft)]
        case _:
            draft.refuse(source, form)
            return []
    if kind == "image":
        return [{"type": "image_url", "image_url": {"url": url}}]
    return [*about, {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}]
