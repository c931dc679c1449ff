"""OpenAI's messages as turns of typed parts, in the order that the other protocols all demand.

User and assistant alternate, the user first. No turn and no text is blank. The results of a turn's calls open the next
turn, in the order of the calls.
"""

import hashlib
import re
from dataclasses import dataclass, field
from itertools import takewhile

from adapters.base import cannot
from adapters.lookup import dig, text_at
from adapters.translation.media import Media, read_media
from adapters.translation.names import sent_name
from normalizers.codec import Json, as_object, show
from normalizers.errors import invalid, quoted
from normalizers.repairs import Repair, Repairs
from normalizers.request.history import calls_of, parts_of, reasoning_of
from normalizers.request.kinds import SEALS, ChatRequest, tool_name

NO_MESSAGE = "(no message)"
_SYSTEM = ("system", "developer")
_ROLES = (*_SYSTEM, "user", "assistant", "tool")


@dataclass(frozen=True, slots=True)
class CachePoint:
    """All that comes before it may be cached."""

    ttl: str = ""


@dataclass(frozen=True, slots=True)
class Call:
    """A past call of a tool."""

    id: str
    name: str
    arguments: Json


@dataclass(frozen=True, slots=True)
class Result:
    """What a tool answered."""

    call: Call
    parts: list[str | Media]


Part = str | Media | CachePoint | Call | Result


@dataclass(slots=True)
class Turn:
    """All that one side says before the other speaks."""

    role: str
    parts: list[Part]
    seals: list[Json] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ConversationRules:
    """What a model takes, on one backend."""

    server: str
    media: str
    """A pattern of MIME types."""
    names: str
    """A pattern of tools' names."""
    links: bool = True
    caches: bool = True
    prefill: bool = False
    """It goes on with a final assistant turn."""
    calls: bool = True
    """Without this, past calls and results are told as text."""
    call_id: str = ""
    """A pattern, if ids are checked. They must then be distinct as well."""


def cache_points(holder: Json, allowed: bool, repairs: Repairs) -> list[CachePoint]:
    """The hint on a part, a message or a tool, in Anthropic's spelling or OpenAI's."""
    if not (holder.get("cache_control") or holder.get("prompt_cache_breakpoint")):
        return []
    if not allowed and repairs.fire(Repair.FIELD_DROPPED):
        return []
    return [CachePoint(text_at(holder, "cache_control", "ttl"))]


