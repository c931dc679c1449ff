"""The small conversations that a server is asked to render, to find out how its template writes a turn."""

from normalizers.codec import Json, show
from normalizers.dialects.derive import FIRST, IDS, PROBES, SCHEMA, SECOND
from normalizers.dialects.grammar import Call

QUESTION, ANSWER, THOUGHT, RESULT, NEXT = "zqquestion", "zqanswer", "zqthought", "zqresult", "zqnext"

_TOOLS = [
    {"type": "function", "function": {"name": name, "description": "A probe.", "parameters": SCHEMA}}
    for name in (FIRST, SECOND)
]
_THINKING = {"reasoning_content": THOUGHT, "reasoning": THOUGHT}
_THINKING_ON = {"chat_template_kwargs": {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"}}


def _scene(*turns: Json) -> Json:
    """Without tools some servers choose another template."""
    return {"messages": [{"role": "user", "content": QUESTION}, *turns], "tools": _TOOLS}


def answering(content: str = ANSWER, **fields: str) -> Json:
    """A question follows, since a server may take a last assistant's turn for one that it is to continue."""
    return _scene({"role": "assistant", "content": content, **fields}, {"role": "user", "content": NEXT})


def _calling(calls: list[Call], content: str = "", **fields: str) -> Json:
    made = [
        {"id": IDS[call.number], "type": "function", "function": {"name": call.name, "arguments": show(call.arguments)}}
        for call in calls
    ]
    results = [
        {"role": "tool", "tool_call_id": IDS[call.number], "name": call.name, "content": RESULT} for call in calls
    ]
    return _scene({"role": "assistant", "content": content, "tool_calls": made, **fields}, *results)


USUAL = {
    "prompt": _scene(),
    "answer": answering(),
    **{name: _calling(calls) for name, calls in PROBES.items()},
    "answer, call": _calling(PROBES["strings"], ANSWER),
    "thought, call": _calling(PROBES["strings"], **_THINKING),
}

_LAST_THOUGHT = _scene({"role": "assistant", "content": ANSWER, **_THINKING}) | {"add_generation_prompt": False}
FOR_REASONING = {
    "thought, answer": answering(**_THINKING),
    "switched prompt": USUAL["prompt"] | _THINKING_ON,
    "switched thought, call": USUAL["thought, call"] | _THINKING_ON,
    "switched thought, answer": _LAST_THOUGHT | _THINKING_ON,
}
"""For a template that shows no reasoning in the usual ones."""
