"""A chat request in Converse's form."""

import re
from collections.abc import Iterator, Sequence
from itertools import count

from adapters.anthropic.claude import Claude
from adapters.parameters import DROPPED, FOREIGN, Native, Parameters, Sent, Stops, Translated, UnlessIdle, each, merged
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
from adapters.translation.effort import effort_of, nearest
from adapters.translation.media import Media
from adapters.translation.tools import OfferedTools
from normalizers.codec import Json, dumps
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import ChatRequest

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


def maker_of(model: str) -> str:
    """`anthropic` for `us.anthropic.claude-…`. A name that does not tell, as some ARNs, stands for itself."""
    found = re.match(r"(?:(?:[a-z]{2}|apac|us-gov|global)\.)?([a-z0-9]+)\.", model.rpartition("/")[2])
    return found[1] if found else model.rpartition("/")[2]


def encode(request: ChatRequest, repairs: Repairs) -> Json:
    maker, nova = maker_of(request.model), "amazon.nova" in request.model
    claude = Claude.named(request.model) if maker == "anthropic" else None
    caches = claude is not None and claude.caches_on_bedrock
    offer = OfferedTools.of(request, SERVER, _NAMES, caches, repairs)
    offer = offer.constrained(SERVER, claude.enforces_schemas if claude else not nova, repairs)
    # Converse cannot forbid calls, so then it is offered no tools. Without tools it takes no past calls either.
    rules = ConversationRules(
        SERVER,
        "|".join(_FORMATS),
        _NAMES,
        links=False,
        caches=nova or caches,
        prefill=claude.prefills if claude else nova,
        calls=offer.mode != "none",
        call_id=_NAMES,
    )
    talk, writer = Conversation(request, rules, repairs), _Writer(repairs)
    for turn in talk.turns:
        turn.seals = [seal for seal in turn.seals if seal.get("maker") == maker]
    body: Json = {"messages": list(map(writer.message, talk.turns))}
    if talk.system:
        body["system"] = list(writer.blocks(talk.system))
    if offer.mode != "none":
        body["toolConfig"] = _tools(offer)
    if offer.answer is not None:
        structure = {"jsonSchema": {"name": "answer", "schema": dumps(offer.answer).decode()}}
        body["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": structure}}
    if claude:
        return merged(body, _for_claude(claude, request, talk, offer, repairs))
    fields = PARAMETERS.but(each(DROPPED, "top_k thinking")).fit(request.body, repairs)
    return merged(body, _reasoning(request, maker, repairs), fields)


def _for_claude(
    claude: Claude, request: ChatRequest, talk: Conversation, offer: OfferedTools, repairs: Repairs
) -> Json:
    thinking = claude.thinking(request, talk, offer, repairs)
    fields = {
        _OWN: thinking.setting and {"thinking": thinking.setting},
        "inferenceConfig": thinking.on and {"maxTokens": claude.limit(request, thinking)},
        "outputConfig": thinking.effort and {"effort": thinking.effort},
        "additionalModelResponseFieldPaths": request.stops and ["/stop_sequence"],
    }
    parameters = PARAMETERS.but(claude.sampling(request, thinking))
    return merged({name: value for name, value in fields.items() if value}, parameters.fit(request.body, repairs))


def _reasoning(request: ChatRequest, maker: str, repairs: Repairs) -> Json:
    """Each maker has its own word for it."""
    effort, levels = effort_of(request), ("low", "medium", "high")
    if effort and maker == "openai":
        return {_OWN: {"reasoning_effort": nearest(effort, levels, repairs)}}
    if effort in ("", "none"):
        return {}
    if "amazon.nova-2" in request.model:
        return {_OWN: {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": nearest(effort, levels, repairs)}}}
    if "qwen.qwen3-32b" in request.model:
        return {_OWN: {"reasoning_config": nearest(effort, ["high"], repairs)}}
    return {} if repairs.fire(Repair.FIELD_DROPPED) else {_OWN: {"reasoning_effort": effort}}


def _tools(offer: OfferedTools) -> Json:
    tools: list[Json] = []
    for function in offer.functions:
        strict = {"strict": True} if function.strict else {}
        tools.append({"toolSpec": function.declared(inputSchema={"json": function.schema}, **strict)})
        tools += map(_cache_point, function.cached)
    choice = {"tool": {"name": offer.forced}} if offer.forced else {"any": {}}
    return {"tools": tools} | ({"toolChoice": choice} if offer.mode == "required" else {})


def _cache_point(point: CachePoint) -> Json:
    return {"cachePoint": {"type": "default"} | ({"ttl": point.ttl} if point.ttl else {})}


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
                    filler = "(empty)" if not part.parts and self._repairs.fire(Repair.HISTORY_CONTENT) else ""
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
