"""Errors that name their own cure. Those that many servers share are here, and an adapter lists its own.

The gateway adds the cure to the deployment's needs and tries again. It gives up on a cure that leaves the request as it
was, and remembers one that worked, unless that is true of one request only.
"""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from adapters.failures import BackendError, own_words
from normalizers.errors import GatewayError
from normalizers.needs import DISPENSABLE, AnyNeed, Need, Without
from normalizers.request import effort, history, limits, omissions, schemas
from normalizers.request.kinds import ChatRequest, Generation, Request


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
    """The first that fits and has not been tried, so several for the same words are tried in turn.

    That ends at one which changes nothing, so all but the last should check that they would.
    """
    words = own_words(said)
    found = (refusal.cure_of(words, said, request) for refusal in (*own, *_SHARED))
    cures = list(filter(None, found))
    if request.body.get("chat_template"):  # What a client's own template refuses says nothing of the server's.
        cures = [cure for cure in cures if cure not in _OF_A_TEMPLATE]
    untried = [cure for cure in cures if cure not in request.needs]
    return next(iter(untried or cures), None)


def blame_load(error: GatewayError) -> None:
    """A full server is a healthy one. Like a rate limit, it calls for another target or a later try."""
    error.status, error.code, error.retryable, error.cure = 429, "backend_overloaded", True, None


def blame_prompt(error: GatewayError, message: str) -> None:
    error.status, error.code, error.retryable, error.param = 400, "context_length_exceeded", False, None
    error.message = message


def without_keywords(keywords: Collection[str], request: Request, once: bool = False) -> AnyNeed | None:
    """For a refusal of the request's schemas, if they have any of these keywords."""
    known = schemas.REMOVABLE.intersection(keywords)
    if not schemas.would_change(request, lambda schema: schemas.without(schema, known.__contains__)):
        return None
    return schemas.refused(known, once)


def without_constraints(refused: Refused) -> AnyNeed | None:
    """The last resort for a schema. Nobody knows what was wrong with it, so there is nothing to remember."""
    return without_keywords(schemas.CONSTRAINTS, refused.request, once=True)


def _without_unknown_keywords(refused: Refused) -> AnyNeed | None:
    return without_keywords(re.findall(r"Unknown name \W{1,2}?([$\w]+)", refused.said.message), refused.request)


def _without_the_keyword_here(refused: Refused) -> AnyNeed | None:
    """It may be permitted in other places."""
    return without_keywords([refused.match[1]], refused.request, once=True)


def _if_it_changes(
    step: Callable[[history.Messages], history.Messages], need: Need
) -> Callable[[Refused], Need | None]:
    def cure(refused: Refused) -> Need | None:
        request = refused.request
        changes = isinstance(request, ChatRequest) and step(request.messages) != request.messages
        return need if changes else None

    return cure


def _tools_in_prompt(refused: Refused) -> Need | None:
    """A parser may also stumble over a reply to a chat without tools, which says nothing of those with them."""
    request = refused.request
    has_tools = isinstance(request, ChatRequest) and (request.tools or any(request.past_calls()))
    return Need.TOOLS_IN_PROMPT if has_tools else None


def _if_no_tool_is_taken(refused: Refused) -> Need | None:
    """Not if the server only lacks one kind of tool, or one way to call them."""
    request = refused.request
    if not isinstance(request, ChatRequest):
        return None
    kinds = {"parallel", "strict", *(tool["type"] for tool in request.tools)} - {"function"}
    if kinds.intersection(re.findall(r"\w+", refused.match.string.lower())):
        return None
    return _tools_in_prompt(refused)


def _without_past_reasoning(refused: Refused) -> Need | None:
    """Not if one client has put something other than text there."""
    request = refused.request
    if isinstance(request, ChatRequest) and not history.has_malformed_reasoning(request.messages):
        return Need.NO_PAST_REASONING
    return None


def _whole_characters(refused: Refused) -> Need | None:
    body = refused.request.body
    return Need.WHOLE_CHARACTERS if history.with_whole_characters(body) != body else None


def _another_last_turn(refused: Refused) -> Need | None:
    """Not for a client that has asked for that very turn to be continued."""
    return None if refused.request.body.get("continue_final_message") else Need.NO_PREFILL


def _another_format(refused: Refused) -> Need | None:
    request = refused.request
    if not isinstance(request, ChatRequest) or not request.wants_json:
        return None
    if request.body["response_format"]["type"] == "json_schema":
        return Need.NO_JSON_SCHEMA
    return Need.NO_JSON_OBJECT


def _fewer_stops(refused: Refused) -> AnyNeed | None:
    most = re.search(r"(?:at most|maximum length|maximum number of items is|up to) (\d{1,4})\b", refused.said.message)
    request = refused.request
    if most and isinstance(request, Generation) and len(request.stops) > int(most[1]):
        return limits.stops_of_at_most(int(most[1]))
    return None


