"""A chat request in Converse's form."""

import re
from collections.abc import Iterator, Sequence
from itertools import count

from adapters.anthropic.models import Claude
from adapters.anthropic.thinking import output_limit, refused_sampling, thinking_for
from adapters.bedrock.models import Converse, claude_of, converse_of, maker_of
from adapters.bedrock.turns import arranged
from adapters.parameters import (
    DROPPED,
    FOREIGN,
    Native,
    Parameters,
    Sent,
    Stops,
    Translated,
    UnlessIdle,
    each,
    merged,
    nested,
)
from adapters.translation.conversation import (
    NO_MESSAGE,
    CachePoint,
    Call,
    Conversation,
    ConversationRules,
    Part,
    Result,
    Turn,
)
from adapters.translation.effort import effort_of
from adapters.translation.media import Media
from adapters.translation.tools import OfferedTools, may_force
from normalizers.codec import Json, dumps
from normalizers.repairs import Repair, Repairs
from normalizers.request.effort import nearest
from normalizers.request.kinds import ChatRequest, Generation

SERVER = "Bedrock"
_OWN = "additionalModelRequestFields"
PARAMETERS = Parameters(
    SERVER,
    {
        **FOREIGN,
        "temperature": Sent("inferenceConfig.temperature", most=1),
        "top_p": Sent("inferenceConfig.topP"),
        "top_k": UnlessIdle(f"{_OWN}.top_k"),
        **each(Sent("inferenceConfig.maxTokens"), "max_tokens max_completion_tokens"),
        "stop": Stops("inferenceConfig.stopSequences", most=4),
        **each(Translated("translated"), "tools tool_choice continue_final_message"),
        "response_format": Translated("`outputConfig.textFormat`"),
        **each(Translated(f"`{_OWN}`"), "reasoning_effort thinking"),
        **each(Translated("a cache point"), "cache_control prompt_cache_key"),
        **each(Native(), f"{_OWN} guardrailConfig performanceConfig requestMetadata"),
    },
)
_NAMES = "[a-zA-Z0-9_-]{1,64}"
_FORMATS = {
    **{f"image/{name}": name for name in ("png", "jpeg", "gif", "webp")},
    "application/pdf": "pdf",
    "text/csv": "csv",
    "text/html": "html",
    "text/plain": "txt",
    "text/markdown": "md",
}


def encode(request: ChatRequest, repairs: Repairs) -> Json:
    model = converse_of(request)
    offer = _offer(request, model, repairs)
    conversation = _conversation(request, model, offer, repairs)
    turns = [each_turn for turn in conversation.turns for each_turn in arranged(turn, model, repairs)]
    writer = _Writer(repairs)
    body: Json = {"messages": [writer.message(turn) for turn in turns]}
    if conversation.system:
        body["system"] = list(writer.blocks(conversation.system))
    if offer.mode != "none":
        body["toolConfig"] = _tools(offer)
    if offer.answer is not None:
        structure = {"jsonSchema": {"name": "answer", "schema": dumps(offer.answer).decode()}}
        body["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": structure}}
    parameters = PARAMETERS
    if not model.takes_sampling:
        parameters = PARAMETERS.but(each(DROPPED, "temperature top_p"))
    elif request.body.get("temperature") is not None and not model.takes_temperature_with_top_p:
        parameters = PARAMETERS.but({"top_p": DROPPED})
    if claude := claude_of(request):
        return merged(body, _for_claude(claude, request, parameters, conversation, offer, repairs))
    fields = parameters.but(each(DROPPED, "top_k thinking")).fit(request.body, repairs)
    return merged(body, _reasoning(request, model, repairs), fields)


def unforced_offer(request: Generation) -> OfferedTools | None:
    """What the reply's decoder must know, if the model cannot be forced to call a tool."""
    if not isinstance(request, ChatRequest) or not may_force(request):
        return None
    model = converse_of(request)
    return None if model.forces_tools else _offer(request, model, Repairs({}))


def _offer(request: ChatRequest, model: Converse, repairs: Repairs) -> OfferedTools:
    offer = OfferedTools.of(request, SERVER, _NAMES, model.caches_tools, repairs)
    offer = offer.constrained(SERVER, model.enforces_schemas, repairs)
    return offer if model.forces_tools else offer.unforced(repairs)


