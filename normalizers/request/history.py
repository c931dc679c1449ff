"""Repairs to the conversation so far.

Each takes the messages and returns new ones, equal to the old if nothing was wrong. What a message becomes depends
only on it and its neighbours, never on later turns, so a growing conversation keeps its prefix and its cache hits.
"""

import hashlib
import re
from collections import Counter, deque
from collections.abc import Callable
from itertools import count, takewhile
from typing import Any

from normalizers.codec import Json, as_object, show
from normalizers.request.kinds import text_of, tool_name

Messages = list[Json]

_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_REASONING_FIELDS = ("reasoning_content", "reasoning")


def calls_of(message: Json) -> list[Json]:
    return message.get("tool_calls") or []


def joined(*contents: Any) -> Any:
    """Several contents as one, with their images."""
    contents = tuple(filter(None, contents))
    if all(isinstance(content, str) for content in contents):
        return "\n\n".join(contents)
    return [part for content in contents for part in parts_of(content)]


def parts_of(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _merge(messages: Messages, joins: Callable[[Json, Json], bool]) -> Messages:
    """Makes one message of each run of neighbours that `joins`. It has the last one's role."""
    runs: list[Messages] = []
    for message in messages:
        if runs and joins(runs[-1][-1], message):
            runs[-1].append(message)
        else:
            runs.append([message])
    return list(map(_as_one, runs))


def _as_one(run: Messages) -> Json:
    if len(run) == 1:
        return run[0]
    return run[-1] | {"content": joined(*(message.get("content") for message in run))}


def recast(content: Any, frame: Callable[[str], str]) -> Any:
    """Content with its text rewritten and its images kept."""
    images = [part for part in parts_of(content or "") if part["type"] != "text"]
    return joined(frame(text_of(content)), images)


def whole_arguments(messages: Messages) -> Messages:
    """A call that was cut off would make every later turn fail."""
    mended = messages.copy()
    for at, message in enumerate(messages):
        calls = message.get("tool_calls")
        if calls and not all(map(_is_whole, calls)):
            mended[at] = message | {"tool_calls": list(map(_made_whole, calls))}
    return mended


def _is_whole(call: Json) -> bool:
    if "function" not in call:
        return True
    arguments = call["function"].get("arguments")
    return type(arguments) is str and as_object(arguments) is not None


def _made_whole(call: Json) -> Json:
    if _is_whole(call):
        return call
    given = call["function"].get("arguments")
    arguments = show(given) if type(given) is dict else "{}"
    return call | {"function": call["function"] | {"arguments": arguments}}


def paired(messages: Messages) -> Messages:
    """Every call is followed at once by its result, and no result stands anywhere else."""
    mended: Messages = []
    orphans: Messages = []
    awaited: dict[str, int] = {}  # Ids may repeat.
    for message in messages:
        if message["role"] != "tool":
            if orphans or awaited:
                mended += _loose_ends(awaited, orphans)
                awaited, orphans = {}, []
            for call in message.get("tool_calls") or ():
                awaited[call["id"]] = awaited.get(call["id"], 0) + 1
        elif message["tool_call_id"] not in awaited:
            orphans.append(message)
            continue
        elif awaited[message["tool_call_id"]] > 1:
            awaited[message["tool_call_id"]] -= 1
        else:
            del awaited[message["tool_call_id"]]
        mended.append(message)
    if orphans or awaited:
        mended += _loose_ends(awaited, orphans)
    return mended


def _loose_ends(awaited: dict[str, int], orphans: Messages) -> Messages:
    results = [{"role": "tool", "tool_call_id": call, "content": "(no result)"} for call in Counter(awaited).elements()]
    return results + [{"role": "user", "content": recast(m.get("content"), "Tool result:\n{}".format)} for m in orphans]


def _renamed(messages: Messages, rename: Callable[[Json], str]) -> Messages:
    mended: Messages = []
    names: dict[str, deque[str]] = {}  # Ids repeat, so a result takes the first unanswered call of the turn before it.
    for message in messages:
        if calls := calls_of(message):
            names = {}
            message = message | {"tool_calls": [call | {"id": rename(call)} for call in calls]}
            for old, new in zip(calls, message["tool_calls"], strict=True):
                names.setdefault(old["id"], deque()).append(new["id"])
        elif message["role"] == "tool" and names.get(message["tool_call_id"]):
            message = message | {"tool_call_id": names[message["tool_call_id"]].popleft()}
        mended.append(message)
    return mended


def short_ids(messages: Messages) -> Messages:
    def shorten(call: Json) -> str:
        old: str = call["id"]
        if _SHORT_ID.fullmatch(old):
            return old
        return hashlib.sha256(old.encode(errors="replace")).hexdigest()[:9]

    return _renamed(messages, shorten)


def numbered_ids(messages: Messages) -> Messages:
    numbers = count()
    return _renamed(messages, lambda call: f"functions.{tool_name(call)}:{next(numbers)}")


def single_calls(messages: Messages) -> Messages:
    """Parallel calls become one turn each, in the order of the calls."""
    mended: Messages = []
    at = 0
    while at < len(messages):
        turn, calls = messages[at], calls_of(messages[at])
        results = messages[at + 1 : at + 1 + len(calls)]
        if len(calls) < 2 or Counter(m.get("tool_call_id") for m in results) != Counter(call["id"] for call in calls):
            mended.append(turn)
            at += 1
            continue
        places = {call["id"]: place for place, call in enumerate(calls)}
        ordered = sorted(results, key=lambda result: places[result["tool_call_id"]])
        for call, result in zip(sorted(calls, key=lambda call: places[call["id"]]), ordered, strict=True):
            mended += [turn | {"tool_calls": [call]}, result]
            turn = {"role": "assistant", "content": ""}
        at += 1 + len(calls)
    return mended


def without_reasoning(messages: Messages) -> Messages:
    return [{key: value for key, value in message.items() if key not in _REASONING_FIELDS} for message in messages]


def with_reasoning(messages: Messages) -> Messages:
    """What a client dropped is gone, but the field's presence is what servers check."""
    return _with_reasoning_where(calls_of, messages)


def with_reasoning_everywhere(messages: Messages) -> Messages:
    return _with_reasoning_where(lambda message: message["role"] == "assistant", messages)


def with_reasoning_under(name: str, messages: Messages) -> Messages:
    """Copies past reasoning to the field that the server reads."""
    mended = messages.copy()
    for at, message in enumerate(messages):
        has_field = "reasoning_content" in message or "reasoning" in message
        if has_field and message["role"] == "assistant" and (reasoning := reasoning_of(message)):
            mended[at] = message | {name: reasoning}
    return mended


def _with_reasoning_where(applies: Callable[[Json], object], messages: Messages) -> Messages:
    mended = messages.copy()
    for at, message in enumerate(messages):
        if applies(message):
            mended[at] = message | {"reasoning_content": reasoning_of(message)}
    return mended


def reasoning_of(message: Json) -> str:
    for key in _REASONING_FIELDS:
        text = message.get(key)
        if text and isinstance(text, str):
            return text
    return ""


def has_malformed_reasoning(messages: Messages) -> bool:
    return any(not isinstance(message.get(key), str | None) for message in messages for key in _REASONING_FIELDS)


def without_hint(holder: Json) -> Json:
    """A tool, a message or a part, without its cache hints."""
    plain = {name: value for name, value in holder.items() if name != "cache_control"}
    if isinstance(parts := plain.get("content"), list):
        plain["content"] = [without_hint(part) if isinstance(part, dict) else part for part in parts]
    return plain


def without_developer(messages: Messages) -> Messages:
    return [message | {"role": "system"} if message["role"] == "developer" else message for message in messages]


def without_system(messages: Messages) -> Messages:
    """System text joins the user turn after it, or becomes one."""
    folded = _merge(messages, lambda first, second: first["role"] == "system" and second["role"] in ("system", "user"))
    return [message | {"role": "user"} if message["role"] == "system" else message for message in folded]


def system_first(messages: Messages) -> Messages:
    """A late system message stays where it is, as the user's: moved to the front, it would change the prefix."""
    leading = list(takewhile(lambda message: message["role"] == "system", messages))
    return merged(leading) + without_system(messages[len(leading) :])


def merged(messages: Messages) -> Messages:
    """Neighbours of one role become one message."""
    return _merge(messages, lambda first, second: first["role"] == second["role"] != "tool" and not calls_of(first))


def alternating(messages: Messages) -> Messages:
    """User and assistant take turns, the user first. As templates count, calls and results are nobody's turn."""
    mended: Messages = []
    due = "user"
    for message in merged(messages):
        role = message["role"]
        if role in ("user", "assistant") and role != due:
            mended.append({"role": due, "content": "(no message)"})
            due = role
        if role == due and not calls_of(message):
            due = "user" if role == "assistant" else "assistant"
        mended.append(message)
    return mended


def _is_empty_turn(message: Json) -> bool:
    said = message.get("content") or calls_of(message) or message.get("function_call") or message.get("audio")
    return message["role"] == "assistant" and not said


def without_empty_prefill(messages: Messages) -> Messages:
    last = messages[-1]
    empty = _is_empty_turn(last) and not reasoning_of(last)
    return messages[:-1] if empty and len(messages) > 1 else messages


def without_empty_turns(messages: Messages) -> Messages:
    return [message for message in messages if not _is_empty_turn(message)] or messages


def without_prefill(messages: Messages) -> Messages:
    """Some hosts continue a last turn only if it has a flag, and then it is no mistake."""
    last = messages[-1]
    if last["role"] != "assistant" or last.get("prefix") or last.get("partial"):
        return messages
    return [*messages, {"role": "user", "content": "(continue)"}]


def without_nulls(messages: Messages) -> Messages:
    """Null content becomes an empty text."""
    mended: Messages = []
    for message in messages:
        if "content" in message and message["content"] is None:
            message = message | {"content": ""}
        message = _given(message)
        for name in ("content", "tool_calls"):
            if isinstance(message.get(name), list):
                message[name] = [_given(item) for item in message[name]]
        mended.append(message)
    return mended


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def with_instruction(messages: Messages, text: str) -> Messages:
    """At the end of the system message, which is added if there is none."""
    first = messages[0]
    if first["role"] in ("system", "developer"):
        return [first | {"content": joined(first["content"], text)}, *messages[1:]]
    return [{"role": "system", "content": text}, *messages]


def with_whole_characters(value: Any) -> Any:
    """Any JSON value, with a replacement character for each half of a surrogate pair that stands alone."""
    if isinstance(value, str):
        return _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", value)
    if isinstance(value, list):
        return [with_whole_characters(item) for item in value]
    if isinstance(value, dict):
        return {name: with_whole_characters(item) for name, item in value.items()}
    return value
