"""The words from which random replies are built, so that they run into markers and near misses all the time."""

import re

from normalizers.dialects.catalog import BARE_JSON
from normalizers.dialects.grammar import Call
from tests.normalizers.replies import TOOLS

PLAIN = (
    "a",
    "Hi",
    " ",
    "\n",
    "\n\n",
    "`",
    "```",
    "~~~",
    '"',
    "\\",
    "{",
    "}",
    "[",
    "]",
    "<",
    ">",
    ",",
    "é",
    "END",
    "wx",
)
CALLS = [Call("wx", {"city": "Oslo"}), Call("write", {"text": "a\n", "append": True, "more": [1, {"b": None}]})]
SETUPS = (
    {},
    {"tools": TOOLS},
    {"tools": TOOLS, "stop": ["END", "\n\n"]},
    {"tools": TOOLS, "opened": True},
    {"tools": TOOLS, "response_format": {"type": "json_object"}},
    {"tools": TOOLS, "modes": {"reasoning_tags": "observe", "end_of_turn": "observe"}},
    {"prompt": "<|begin_of_text|>Hi", "stop": ["END OF IT"]},
)


def markers(profile):
    blocks = [tag for block in profile.thinking for tag in (block.opener, *block.closers, *(block.answer or ()))]
    tokens = (*profile.end_tokens, *profile.soft_end_tokens, *profile.headers, *profile.bare_headers)
    return [*tokens, *blocks, *profile.sections]


def words(profile):
    """Markers, whole calls, each half of a call, and a call's tags."""
    calls = [dialect.write(some) for dialect in (*profile.dialects, BARE_JSON) for some in (CALLS[:1], CALLS)]
    halves = [half for call in calls for half in (call[: len(call) // 2], call[len(call) // 2 :])]
    tags = [tag for call in calls for tag in re.findall(r"<[^<>]+>|\[\w+\]", call)]
    return list(dict.fromkeys([*PLAIN, *markers(profile), "<|eot_id|>", *calls, *halves, *tags]))