def _conversation(request: ChatRequest, model: Converse, offer: OfferedTools, repairs: Repairs) -> Conversation:
    # Converse cannot forbid calls, so then it is offered no tools. Without tools it takes no past calls either.
    rules = ConversationRules(
        SERVER,
        "|".join(_FORMATS),
        _NAMES,
        links=False,
        caches=model.caches_messages,
        prefill=model.prefills,
        calls=offer.mode != "none",
        call_id=_NAMES,
    )
    conversation = Conversation(request, rules, repairs)
    conversation.instruct(offer.instruction)
    maker = maker_of(request.model)
    for turn in conversation.turns:
        turn.seals = [seal for seal in turn.seals if seal.get("maker") == maker]
    return conversation


def _for_claude(
    claude: Claude,
    request: ChatRequest,
    parameters: Parameters,
    conversation: Conversation,
    offer: OfferedTools,
    repairs: Repairs,
) -> Json:
    thinking = thinking_for(claude, request, conversation, offer, repairs)
    fields: Json = {}
    if thinking.setting:
        fields[_OWN] = {"thinking": thinking.setting}
    if thinking.on:
        fields["inferenceConfig"] = {"maxTokens": output_limit(claude, request, thinking)}
    if thinking.effort:
        fields["outputConfig"] = {"effort": thinking.effort}
    if request.stops:
        fields["additionalModelResponseFieldPaths"] = ["/stop_sequence"]
    parameters = parameters.but(refused_sampling(claude, request, thinking))
    return merged(fields, parameters.fit(request.body, repairs))


def _reasoning(request: ChatRequest, model: Converse, repairs: Repairs) -> Json:
    """Each maker has its own word for it."""
    effort = effort_of(request)
    if not effort or (effort == "none" and not model.thinks_unasked):
        return {}
    if not model.effort_field:
        return {} if repairs.fire(Repair.FIELD_DROPPED) else {_OWN: {"reasoning_effort": effort}}
    fields = nested(model.effort_field, nearest(effort, model.efforts, repairs))
    return {_OWN: merged(model.thinking_switch, fields)}


def _tools(offer: OfferedTools) -> Json:
    tools: list[Json] = []
    for function in offer.functions:
        spec = function.declared(inputSchema={"json": function.schema})
        if function.strict:
            spec["strict"] = True
        tools.append({"toolSpec": spec})
        tools += map(_cache_point, function.cached)
    if offer.mode != "required":
        return {"tools": tools}
    choice = {"tool": {"name": offer.forced}} if offer.forced else {"any": {}}
    return {"tools": tools, "toolChoice": choice}


def _cache_point(point: CachePoint) -> Json:
    fields = {"type": "default"}
    if point.ttl:
        fields["ttl"] = point.ttl
    return {"cachePoint": fields}


class _Writer:
    """Numbers the documents, whose names must be distinct and plain."""

    def __init__(self, repairs: Repairs) -> None:
        self._repairs, self._numbers = repairs, count(1)

    def message(self, turn: Turn) -> Json:
        content = [{"reasoningContent": seal.get("reasoningContent")} for seal in turn.seals]
        content += self.blocks(turn.parts)
        kinds = {kind for block in content for kind in block}
        if "document" in kinds and "text" not in kinds and self._repairs.fire(Repair.HISTORY_CONTENT):
            content.append({"text": NO_MESSAGE})
        return {"role": turn.role, "content": content}

    def blocks(self, parts: Sequence[Part]) -> Iterator[Json]:
        for at, part in enumerate(parts):
            match part:
                case str():
                    yield {"text": part}
                case Media():
                    yield self._media(part)
                case Call():
                    yield {"toolUse": {"toolUseId": part.id, "name": part.name, "input": part.arguments}}
                case Result():
                    filler = ""
                    if not part.parts and self._repairs.fire(Repair.HISTORY_CONTENT):
                        filler = "(empty)"
                    content = list(self.blocks(part.parts or [filler]))
                    yield {"toolResult": {"toolUseId": part.call.id, "content": content}}
                case CachePoint() if not isinstance(parts[at - 1], CachePoint):
                    yield _cache_point(part)

    def _media(self, media: Media) -> Json:
        fields = {"format": _FORMATS[media.mime], "source": {"bytes": media.data}}
        if media.mime.startswith("image/"):
            return {"image": fields}
        words = re.findall(r"[A-Za-z0-9-]+", media.name[:100]) or ["Document"]
        return {"document": fields | {"name": f"{' '.join(words)} ({next(self._numbers)})"}}
