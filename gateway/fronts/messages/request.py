"""A Messages request as a chat."""

import hashlib

from gateway.fronts.messages.content import note_hint, read_message, read_system
from gateway.fronts.shared.builder import OF_OPEN_MODELS, ChatBuilder, FieldRule, Fields, kept, ruled
from gateway.fronts.shared.field import JsonField
from normalizers.codec import Json
from normalizers.repairs import Repair

FIELDS: Fields = {
    **kept("model stream temperature top_p cache_control"),
    **OF_OPEN_MODELS,
    "stop_sequences": "stop",
    **ruled(
        FieldRule.READ, "max_tokens messages system tools tool_choice thinking output_config output_format metadata"
    ),
    **ruled(FieldRule.DROPPED, "context_management diagnostics service_tier speed user_profile_id workspace_id"),
    **ruled(
        FieldRule.DROPPED, "thread resumption billing_policy fallbacks fallback_credit_token server_timeout_minutes"
    ),
    **ruled(FieldRule.REFUSED, "container mcp_servers inference_geo compaction"),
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


def decode(body: Json, generates: bool = True) -> ChatBuilder:
    root, builder = JsonField(body), ChatBuilder(body, FIELDS, _NAMES)
    limit = root["max_tokens"]  # Anthropic requires it. To self-hosted servers, -1 is the same as none.
    if generates and limit and limit.value != -1:
        builder.chat["max_tokens"] = limit.count()
    for stop in root["stop_sequences"]:
        stop.text()
    if root["resumption"]["token"]:  # It goes on with a turn that only the vendor has.
        builder.refuse(root["resumption"])
    read_system(root["system"], builder)
    messages = list(root["messages"].required())
    for message in messages:
        read_message(message, builder)
    if messages and messages[-1]["role"].value == "assistant":
        last = builder.turn(messages[-1])
        if any(last.texts) and not last.calls:
            builder.chat["continue_final_message"] = True
    builder.loaded.add(root["tool_choice"]["name"].text(""))
    _read_choice(root["tool_choice"], _read_tools(root["tools"], builder), builder)
    _read_output(root, builder)
    if user := root["metadata"]["user_id"].text(""):
        short = len(user) <= _LONGEST_USER
        builder.chat["user"] = user if short else hashlib.sha256(user.encode(errors="replace")).hexdigest()
    return builder


def _read_tools(tools: JsonField, builder: ChatBuilder) -> dict[str, tuple[JsonField, str]]:
    """Returns the vendor's own tools, by name."""
    builtin, client_searches = {}, _client_searches(tools)
    for tool in tools:
        if (kind := tool.required()["type"].text("custom")) != "custom":
            builtin[tool["name"].text(kind)] = tool, kind
            builder.drop_builtin(tool, kind)
            continue
        if tool["name"].name() in builder.withdrawn:
            continue
        if client_searches and tool["defer_loading"].flag(False) and tool["name"].name() not in builder.loaded:
            continue
        schema, strict = tool["input_schema"].object({}), tool["strict"].flag(False)
        builder.offer(tool, tool["name"].name(), tool["description"].text(""), schema, strict)
        note_hint(tool, builder.tools[-1])
        if any(tool[name].value for name in ("input_examples", "allowed_callers")):
            builder.lose(Repair.FIELD_DROPPED)
    return builtin


def _client_searches(tools: JsonField) -> bool:
    """Whether a tool of the client's may load the deferred ones. Where the vendor would search, all are offered."""
    kinds = [(tool.required()["type"].text("custom"), tool["defer_loading"].flag(False)) for tool in tools]
    return ("custom", False) in kinds and not any(kind.startswith("tool_search") for kind, _ in kinds)


def _read_choice(choice: JsonField, builtin: dict[str, tuple[JsonField, str]], builder: ChatBuilder) -> None:
    if not choice:
        return
    if (kind := choice["type"].one_of(*_CHOICES, "tool")) != "tool":
        builder.chat["tool_choice"] = _CHOICES[kind]
    elif (name := choice["name"].name()) in builtin:
        builder.refuse(*builtin[name])
    else:
        builder.chat["tool_choice"] = {"type": "function", "function": {"name": name}}
    if choice["disable_parallel_tool_use"].flag(False):
        builder.chat["parallel_tool_calls"] = False


def _effort_for(budget: int) -> str:
    if budget < 4096:
        return "low"
    return "medium" if budget < 16384 else "high"


def _read_output(root: JsonField, builder: ChatBuilder) -> None:
    config, thinking = root["output_config"], root["thinking"]
    effort, kind = config["effort"].text(""), thinking["type"].text() if thinking else ""
    if kind == "enabled" and thinking["budget_tokens"]:
        by_budget = _effort_for(thinking["budget_tokens"].count())
        effort = effort or by_budget
    elif kind == "disabled":
        effort = "none"
    elif kind:
        effort = effort or "medium"
    if effort:
        builder.chat["reasoning_effort"] = effort
    if config.object({}).keys() - {"effort", "format"}:
        builder.lose(Repair.FIELD_DROPPED)
    if shape := config["format"] or root["output_format"]:
        shape["type"].one_of("json_schema")
        schema = {"name": "answer", "schema": shape["schema"].object()}
        builder.chat["response_format"] = {"type": "json_schema", "json_schema": schema}
