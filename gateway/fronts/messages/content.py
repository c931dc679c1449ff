"""Content blocks as a chat's messages."""

from gateway.fronts.shared.builder import ChatBuilder, Part
from gateway.fronts.shared.field import JsonField
from normalizers.codec import Json, show
from normalizers.repairs import Repair

_ATTRIBUTION = "x-anthropic-billing-header:"
"""Begins Claude Code's note to Anthropic. It can change with each request, which would defeat a prefix cache."""


def note_hint(block: JsonField, holder: Json) -> None:
    if hint := block["cache_control"]:
        holder["cache_control"] = hint.object()


def read_system(system: JsonField, builder: ChatBuilder) -> None:
    blocks = _blocks(system)
    if blocks and blocks[0]["text"].text().startswith(_ATTRIBUTION) and "\n" not in blocks[0]["text"].text().strip():
        builder.lose(Repair.FIELD_DROPPED)
        del blocks[0]
    texts: list[Part] = [block["text"].text() for block in blocks]
    if any(texts):
        builder.say(system, "system", texts)
        _note_hints(blocks, builder)


def read_message(message: JsonField, builder: ChatBuilder) -> None:
    role = message.required()["role"].one_of("user", "assistant", "system", "developer")
    blocks = _blocks(message["content"].required())
    if role == "assistant":
        _read_turn(message, blocks, builder)
    else:
        parts: list[Part] = []
        results = 0
        for block in blocks:
            if block["type"].text() == "tool_result":
                _read_result(block, builder)
                results += 1
            else:
                parts += _parts(block, builder)
        if message["output_config"] or message["clear_at"]:
            builder.lose(Repair.FIELD_DROPPED)
        if parts or (not results and (blocks or role == "user")):
            builder.say(message, role, parts)
    _note_hints(blocks, builder)


def _blocks(content: JsonField) -> list[JsonField]:
    return content.parts("text", type="text")


def _note_hints(blocks: list[JsonField], builder: ChatBuilder) -> None:
    """A hint moves to the end of its message."""
    for block in blocks:
        note_hint(block, builder.latest)


def _read_turn(message: JsonField, blocks: list[JsonField], builder: ChatBuilder) -> None:
    turn, texts = builder.turn(message), []
    for block in blocks:
        match kind := block["type"].text():
            case "text":
                texts.append(block["text"].text())
            case "thinking":
                turn.think(block["thinking"].text(), block["signature"].text(""))
            case "redacted_thinking":
                builder.lose(Repair.HISTORY_REASONING)
            case "tool_use":
                builder.loaded.add(block["name"].text())
                turn.call(block["id"].text(), block["name"].text(), show(block["input"].object()))
            case _ if kind.endswith(("_tool_use", "_tool_result")):
                builder.drop_builtin(block, kind)
            case _:
                builder.refuse(block, kind)
    turn.texts.append("".join(texts))


def _read_result(block: JsonField, builder: ChatBuilder) -> None:
    parts = [part for inner in _blocks(block["content"]) for part in _parts(inner, builder)]
    if block["is_error"].flag(False):
        parts.insert(0, "The call failed.")
    builder.result(block, block["tool_use_id"].text(), parts)


def _parts(block: JsonField, builder: ChatBuilder) -> list[Part]:
    match kind := block["type"].text():
        case "text":
            return [block["text"].text()]
        case "image" | "document":
            return _media(block, kind, builder)
        case "search_result":
            return [block["title"].text(), block["source"].text(), *(text["text"].text() for text in block["content"])]
        case "tool_reference":
            return [_load(block["tool_name"].text(), builder)]
        case "tool_addition" if block["tool"]["type"].value == "tool_reference":
            return [_load(block["tool"]["name"].text(), builder)]
        case "tool_removal" if block["tool"]["type"].value == "tool_reference":
            tool = block["tool"]["name"].text()
            builder.withdrawn.add(tool)
            return [f"The tool {tool} is no longer available."]
    builder.refuse(block, kind)
    return []


def _load(tool: str, builder: ChatBuilder) -> str:
    builder.loaded.add(tool)
    builder.withdrawn.discard(tool)
    return f"The tool {tool} is available."


def _media(block: JsonField, kind: str, builder: ChatBuilder) -> list[Part]:
    source = block["source"].required()
    about: list[Part] = [text for name in ("title", "context") if (text := block[name].text(""))]
    if block["citations"]["enabled"].value:
        builder.lose(Repair.FIELD_DROPPED)
    match form := source["type"].text():
        case "base64":
            url = f"data:{source['media_type'].text()};base64,{source['data'].text()}"
        case "url":
            url = source["url"].text()
        case "text":
            return [*about, source["data"].text()]
        case "content":
            return about + [part for inner in _blocks(source["content"].required()) for part in _parts(inner, builder)]
        case _:
            builder.refuse(source, form)
            return []
    if kind == "image":
        return [{"type": "image_url", "image_url": {"url": url}}]
    return [*about, {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}]
