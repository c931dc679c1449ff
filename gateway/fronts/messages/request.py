"""A Messages request as a chat."""

import hashlib

from gateway.fronts.messages.content import note_hint, read_message, read_system
from gateway.fronts.shared.draft import OF_OPEN_MODELS, Draft, Fate, Fields, fated, kept
from gateway.fronts.shared.node import Node
from normalizers.codec import Json
from normalizers.repairs import Repair

FIELDS: Fields = {
    **kept("model stream temperature top_p cache_control"),
    **OF_OPEN_MODELS,
    "stop_sequences": "stop",
    **fated(Fate.READ, "max_tokens messages system tools tool_choice thinking output_config output_format metadata"),
    **fated(Fate.DROPPED, "context_management diagnostics service_tier speed user_profile_id workspace_id"),
    **fated(Fate.DROPPED, "thread resumption billing_policy fallbacks fallback_credit_token server_timeout_minutes"),
    **fated(Fate.REFUSED, "container mcp_servers inference_geo compaction"),
}
_NAMES = {
    "messages": "messages",
    "continue_final_message": "messages",
    "max_completion_tokens": "max_tokens",
    "parallel_tool_calls": "tool_choice.disable_parallel_tool_use",
    "reasoning_effort": "thinking",
    "response_format": "output_config.format",
    "user": "metadata.user_id",
}
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_LONGEST_USER = 64


def decode(body: Json, generates: bool = True) -> Draft:
    root, draft = Node(body), Draft(body, FIELDS, _NAMES)
    if generates:
        _read_limit(root["max_tokens"], draft)
    for stop in root["stop_sequences"]:
        stop.text()
    if root["resumption"]["token"]:  # It goes on with a turn that only the vendor has.
        draft.refuse(root["resumption"])
    read_system(root["system"], draft)
    for message in (messages := list(root["messages"].required())):
        read_message(message, draft)
    if messages and messages[-1]["role"].value == "assistant":
        last = draft.turn(messages[-1])
        draft.chat |= {"continue_final_message": True} if any(last.texts) and not last.calls else {}
    _read_choice(root["tool_choice"], _read_tools(root["tools"], draft), draft)
    _read_output(root, draft)
    if user := root["metadata"]["user_id"].text(""):
        short = len(user) <= _LONGEST_USER
        draft.chat["user"] = user if short else hashlib.sha256(user.encode(errors="replace")).hexdigest()
    return draft


def _read_limit(limit: Node, draft: Draft) -> None:
    draft.chat["max_tokens"] = limit.count() or 1
    if not limit.count():  # Anthropic takes that as a request to fill its cache.
        draft.refuse(limit)


def _read_tools(tools: Node, draft: Draft) -> dict[str, tuple[Node, str]]:
    """Returns the vendor's own tools, by name."""
    builtin = {}
    for tool in tools:
        if (kind := tool.required()["type"].text("custom")) != "custom":
            builtin[tool["name"].text(kind)] = tool, kind
            draft.drop_builtin(tool, kind)
            continue
        schema, strict = tool["input_schema"].object(), tool["strict"].flag(False)
        draft.offer(tool, tool["name"].name(), tool["description"].text(""), schema, strict)
        note_hint(tool, draft.tools[-1])
        if any(tool[name].value for name in ("defer_loading", "input_examples", "allowed_callers")):
            draft.lose(Repair.FIELD_DROPPED)
    return builtin


def _read_choice(choice: Node, builtin: dict[str, tuple[Node, str]], draft: Draft) -> None:
    if not choice:
        return
    if (kind := choice["type"].one_of(*_CHOICES, "tool")) != "tool":
        draft.chat["tool_choice"] = _CHOICES[kind]
    elif (name := choice["name"].name()) in builtin:
        draft.refuse(*builtin[name])
    else:
        draft.chat["tool_choice"] = {"type": "function", "function": {"name": name}}
    if choice["disable_parallel_tool_use"].flag(False):
        draft.chat["parallel_tool_calls"] = False


def _read_output(root: Node, draft: Draft) -> None:
    config, thinking = root["output_config"], root["thinking"]
    effort, kind = config["effort"].text(""), thinking["type"].text() if thinking else ""
    if kind == "enabled":
        budget = thinking["budget_tokens"].count()
        effort = effort or ("low" if budget < 4096 else "medium" if budget < 16384 else "high")
    elif kind:
        effort = "none" if kind == "disabled" else effort or "medium"
    if effort:
        draft.chat["reasoning_effort"] = effort
    if config.object({}).keys() - {"effort", "format"}:
        draft.lose(Repair.FIELD_DROPPED)
    if shape := config["format"] or root["output_format"]:
        shape["type"].one_of("json_schema")
        schema = {"name": "answer", "schema": shape["schema"].object()}
        draft.chat["response_format"] = {"type": "json_schema", "json_schema": schema}
