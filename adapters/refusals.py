"""Errors that name their own cure. Those that many servers share are here, and an adapter lists its own.

The gateway adds the cure to the deployment's needs and tries again. It gives up on a cure that leaves the request as it
was, and remembers one that worked, unless that is true of one request only.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from adapters.failures import BackendError, own_words
from normalizers.needs import DISPENSABLE, AnyNeed, Need, Without
from normalizers.request import effort
from normalizers.request.kinds import Request


class Refused(NamedTuple):
    """What a cure can be worked out from."""

    match: re.Match[str]
    said: BackendError
    request: Request
    """As it was sent, with the needs that it had been fitted to."""


@dataclass(frozen=True, slots=True)
class Refusal:
    """Words of an error, and what cures it."""

    pattern: str
    """A regular expression, in any case, for the error's code, type and message."""
    cure: AnyNeed | Callable[[Refused], AnyNeed | None]

    def cure_of(self, words: str, said: BackendError, request: Request) -> AnyNeed | None:
        match = re.search(self.pattern, words, re.IGNORECASE | re.DOTALL)
        if match is None:
            return None
        return self.cure(Refused(match, said, request)) if callable(self.cure) else self.cure


def find_cure(own: Iterable[Refusal], said: BackendError, request: Request) -> AnyNeed | None:
    """The first that fits and has not been tried, so several for the same words are tried in turn."""
    words = own_words(said)
    cures = [cure for refusal in (*own, *_SHARED) if (cure := refusal.cure_of(words, said, request))]
    untried = [cure for cure in cures if cure not in request.needs]
    return next(iter(untried or cures), None)


def _without_the_field(refused: Refused) -> AnyNeed | None:
    said = refused.said
    if not 400 <= said.status < 500:
        return None
    named = [said.param, *re.findall(r"""(?:['"`]|body\.|: )(\w+)(?:['"`:]|$)""", said.message)]
    if "max_completion_tokens" in named:
        return Need.MAX_TOKENS
    return next((Without(name) for name in named if name in DISPENSABLE), None)


def _another_effort(refused: Refused) -> AnyNeed | None:
    """The error names the level that was sent, or lists those that would do."""
    sent = refused.request.body.get("reasoning_effort")
    if sent not in effort.LEVELS or not 400 <= refused.said.status < 500:
        return None
    named = set(re.findall(r"\w+", refused.match.string)).intersection(effort.LEVELS)
    listed = named - {sent}
    if len(listed) > 1:
        return effort.refused(set(effort.LEVELS) - listed)
    return effort.refused([sent]) if sent in named else None


_SHARED = (
    Refusal(
        r"--tool-call-parser|requires --jinja|does not support tools|tools? (calling |use )?(is|are) not supported"
        r"|does not match the expected .{1,40} format|Failed to parse input at pos|error parsing tool call"
        r"|tool parser|ToolParser|KeyError: '<",
        Need.TOOLS_IN_PROMPT,
    ),
    Refusal(r"Invalid tool_choice type", Need.NO_NAMED_CHOICE),
    Refusal(r"System role not supported|does not support 'system'", Need.NO_SYSTEM_ROLE),
    Refusal(r"System message must be at the beginning", Need.SYSTEM_FIRST),
    Refusal(r"roles must alternate|Unexpected role 'user' after role 'tool'", Need.ALTERNATING_ROLES),
    Refusal(
        r"IDs should be alphanumeric|with a length of 9|tool_calls\[\d+\]\.id': string too long", Need.SHORT_CALL_IDS
    ),
    Refusal(r"only supports single tool-calls", Need.SINGLE_CALLS),
    Refusal(r"unknown variant `developer`|(role|support).{0,20}['\"`]developer", Need.NO_DEVELOPER_ROLE),
    Refusal(
        r"reasoning_content.{0,60}(must be passed back|is missing)|Missing `reasoning_content`", Need.PAST_REASONING
    ),
    Refusal(
        r"assistant\.reasoning(_content)?\b|reasoning_content.{0,20}(is unsupported|not permitted)",
        Need.NO_PAST_REASONING,
    ),
    Refusal(r"Use 'max_completion_tokens' instead", Need.MAX_COMPLETION_TOKENS),
    Refusal(r"reasoning[_. ]effort|think value", _another_effort),
    Refusal(
        r"extra_forbidden|extra inputs|unsupported|not supported|unknown (field|parameter|name)|unrecognized"
        r"|not permitted",
        _without_the_field,
    ),
)
