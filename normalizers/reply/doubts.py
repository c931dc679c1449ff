"""Whether a finished reply, of which nothing has been sent, is worth asking for once more."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from normalizers.codec import Json, loads
from normalizers.events import CallDelta, Event, Extra, Finish, Logprobs, Refusal, Start, Text, Usage
from normalizers.needs import Needs
from normalizers.repairs import Repair
from normalizers.reply.validation import breaks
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
    if all(_says_nothing(event, plan) for event in events):
        return Doubt(Repair.EMPTY_REPLY)
    if request.wants_json and (plan.format_withheld or _is_strict(request.body["response_format"].get("json_schema"))):
        schema = schema_of(request.body)
        if any(_misfits(answer, schema) for answer in _answers(events)):
            return Doubt(Repair.STRICT_SCHEMA, frozenset({ENFORCED}))
    if any(type(event) is CallDelta for event in events):
        functions = (tool["function"] for tool in request.tools if tool["type"] == "function")
        strict = {function["name"] for function in functions if _is_strict(function)}
        if strict and any(name in strict and _misfits(text, plan.tools[name]) for name, text in _calls(events)):
            return Doubt(Repair.STRICT_SCHEMA)
    return None


def _says_nothing(event: Event, plan: ReplyPlan) -> bool:
    if type(event) is Finish:
        may_be_stop_string = plan.server_stops and not event.natural
        return event.reason == "stop" and not isinstance(event.stop_reason, str) and not may_be_stop_string
    if type(event) is Extra:
        return event.place != "message" or not any(event.fields.values())
    return type(event) in (Start, Logprobs, Usage)


def _is_strict(described: Any) -> bool:
    return isinstance(described, dict) and described.get("strict") is True


def _finished(events: list[Event], reason: str) -> set[int]:
    """A reply that was cut off would only be cut off again."""
    return {e.choice for e in events if type(e) is Finish and e.reason == reason and not isinstance(e.stop_reason, str)}


def _answers(events: list[Event]) -> Iterator[str]:
    texts = defaultdict(list)
    for event in events:
        if type(event) is Text:
            texts[event.choice].append(event.text)
    refused = {event.choice for event in events if type(event) is Refusal}
    return ("".join(texts[choice]) for choice in _finished(events, "stop") - refused)


def _calls(events: list[Event]) -> Iterator[tuple[str, str]]:
    calls, finished = defaultdict(list), _finished(events, "tool_calls")
    for event in events:
        if type(event) is CallDelta and event.choice in finished:
            calls[event.choice, event.index].append(event)
    return ((deltas[0].name, "".join(delta.arguments for delta in deltas)) for deltas in calls.values())


def _misfits(text: str, schema: Json) -> bool:
    try:
        return breaks(loads(text), schema)
    except ValueError:
        return True
