"""A chat request as Gemini's contents."""

from dataclasses import replace

from adapters.base import cannot
from adapters.gemini import UNSIGNED
from adapters.gemini.models import Gemini, gemini_of
from adapters.lookup import text_at
from adapters.parameters import (
    DROPPED,
    FOREIGN,
    REFUSED,
    Native,
    Parameters,
    Sent,
    Stops,
    Translated,
    UnlessIdle,
    each,
    merged,
)
from adapters.translation.conversation import Call, Conversation, ConversationRules, Part, Result, Turn
from adapters.translation.effort import BUDGETS, effort_of
from adapters.translation.media import Media
from adapters.translation.tools import OfferedTools
from normalizers.codec import Json
from normalizers.repairs import Repair, Repairs
from normalizers.request.effort import nearest
from normalizers.request.kinds import ChatRequest
from normalizers.request.schemas import rewritten

SERVER = "Gemini"
PARAMETERS = Parameters(
    SERVER,
    {
        **FOREIGN,
        "temperature": Sent("generationConfig.temperature", most=2),
        "top_p": Sent("generationConfig.topP"),
        "top_k": UnlessIdle("generationConfig.topK"),
        "seed": Translated("`generationConfig.seed`, in 32 bits"),
        "n": Sent("generationConfig.candidateCount"),
        "frequency_penalty": Sent("generationConfig.frequencyPenalty"),
        "presence_penalty": Sent("generationConfig.presencePenalty"),
        "logprobs": UnlessIdle("generationConfig.responseLogprobs"),
        "top_logprobs": UnlessIdle("generationConfig.logprobs"),
        **each(Sent("generationConfig.maxOutputTokens"), "max_tokens max_completion_tokens"),
        "stop": Stops("generationConfig.stopSequences", most=5),
        **each(Translated("translated"), "tools tool_choice"),
        "continue_final_message": REFUSED,
        "response_format": Translated("`generationConfig.responseJsonSchema`"),
        "reasoning_effort": Translated("`generationConfig.thinkingConfig`"),
        **each(Translated("dropped"), "cache_control prompt_cache_key"),
        **each(Sent("safetySettings"), "safety_settings safetySettings"),
        **each(Sent("cachedContent"), "cached_content cachedContent"),
        **each(Native(), "generationConfig toolConfig"),
    },
)
_NAMES = "[A-Za-z_][A-Za-z0-9_.:-]{0,127}"
_RULES = ConversationRules(SERVER, "(image|audio|video|text)/.+|application/(pdf|json)", _NAMES, caches=False)
_MODES = {"none": "NONE", "auto": "AUTO", "required": "ANY"}


def encode(request: ChatRequest, repairs: Repairs) -> Json:
    gemini = gemini_of(request)
    if type(request.body.get("logprobs")) is int:
        raise cannot(SERVER, "logprobs", "Send `true`, and the number as `top_logprobs`")
    offer = _offer(request, gemini, repairs)
    conversation = Conversation(request, _RULES, repairs)
    body: Json = {"contents": _contents(conversation.turns, gemini.demands_signatures, repairs)}
    if conversation.system:
        body["systemInstruction"] = {"parts": _parts(conversation.system, {})}
    if offer.functions:
        body |= _tools(offer)
    config = _thinking(request, gemini, repairs) | _seed(request.body.get("seed"), repairs)
    if offer.answer is not None:
        config["responseMimeType"] = "application/json"
        if offer.answer != {"type": "object"}:
            config["responseJsonSchema"] = rewritten(offer.answer, _without_const)
    penalties = {} if gemini.takes_penalties else each(DROPPED, "frequency_penalty presence_penalty")
    return merged(body, {"generationConfig": config}, PARAMETERS.but(penalties).fit(request.body, repairs))


def _offer(request: ChatRequest, gemini: Gemini, repairs: Repairs) -> OfferedTools:
    """Gemini refuses a JSON answer beside a forced call, and before version 3 beside any tool."""
    offer = OfferedTools.of(request, SERVER, _NAMES, False, repairs)
    if not gemini.takes_strict_tools:
        offer = offer.lenient(repairs)
    if offer.answer is None or (gemini.takes_json_with_tools and offer.mode != "required"):
        return offer
    if offer.mode == "none":
        return replace(offer, functions=[])
    return offer.answered_by_tool(SERVER, repairs)