class Conversation:
    """A request's messages, as a system prompt and turns."""

    def __init__(self, request: ChatRequest, rules: ConversationRules, repairs: Repairs) -> None:
        self.system: list[Part] = []
        self.turns: list[Turn] = []
        self._rules, self._repairs = rules, repairs
        self._ids: set[str] = set()
        self._awaited: list[tuple[str, Call]] = []
        leading = len(list(takewhile(lambda message: message["role"] in _SYSTEM, request.messages)))
        for at, message in enumerate(request.messages):
            self._read(message, f"messages[{at}]", at < leading)
        if (not self.turns or self.turns[0].role != "user") and repairs.fire(Repair.ROLE_ORDER):
            self.turns.insert(0, Turn("user", [NO_MESSAGE]))
        if self.turns and self.turns[-1].role == "assistant":
            self._end_after_assistant(request)
        if self.turns:
            self._cache_whole_prompt(request)

    @property
    def loop_start(self) -> Turn | None:
        """If the conversation ends in the middle of a tool loop, the assistant's first turn of that loop."""
        start, at = None, len(self.turns) - 1
        while at > 0 and isinstance(self.turns[at].parts[0], Result):
            start, at = self.turns[at - 1], at - 2
        return start

    def instruct(self, instruction: str) -> None:
        """Adds weir's own words to the last user turn, after any cache point, so that the prefix stays as it was."""
        user_turns = [turn for turn in self.turns if turn.role == "user"]
        if instruction and user_turns:
            user_turns[-1].parts.append(instruction)

    def _read(self, message: Json, param: str, leading: bool) -> None:
        role, repairs = message["role"], self._repairs
        if role == "function" or message.get("function_call"):
            raise cannot(self._rules.server, param, "Use `tool_calls` and the role `tool`")
        if role not in _ROLES:
            raise cannot(self._rules.server, f"{param}.role", f"Use one of {', '.join(_ROLES)}")
        if message.get("name") and role != "tool":
            repairs.fire(Repair.FIELD_DROPPED)
        parts = self._content(message, param, takes_media=not leading and role != "assistant")
        if role == "assistant":
            parts += self._calls(message, param)
            if reasoning_of(message) and SEALS not in message:
                repairs.fire(Repair.HISTORY_REASONING)
        elif role == "tool":
            parts = self._result(message["tool_call_id"], parts, param)
        elif role in _SYSTEM and not leading:
            repairs.fire(Repair.SYSTEM_MESSAGE)  # Moved to the front, it would change the prefix.
        if not parts and not leading and repairs.fire(Repair.HISTORY_CONTENT) and role == "user":
            parts = [NO_MESSAGE]
        if parts:
            parts += cache_points(message, self._rules.caches, repairs)
        if leading:
            self.system += parts
        elif parts and role == "assistant":
            self._add(Turn(role, parts, list(message.get(SEALS) or ())))
        elif parts:
            self._add(Turn("user", parts))

    def _add(self, turn: Turn) -> None:
        if self.turns and self.turns[-1].role == turn.role:
            self.turns[-1].parts += turn.parts
            self.turns[-1].seals += turn.seals
        else:
            self.turns.append(turn)
        if isinstance(turn.parts[0], Result) and not self._awaited:
            self._order_results()

    def _order_results(self) -> None:
        places = {id(part): at for at, part in enumerate(self.turns[-2].parts)}

        def place(part: Part) -> int:
            return places.get(id(part.call), 0) if isinstance(part, Result) else len(places)

        self.turns[-1].parts.sort(key=place)

    def _content(self, message: Json, param: str, takes_media: bool) -> list[Part]:
        content = message.get("content") or text_at(message, "refusal")
        parts: list[Part] = []
        for at, part in enumerate(parts_of(content)):
            if part["type"] not in ("text", "refusal"):
                parts.append(self._media(part, f"{param}.content[{at}]", takes_media))
            elif text_at(part, part["type"]).strip():
                parts.append(part[part["type"]])
            if parts:
                parts += cache_points(part, self._rules.caches, self._repairs)
        return parts

    def _media(self, part: Json, param: str, allowed: bool) -> Media:
        media, rules = read_media(part, param, self._repairs), self._rules
        if not allowed:
            problem = "takes only text from this role"
        elif media.url and not rules.links:
            problem = "takes no link, and weir fetches none: send a base64 `data:` URL"
        elif not re.fullmatch(rules.media, media.mime):
            problem = f"does not take {quoted(media.mime)}"
        else:
            if text_at(part, "image_url", "detail") not in ("", "auto"):
                self._repairs.fire(Repair.FIELD_DROPPED)
            return media
        raise invalid(param, f"`{param}` cannot be sent: {rules.server} {problem}.", "unsupported_value")

    def _calls(self, message: Json, param: str) -> list[Part]:
        self._awaited = [(call["id"], self._call(call, param)) for call in calls_of(message)]
        if self._awaited and not self._rules.calls and self._repairs.fire(Repair.HISTORY_CONTENT):
            return [f"Tool call: {call.name}({show(call.arguments)})" for _, call in self._awaited]
        return [call for _, call in self._awaited]

    def _call(self, call: Json, param: str) -> Call:
        if "function" not in call:
            raise cannot(self._rules.server, f"{param}.tool_calls", "Send only calls of functions")
        given = dig(call, "function", "arguments")
        arguments = as_object(given) if isinstance(given, str) else given
        if arguments is None:
            self._repairs.fire(Repair.HISTORY_ARGUMENTS)
        call_id, pattern = call["id"], self._rules.call_id
        unfit = pattern and (call_id in self._ids or not re.fullmatch(pattern, call_id))
        if unfit and self._repairs.fire(Repair.HISTORY_CALL_IDS):
            call_id = "call_" + hashlib.sha256(f"{len(self._ids)} {call_id}".encode(errors="replace")).hexdigest()[:24]
        self._ids.add(call_id)
        return Call(call_id, sent_name(tool_name(call), self._rules.names, self._repairs), arguments or {})

    def _result(self, call_id: str, parts: list[Part], param: str) -> list[Part]:
        at = next((at for at, (given, _) in enumerate(self._awaited) if given == call_id), None)
        if at is None:
            raise invalid(f"{param}.tool_call_id", f"`{param}` answers no call of the message before it.")
        _, call = self._awaited.pop(at)
        if not self._rules.calls and self._repairs.fire(Repair.HISTORY_CONTENT):
            return [f"Tool result of {call.name}:", *parts]
        content = [part for part in parts if isinstance(part, str | Media)]
        return [Result(call, content), *(part for part in parts if isinstance(part, CachePoint))]

    def _end_after_assistant(self, request: ChatRequest) -> None:
        if self._rules.prefill:
            self._trim_prefill(self.turns[-1])
        elif request.body.get("continue_final_message"):
            raise cannot(f"This model on {self._rules.server}", "continue_final_message")
        elif self._repairs.fire(Repair.PREFILL):
            self.turns.append(Turn("user", ["(continue)"]))

    def _trim_prefill(self, turn: Turn) -> None:
        turn.seals = []
        at = max(at for at, part in enumerate(turn.parts) if not isinstance(part, CachePoint))
        text = turn.parts[at]
        if isinstance(text, str) and text != text.rstrip() and self._repairs.fire(Repair.PREFILL):
            turn.parts[at] = text.rstrip()

    def _cache_whole_prompt(self, request: ChatRequest) -> None:
        """If the request asks for that, or has a `prompt_cache_key` and no other hint."""
        parts = [*self.system, *(part for turn in self.turns for part in turn.parts)]
        implied = request.body.get("prompt_cache_key") and not any(isinstance(part, CachePoint) for part in parts)
        hint = {"cache_control": request.body.get("cache_control") or implied}
        self.turns[-1].parts += cache_points(hint, self._rules.caches, self._repairs)
