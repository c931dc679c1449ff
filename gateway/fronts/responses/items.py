"""Input items as a chat's messages."""

from gateway.fronts.responses.tools import SEARCH, Tools, names_in
from gateway.fronts.shared.builder import ChatBuilder, Part
from gateway.fronts.shared.field import JsonField
from normalizers.codec import Json, show

_RUN_BY_VENDOR = frozenset(
    {"web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"}
    | {"mcp_call", "mcp_list_tools", "tool_search_call", "tool_search_output"}
)
"""The answer that follows one of these says what came of it."""


def kind_of(item: JsonField) -> str:
    fields = item.object()
    return item["type"].text("item_reference" if "id" in fields and fields.get("role") is None else "message")


def read_item(item: JsonField, tools: Tools, builder: ChatBuilder) -> None:
    match kind := kind_of(item):
        case "message":
            _read_message(item, builder)
        case "reasoning":
            texts = [part["text"].text() for part in [*item["content"]] or item["summary"]]
            builder.turn(item).think("\n\n".join(texts), item["encrypted_content"].text(""))
        case "function_call":
            builder.turn(item).call(item["call_id"].text(), tools.function(item), item["arguments"].text())
        case "custom_tool_call":
            builder.turn(item).call(item["call_id"].text(), tools.function(item), show({"input": item["input"].text()}))
        case "function_call_output" | "custom_tool_call_output":
            builder.result(item, item["call_id"].text(""), _parts(item["output"], builder))
        case "tool_search_call" if _is_clients(item):
            arguments = item["arguments"].value
            spelt = arguments if isinstance(arguments, str) else show(arguments or {})
            builder.turn(item).call(item["call_id"].text(), SEARCH, spelt)
        case "tool_search_output" if _is_clients(item):
            names = ", ".join(names_in(item["tools"]))
            said = f"These tools are now available: {names}." if names else "No tool was found."
            builder.result(item, item["call_id"].text(), [said])
        case _ if kind in _RUN_BY_VENDOR:
            builder.drop_builtin(item, kind)
        case _ if kind != "additional_tools":
            builder.refuse(item, kind)


def _is_clients(search: JsonField) -> bool:
    """One that the vendor ran has no call id."""
    return bool(search["call_id"]) and search["execution"].value != "server"


def _read_message(item: JsonField, builder: ChatBuilder) -> None:
    role = item["role"].one_of("user", "assistant", "system", "developer")
    parts = _parts(item["content"], builder)
    if role != "assistant":
        builder.say(item, role, parts)
        return
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) < len(parts):
        builder.refuse(item["content"])
    builder.turn(item).texts.append("".join(texts))


def _parts(content: JsonField, builder: ChatBuilder) -> list[Part]:
    parts = (_part(part, builder) for part in content.required().parts("text", type="input_text"))
    return [part for part in parts if part is not None]


def _part(part: JsonField, builder: ChatBuilder) -> Part | None:
    match kind := part["type"].text():
        case "input_text" | "output_text" | "text":
            return part["text"].text()
        case "refusal":
            return part["refusal"].text()
        case "input_image" | "input_file" if part["file_id"]:
            builder.refuse(part["file_id"])
        case "input_image":
            image: Json = {"url": part["image_url"].text()}
            if part["detail"].text("") in ("low", "high"):
                image["detail"] = part["detail"].value
            return {"type": "image_url", "image_url": image}
        case "input_file":
            data = (part["file_url"] or part["file_data"]).text()
            return {"type": "file", "file": {"filename": part["filename"].text("document.pdf"), "file_data": data}}
        case "input_audio" if part[kind]:
            return {"type": kind, kind: part[kind].object()}
        case _:
            builder.refuse(part, kind)
    return None
