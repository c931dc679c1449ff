"""The small conversations that a server is asked to render. Their words are ones that no template holds."""

from normalizers.codec import Json, show
from normalizers.dialects.grammar import Call
from normalizers.dialects.probes import IDS, PROBES, TOOLS

QUESTION = "zqquestion"
ANSWER = "zqanswer"
THOUGHT = "zqthought"
RESULT = "zqresult"
NEXT_QUESTION = "zqnext"

_TOOLS = [
    {"type": "function", "function": {"name": name, "description": "A probe.", "parameters": schema}}
    for name, schema in TOOLS.items()
]
_REASONING = {"reasoning_content": THOUGHT, "reasoning": THOUGHT}
_THINKING_ON = {"chat_template_kwargs": {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"}}


def _conversation(*turns: Json) -> Json:
    """Without tools some servers choose another template."""
    return {"messages": [{"role": "user", "content": QUESTION}, *turns], "tools": _TOOLS}


def answering(content: str = ANSWER, **fields: str) -> Json:
    """A question follows, since a server may take a last assistant's turn for one that it is to continue."""
    answer = {"role": "assistant", "content": content, **fields}
    return _conversation(answer, {"role": "user", "content": NEXT_QUESTION})


def _calling(calls: list[Call], content: str = "", **fields: str) -> Json:
    made, results = [], []
    for call in calls:
        function = {"name": call.name, "arguments": show(call.arguments)}
        made.append({"id": IDS[call.number], "type": "function", "function": function})
        results.append({"role": "tool", "tool_call_id": IDS[call.number], "name": call.name, "content": RESULT})
    return _conversation({"role": "assistant", "content": content, "tool_calls": made, **fields}, *results)


USUAL = {
    "prompt": _conversation(),
    "answer": answering(),
    **{name: _calling(calls) for name, calls in PROBES.items()},
    "answer, call": _calling(PROBES["strings"], ANSWER),
    "thought, call": _calling(PROBES["strings"], **_REASONING),
    "thought, answer beside a call": _calling(PROBES["strings"], ANSWER, **_REASONING),
}

_LAST_TURN = _conversation({"role": "assistant", "content": ANSWER, **_REASONING}) | {"add_generation_prompt": False}
FOR_REASONING = {
    "thought, answer": answering(**_REASONING),
    "switched prompt": USUAL["prompt"] | _THINKING_ON,
    "switched thought, call": USUAL["thought, call"] | _THINKING_ON,
    "switched thought, answer": _LAST_TURN | _THINKING_ON,
}
"""For a template whose reasoning tags the usual ones do not show."""

WITH_THOUGHT = [name for name in (*USUAL, *FOR_REASONING) if "thought" in name]
