"""Spans wait in a queue while a collector is down, so what they hold of a request is small whatever its shape."""

import json

import pytest

from gateway.capture import Capture
from gateway.telemetry.content import attributes
from normalizers.events import CallDelta, Text
from normalizers.request.kinds import ChatRequest, CompletionRequest


@pytest.mark.parametrize("letter", ["a", "😀", "\0"])
def test_a_huge_conversation_keeps_its_end_and_stays_small(letter):
    long = letter * 10_000
    calls = [{"id": long, "function": {"name": long, "arguments": long}}] * 20
    turns = [{"role": "assistant", "content": long, "tool_calls": calls}, {"role": "tool", "tool_call_id": long}] * 20
    events = [Text(choice=n, text=long) for n in range(20)]
    events += [CallDelta(choice=0, index=n, id=long, name=long, arguments=long) for n in range(20)]
    chat = ChatRequest({"messages": [*turns, {"role": "user", "content": "Last."}]})
    for request in (chat, CompletionRequest({"prompt": [long] * 20 + ["Last."]})):
        found = attributes(Capture(request=request, events=events))
        assert max(len(text.encode()) for text in found.values()) < 48 << 10
        assert json.loads(found["gen_ai.input.messages"])[-1]["parts"] == [{"type": "text", "content": "Last."}]
        assert json.loads(found["gen_ai.output.messages"])[0]["parts"][0]["content"] == long[:4096]
