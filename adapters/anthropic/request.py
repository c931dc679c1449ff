"""A chat request as Anthropic's messages."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from adapters.anthropic.models import Claude, claude_of
from adapters.anthropic.thinking import output_limit, refused_sampling, thinking_for
from adapters.parameters import (
    FOREIGN,
    SENT,
    Fitting,
    Native,
    Parameters,
    Sent,
    Stops,
    Translated,
    UnlessIdle,
    each,
    merged,
)
from adapters.translation.conversation import CachePoint, Call, Conversation, ConversationRules, Part, Result, Turn
from adapters.translation.media import Media
from adapters.translation.tools import ANSWER, Function, OfferedTools, may_force
from normalizers.codec import Json
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import ChatRequest, Generation, RelayedRequest


class _UserId(Sent):
    """Anthropic wants an opaque id, and refuses an email address or a long one."""

    def fields(self, name: str, value: Any, fitting: Fitting) -> Json:
        opaque = isinstance(value, str) and re.fullmatch("[^@+]{0,256}", value)
        if not opaque and fitting.repairs.fire(Repair.VALUE_ADJUSTED):
            value = hashlib.sha256(str(value).encode(errors="replace")).hexdigest()
        return super().fields(name, value, fitting)


SERVER = "Anthropic"
PARAMETERS = Parameters(
    SERVER,
    {
        **FOREIGN,
        **each(SENT, "model stream top_p inference_geo"),
        "top_k": UnlessIdle(),
        "temperature": Sent(most=1),
        **each(Translated("`max_tokens`"), "max_tokens max_completion_tokens"),
        "stop": Stops("stop_sequences"),
        **each(_UserId("metadata.user_id"), "user safety_identifier"),
        **each(Translated("translated"), "tools tool_choice parallel_tool_calls continue_final_message"),
        "response_format": Translated("`output_config.format`"),
        **each(Translated("`thinking`"), "reasoning_effort thinking"),
        **each(Translated("a cache point"), "cache_control prompt_cache_key"),
        "output_config": Native(),
    },
)
_MEDIA = "image/(jpeg|png|gif|webp)|application/pdf"
_NAMES = "[a-zA-Z0-9_-]{1,128}"


def encode(request: ChatRequest, repairs: Repairs) -> Json:
    claude = claude_of(request)
    offer = _offer(request, claude, repairs)
    rules = ConversationRules(
        SERVER, _MEDIA, _NAMES, prefill=claude.prefills, calls=bool(offer.functions), call_id="[a-zA-Z0-9_-]+"
    )
    conversation = Conversation(request, rules, repairs)
    conversation.instruct(offer.instruction)
    thinking = thinking_for(claude, request, conversation, offer, repairs)
    fields = {
        "system": _blocks(conversation.system),
        "messages": list(map(_message, conversation.turns)),
        "tools": list(map(_tool, offer.functions)),
        "tool_choice": _choice(offer, request.body.get("parallel_tool_calls") is False),
        "thinking": thinking.setting,
        "output_config": _output(offer.answer, thinking.effort),
    }
    parameters = PARAMETERS.but(refused_sampling(claude, request, thinking))
    body = {name: value for name, value in fields.items() if value}
    return merged({"max_tokens": output_limit(claude, request, thinking)}, body, parameters.fit(request.body, repairs))


def unforced_offer(request: Generation) -> OfferedTools | None:
    """What the reply's decoder must know, if the model cannot be forced to call a tool."""
    if not isinstance(request, ChatRequest) or isinstance(request, RelayedRequest) or not may_force(request):
        return None
    claude = claude_of(request)
    return None if claude.forces_tools else _offer(request, claude, Repairs({}))


def _offer(request: ChatRequest, claude: Claude, repairs: Repairs) -> OfferedTools:
    offer = OfferedTools.of(request, SERVER, _NAMES, True, repairs)
    offer = offer.constrained(SERVER, claude.enforces_schemas, repairs)
    return offer if claude.forces_tools else offer.unforced(repairs)


def _message(turn: Turn) -> Json:
    """Seals pass through the client's hands, so they may hold any block."""
    thoughts = [seal for seal in turn.seals if seal.get("type") in ("thinking", "redacted_thinking")]
    return {"role": turn.role, "content": thoughts + _blocks(turn.parts)}


def _blocks(parts: Sequence[Part]) -> list[Json]:
    blocks: list[Json] = []
    for part in parts:
        match part:
            case str():
                blocks.append({"type": "text", "text": part})
            case Media():
                blocks.append(_media(part))
            case Call():
                blocks.append({"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments})
            case Result():
                result: Json = {"type": "tool_result", "tool_use_id": part.call.id}
                if part.parts:
                    result["content"] = _blocks(part.parts)
                blocks.append(result)
            case CachePoint():
                blocks[-1] |= _cached(part)
    return blocks


def _cached(point: CachePoint) -> Json:
    control = {"type": "ephemeral"}
    if point.ttl:
        control["ttl"] = point.ttl
    return {"cache_control": control}


def _media(media: Media) -> Json:
    inline = {"type": "base64", "media_type": media.mime, "data": media.data}
    source = {"type": "url", "url": media.url} if media.url else inline
    if media.mime.startswith("image/"):
        return {"type": "image", "source": source}
    document: Json = {"type": "document", "source": source}
    if media.name:
        document["title"] = media.name
    return document


def _tool(function: Function) -> Json:
    tool = function.declared(input_schema=function.schema)
    if function.strict:
        tool["strict"] = True
    return merged(tool, *map(_cached, function.cached))


def _choice(offer: OfferedTools, single: bool) -> Json | None:
    if offer.mode == "none":
        return {"type": "none"} if offer.functions else None
    choice: Json = {"type": "auto"}
    if offer.forced:
        choice = {"type": "tool", "name": offer.forced}
    elif offer.mode == "required":
        choice = {"type": "any"}
    if single or offer.forced == ANSWER:
        choice["disable_parallel_tool_use"] = True
    return choice


def _output(schema: Json | None, effort: str) -> Json:
    config: Json = {}
    if schema:
        config["format"] = {"type": "json_schema", "schema": schema}
    if effort:
        config["effort"] = effort
    return config
