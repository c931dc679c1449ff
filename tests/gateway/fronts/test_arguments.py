"""Of a call's arguments, Anthropic's SDK gets all that it can parse and nothing else."""

import json

import pytest
from pydantic_core import from_json

from gateway.fronts.messages.arguments import ObjectPrefix
from tests.gateway.fronts.apis import LEAST, TOOL, anthropic_sdk, call, streamed

SOUND = [
    "{}",
    ' { "a" : [ ] ,\n"b":{ }}',
    json.dumps({"a": [0, -1.5e-20, 10**30, True, None, [{"": False}], float("-inf")], 'b"\\': "\n\U0001f600}"}),
]
FAULTS = [
    ("", "Rome"),
    ("", "[1]"),
    ("{", "'a': 1}"),
    ('{"a": "b", "c": ', "Rome}"),
    ('{"a": 1, "c": "d', '\ne"}'),
    ('{"a": "', '\\x"}'),
    ('{"a": ', "01}"),
    ('{"a": [1,', "]}"),
    ('{"a": [1', "}"),
    ('{"a": 1,', "}"),
    ('{"a" ', '"b"}'),
    ('{"a": "b"', ': "c"}'),
    ('{"a": 1}', '{"b": 2}'),
]


@pytest.mark.parametrize(("sound", "rest"), [*((text, "") for text in SOUND), *FAULTS])
def test_it_stops_at_the_first_fault_at_every_split(sound, rest):
    text = sound + rest
    for pieces in [text, *([text[:at], text[at:]] for at in range(len(text)))]:
        prefix, passed = ObjectPrefix(), ""
        for piece in pieces:
            passed += prefix.feed(piece)
            assert not passed.strip() or isinstance(from_json(passed.encode(), allow_partial=True), dict)
        assert passed == sound


async def test_the_sdks_helper_assembles_the_unstreamed_input(rig):
    weir, asked = await rig.weir(), {"model": "m", "tools": [TOOL], **LEAST["messages"]}
    reasons = set()
    async with anthropic_sdk(weir) as client:
        for sound, rest in FAULTS:
            weir.backend.replies = [streamed(call(0, sound, "get_weather"), call(0, rest), finish="tool_calls")]
            async with client.messages.stream(**asked) as stream:
                both = await stream.get_final_message(), await client.messages.create(**asked)
            assert both[0].content[0].input == both[1].content[0].input, sound
            assert both[0].stop_reason == both[1].stop_reason
            reasons.add(both[0].stop_reason)
    assert reasons == {"max_tokens", "tool_use"}  # A few of the faults are slips that weir mends.