def _contents(turns: list[Turn], demands_signature: bool, repairs: Repairs) -> list[Json]:
    contents = []
    ids: dict[int, Json] = {}
    for turn in turns:
        ids |= _own_ids(turn)
        parts = _parts(turn.parts, ids)
        _sign(parts, turn.seals, demands_signature, repairs)
        contents.append({"role": "model" if turn.role == "assistant" else "user", "parts": parts})
    return contents


def _own_ids(turn: Turn) -> dict[int, Json]:
    """Not every endpoint takes call ids, so only those that it gave go back. The order pairs the other calls."""
    calls = [part for part in turn.parts if isinstance(part, Call)]
    given = {seal["call"]: text_at(seal, "id") for seal in turn.seals if isinstance(seal.get("call"), int)}
    return {id(call): {"id": given[at]} for at, call in enumerate(calls) if given.get(at)}


def _sign(parts: list[Json], seals: list[Json], demanded: bool, repairs: Repairs) -> None:
    """Puts each signature back on the call that it came on, or on the text."""
    calls = [part for part in parts if "functionCall" in part]
    texts = [part for part in parts if "text" in part]
    for seal in seals:
        at = seal.get("call")
        holders = texts[-1:] or calls[:1]
        if isinstance(at, int):
            holders = calls[at : at + 1]
        signature = text_at(seal, "signature")
        if holders and signature:
            holders[0]["thoughtSignature"] = signature
    if demanded and calls and "thoughtSignature" not in calls[0] and repairs.fire(Repair.HISTORY_SEALS):
        calls[0]["thoughtSignature"] = UNSIGNED


def _parts(parts: list[Part], ids: dict[int, Json]) -> list[Json]:
    results: list[Json] = []
    others: list[Json] = []
    for part in parts:
        match part:
            case str():
                others.append({"text": part})
            case Media():
                others.append(_media(part))
            case Call():
                others.append({"functionCall": {"name": part.name, "args": part.arguments} | ids.get(id(part), {})})
            case Result():
                output = "\n".join(text for text in part.parts if isinstance(text, str))
                response = {"name": part.call.name, "response": {"output": output}}
                results.append({"functionResponse": response | ids.get(id(part.call), {})})
                others += [_media(media) for media in part.parts if isinstance(media, Media)]
    return results + others


def _media(media: Media) -> Json:
    if media.url:
        return {"fileData": {"mimeType": media.mime, "fileUri": media.url}}
    return {"inlineData": {"mimeType": media.mime, "data": media.data}}


def _tools(offer: OfferedTools) -> Json:
    strict = offer.mode == "auto" and any(function.strict for function in offer.functions)
    config: Json = {"mode": "VALIDATED" if strict else _MODES[offer.mode]}
    if offer.forced:
        config["allowedFunctionNames"] = [offer.forced]
    declarations = [function.declared(parametersJsonSchema=function.schema) for function in offer.functions]
    return {"tools": [{"functionDeclarations": declarations}], "toolConfig": {"functionCallingConfig": config}}


def _without_const(schema: Json) -> Json:
    """Gemini enforces `enum`, and passes over `const`."""
    if type(schema.get("const")) not in (str, int, float):
        return schema
    return {key: value for key, value in schema.items() if key != "const"} | {"enum": [schema["const"]]}


def _seed(seed: int | None, repairs: Repairs) -> Json:
    if seed is None:
        return {}
    if not -(2**31) <= seed < 2**31 and repairs.fire(Repair.VALUE_ADJUSTED):
        seed %= 2**31
    return {"seed": seed}


def _thinking(request: ChatRequest, gemini: Gemini, repairs: Repairs) -> Json:
    effort = effort_of(request)
    if not effort:
        return {}
    if gemini.thinking == "never" and (effort == "none" or repairs.fire(Repair.FIELD_DROPPED)):
        return {}
    config: Json
    if gemini.thinking == "level":
        config = {"thinkingLevel": nearest(effort, gemini.levels, repairs).upper()}
    else:
        efforts = [level for level in BUDGETS if level != "none" or gemini.stops_thinking]
        config = {"thinkingBudget": BUDGETS[nearest(effort, efforts, repairs)]}
    return {"thinkingConfig": config | {"includeThoughts": effort != "none"}}
