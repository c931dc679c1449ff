"""Runs a reply through the stages in every chunking, and checks the order of the events that come out."""

import json
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec.structs import replace

from normalizers.events import CallDelta, End, Extra, Finish, Logprobs, Reasoning, Refusal, Seal, Start, Text, Usage
from normalizers.profiles.families import PROFILES
from normalizers.repairs import Repair, Repairs
from normalizers.reply.pipeline import Pipeline
from normalizers.request.kinds import ChatRequest, CompletionRequest
from normalizers.request.plan import DeploymentTraits, plan


def tool(name, /, required=(), **properties):
    properties = {key: {"type": kind} if isinstance(kind, str) else kind for key, kind in properties.items()}
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


TOOLS = [
    tool("wx", ["city"], city="string"),
    tool("wait", s="integer"),
    tool("now"),
    tool("write", path="string", text="string", append="boolean"),
]
OSLO, LIMA, WAIT, NOW = ("wx", {"city": "Oslo"}), ("wx", {"city": "Lima"}), ("wait", {"s": 5}), ("now", {})
CALL = '<tool_call>{"name": "wx", "arguments": {"city": "Oslo"}}</tool_call>'


@dataclass
class Heard:
    """What a client makes of one choice. A call's arguments are parsed if they can be."""

    content: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    finish: str = ""
    repairs: str = ""
    """Their names, in alphabetical order."""
    observed: str = ""
    stop_reason: str = None
    events: list = field(default_factory=list, compare=False, repr=False)
    usage: Usage = field(default=None, compare=False, repr=False)

    def __post_init__(self):
        self.finish = self.finish or ("tool_calls" if self.calls else "stop")

    @property
    def deltas(self):
        return [event for event in self.events if isinstance(event, CallDelta)]

    @property
    def ids(self):
        return [delta.id for delta in self.deltas if delta.id]


def stages(profile="chatml", modes=None, opened=False, history=(), streams_calls=False, **body):
    """A pipeline for a request with `body`, and the record of its repairs."""
    profile = PROFILES.get(profile, profile)
    messages = [*history, {"role": "user", "content": "Hi."}]
    request = CompletionRequest(body) if "prompt" in body else ChatRequest({"messages": messages, **body})
    _, reading = plan(request, DeploymentTraits(profile, opened=profile.thinking[0] if opened else None), Repairs({}))
    reading.streams_calls = streams_calls
    repairs = Repairs({Repair(name): mode for name, mode in (modes or {}).items()})
    return Pipeline(reading, repairs), repairs


def run(events, **setup):
    """Feeds exactly `events`, one at a time."""
    pipeline, repairs = stages(**setup)
    out = []
    for event in events:
        out += pipeline.feed([event])
        if pipeline.failure:
            raise pipeline.failure
    out += pipeline.close()
    if not setup.get("modes"):
        check_order(out)
    own = [event for event in out if event.choice == 0]
    return Heard(
        "".join(event.text for event in own if isinstance(event, Text)),
        "".join(event.text for event in own if isinstance(event, Reasoning)),
        _calls(own),
        own[-1].reason,
        " ".join(sorted(repairs.made)),
        " ".join(sorted(repairs.observed)),
        own[-1].stop_reason,
        out,
        pipeline.usage,
    )


def _calls(events):
    calls = {}
    for delta in events:
        if isinstance(delta, CallDelta):
            calls.setdefault(delta.index, []).append(delta)
    return [("".join(d.name for d in call), _parsed("".join(d.arguments for d in call))) for call in calls.values()]


def _parsed(arguments):
    try:
        value = json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments
    return value if isinstance(value, dict) else arguments


def check_order(events):
    """The order that `normalizers.events` promises."""
    events = [event for event in events if not (isinstance(event, Extra) and event.place == "reply")]
    for choice in {event.choice for event in events}:
        first, *body, last = own = [event for event in events if event.choice == choice]
        assert isinstance(first, Start)
        assert isinstance(last, Finish)
        assert last.reason in ("stop", "length", "tool_calls", "content_filter")
        while body and isinstance(body[-1], Seal):
            body.pop()
        assert all(isinstance(event, Text | Reasoning | Refusal | CallDelta | Logprobs | Extra) for event in body)
        assert all(event.text for event in body if isinstance(event, Text | Reasoning | Refusal))
        deltas, ids = [event for event in body if isinstance(event, CallDelta)], []
        for delta in deltas:
            opens = delta.index == len(ids)
            assert 0 <= delta.index <= len(ids)
            assert bool(delta.id) == bool(delta.name) == opens
            ids += [delta.id] if opens else []
        assert len(set(ids)) == len(ids)
        if last.reason in ("stop", "tool_calls"):
            assert bool(ids) == (last.reason == "tool_calls")
            assert any(delta.freeform for delta in deltas) or all(isinstance(a, dict) for _, a in _calls(own))


def framed(steps, finish="stop"):
    """A whole reply. A string is text, and `finish` is an event, a reason or None."""
    body = [Text(0, step) if isinstance(step, str) else step for step in steps if step != ""]
    last = [Finish(0, finish)] if isinstance(finish, str) else [finish] if finish else []
    return [Start(0), *body, *last, End()]


def pieces(text, cuts):
    return [text[start:end] for start, end in pairwise([0, *sorted(cuts), len(text)]) if text[start:end]]


def _split(step, cuts):
    if isinstance(step, str):
        return pieces(step, cuts)
    first, *rest = pieces(step.arguments, cuts) or [""]
    return [replace(step, arguments=first), *(CallDelta(step.choice, step.index, arguments=piece) for piece in rest)]


def hear(*steps, finish="stop", split_calls=False, **setup):
    """The one result of `steps`, whether text comes whole, a character at a time, or split in two anywhere."""
    whole = run(framed(steps, finish), **setup)
    for place, step in enumerate(steps):
        if isinstance(step, str) or (split_calls and isinstance(step, CallDelta)):
            every = range(1, len(step if isinstance(step, str) else step.arguments))
            for cuts in [every, *([cut] for cut in every)]:
                chunks = [*steps[:place], *_split(step, cuts), *steps[place + 1 :]]
                assert run(framed(chunks, finish), **setup) == whole, chunks
    return whole