def _without_the_field(refused: Refused) -> AnyNeed | None:
    said = refused.said
    if not 400 <= said.status < 500:
        return None
    named = [said.param, *re.findall(r"""(?:['"`]|body\.|: )(\w+)(?:['"`:]|$)""", said.message)]
    if "max_completion_tokens" in named:
        return Need.MAX_TOKENS
    field = next((name for name in named if name in DISPENSABLE), None)
    if field is None:
        return None
    return omissions.for_this_request(field) if _OF_A_VALUE.search(refused.match.string) else Without(field)


def _another_effort(refused: Refused) -> AnyNeed | None:
    """The error names the level that was sent, or lists those that would do."""
    sent = refused.request.body.get("reasoning_effort")
    if sent not in effort.LEVELS or not 400 <= refused.said.status < 500:
        return None
    named = set(re.findall(r"\w+", refused.match.string)).intersection(effort.LEVELS)
    listed = named - {sent}
    once = "tool" in refused.match.string  # It may take the level with other tools, or with none.
    if len(listed) > 1:
        return effort.refused(set(effort.LEVELS) - listed, once)
    return effort.refused([sent], once) if sent in named else None


_OF_A_TEMPLATE = frozenset(
    {Need.NO_SYSTEM_ROLE, Need.SYSTEM_FIRST, Need.ALTERNATING_ROLES, Need.SHORT_CALL_IDS, Need.SINGLE_CALLS}
)
_OF_A_VALUE = re.compile(r"(unsupported|invalid)[ _]value|supported values", re.IGNORECASE)
_REASONING_IS_DUE = r"reasoning_content.{0,60}(must be passed back|is missing)|Missing `reasoning_content`"
_SHARED = (
    Refusal(
        r"--tool-call-parser|requires --jinja|does not match the expected .{1,40} format|Failed to parse input at pos"
        r"|error parsing tool call|tool parser|ToolParser|KeyError: '<",
        _tools_in_prompt,
    ),
    Refusal(r"does not support tools|tools? (calling |use )?(is|are) not supported", _if_no_tool_is_taken),
    Refusal(r"Invalid tool_choice type", Need.NO_NAMED_CHOICE),
    Refusal(r"System role not supported|does not support 'system'", Need.NO_SYSTEM_ROLE),
    Refusal(r"System message must be at the beginning", Need.SYSTEM_FIRST),
    Refusal(
        r"roles must alternate|must alternate between user and|Unexpected role 'user' after role 'tool'",
        Need.ALTERNATING_ROLES,
    ),
    Refusal(
        r"IDs should be alphanumeric|with a length of 9|tool_calls\[\d+\]\.id': string too long", Need.SHORT_CALL_IDS
    ),
    Refusal(r"only supports single tool-calls", Need.SINGLE_CALLS),
    Refusal(r"unknown variant `developer`|(role|support).{0,20}['\"`]developer", Need.NO_DEVELOPER_ROLE),
    Refusal(_REASONING_IS_DUE, _if_it_changes(history.with_reasoning, Need.PAST_REASONING)),
    Refusal(_REASONING_IS_DUE, Need.ALL_PAST_REASONING),
    Refusal(
        r"assistant\.reasoning(_content)?\b|reasoning_content.{0,20}(is unsupported|not permitted)",
        _without_past_reasoning,
    ),
    Refusal(r"Use 'max_completion_tokens' instead", Need.MAX_COMPLETION_TOKENS),
    Refusal(
        r"must contain either 'content' or|must have (either content|non-empty content)|'assistant' must not be empty"
        r"|content (blocks )?must (be non-|not be )empty",
        _if_it_changes(history.without_empty_turns, Need.NO_EMPTY_TURNS),
    ),
    Refusal(
        r"'content' field must be a string|messages.{0,60}(got null|value: None|is not nullable|is unsupported)"
        r"|messages.{0,60}Extra inputs|Extra inputs.{0,60}messages",
        _if_it_changes(history.without_nulls, Need.NO_NULLS),
    ),
    Refusal(r"must end with a user message|Expected last role User", _another_last_turn),
    Refusal(r"surrogate|TextEncodeInput must be|hex escape", _whole_characters),
    Refusal(r"must (contain|include) the word .json", Need.JSON_IN_PROMPT),
    Refusal(
        r"(response.format(\.type| type| of type)?|json_schema|json_object|json mode)\W{1,3}"
        r"(is unavailable|is not supported(?! (with|when) (?!(this |the )?model)))"
        r"|response_format\.type\W{1,3}must be"
        r"|does not support (response.format|json.schema|json.object|json mode)|unknown variant `json_",
        _another_format,
    ),
    Refusal(r"Unknown name .{1,40} at '(tools|generation_config)", _without_unknown_keywords),
    Refusal(r"Invalid schema.*?'([$\w]+)' is not (permitted|supported)", _without_the_keyword_here),
    Refusal(r"\bstop(_sequences)?\b", _fewer_stops),
    Refusal(r"reasoning[_. ]effort|think value", _another_effort),
    Refusal(
        r"extra_forbidden|extra inputs|unsupported|not supported|unknown (field|parameter|name)|unrecognized"
        r"|not permitted",
        _without_the_field,
    ),
)
