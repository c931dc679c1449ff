"""Whether a finished reply, of which nothing has been sent, is worth asking for once more."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from normalizers.codec import Json
from normalizers.events import CallDelta, Event, Extra, Finish, Logprobs, Refusal, Start, Text, Usage
from normalizers.needs import Needs
from normalizers.repairs import Repair
from normalizers.reply.validation import any_breaks
from normalizers.request.answer_format import ENFORCED
from normalizers.request.constraints import schema_of
from normalizers.request.kinds import ChatRequest
from normalizers.request.reply_plan import ReplyPlan


class Doubt(NamedTuple):
    """The repair that asks again, and what the second request needs that the first did not have."""

    repair: Repair
    needs: Needs = frozenset()


def find_doubt(plan: ReplyPlan, events: list[Event]) -> Doubt | None:
    request = plan.request
    if not isinstance(request, ChatRequest) or request.messages[-1]["role"] == "assistant":
        return None  # A completion, or a turn that the client began, may rightly be empty or partial.
    kinds = set(map(type, events))
    if Text not in kinds and all(_says_nothing(event, plan) for event in events):
        return Doubt(Repair.EMPTY_REPLY)
    if request.wants_json and _checks_format(plan) and any_breaks(_answers(events, schema_of(request.body))):
        return Doubt(Repair.STRICT_SCHEMA, frozenset({ENFORCED}))
    strict_tools = _strict_tools(request) if CallDelta in kinds else {}
    if strict_tools and any_breaks(_calls(events, strict_tools)):
        return Doubt(Repair.STRICT_SCHEMA)
    return None


def _says_nothing(event: Event, plan: ReplyPlan) -> bool:
    if type(event) is Finish:
        may_be_stop_string = plan.server_stops and not event.natural
        return _ended_by_model(event, "stop") and not may_be_stop_string
    if type(event) is Extra:
        return event.place != "message" or not any(event.fields.values())
    return type(event) in (Start, Logprobs, Usage)


def _checks_format(plan: ReplyPlan) -> bool:
    return plan.format_withheld or _is_strict(plan.request.body["response_format"].get("json_schema"))


def _strict_tools(request: ChatRequest) -> dict[str, Json]:
    functions = [tool["function"] for tool in request.tools if tool["type"] == "function"]
    return {function["name"]: function.get("parameters") or {} for function in functions if _is_strict(function)}


def _is_strict(described: Any) -> bool:
    return isinstance(described, dict) and described.get("strict") is True


def _ended_by_model(finish: Finish, reason: str) -> bool:
    """A reply that a limit or a stop string cut off would only be cut off again."""
    return finish.reason == reason and not isinstance(finish.stop_reason, str)


def _choices_ended_with(reason: str, events: list[Event]) -> set[int]:
    return {event.choice for event in events if type(event) is Finish and _ended_by_model(event, reason)}


def _answers(events: list[Event], schema: Json) -> Iterator[tuple[str, Json]]:
    texts = defaultdict(list)
    for event in events:
        if type(event) is Text:
            texts[event.choice].append(event.text)
    refused = {event.choice for event in events if type(event) is Refusal}
    for choice in _choices_ended_with("stop", events) - refused:
        yield "".join(texts[choice]), schema


def _calls(events: list[Event], schemas: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    """The arguments of each call to a tool in `schemas`, with its schema."""
    choices = _choices_ended_with("tool_calls", events)
    calls = defaultdict(list)
    for event in events:
        if type(event) is CallDelta and event.choice in choices:
            calls[event.choice, event.index].append(event)
    for deltas in calls.values():
        if deltas[0].name in schemas:
            yield "".join(delta.arguments for delta in deltas), schemas[deltas[0].name]
