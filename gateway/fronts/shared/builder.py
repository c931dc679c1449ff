"""A chat request, while it is put together from a request in another API.

A malformed value is refused at once. What is sound but cannot be said in a chat is only noted, since a target that
speaks the client's API needs no translation.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from gateway.fronts.shared.field import JsonField
from gateway.serving.native import TranslationLosses
from normalizers.codec import Json
from normalizers.errors import GatewayError, invalid, quoted
from normalizers.repairs import Repair
from normalizers.request.kinds import SEALS, ChatRequest

SEAL_MARK = "weir:"
"""Begins a signature that weir wrote, which no vendor could read."""
Part = str | Json

_OF_CHATS_ALONE = frozenset(
    {"messages", "prompt", "n", "best_of", "use_beam_search", "echo", "functions", "function_call", "stream_options"}
    | {"logprobs", "top_logprobs", "max_tokens", "max_completion_tokens"}
)
"""No other API may pass these through: its reply has no place for what they ask, or it has its own word for them."""
_PLACE = re.compile(r"\w+(\[\d+\])?")


class FieldRule(Enum):
    """What becomes of a field that a chat does not simply have too."""

    READ = auto()  # The front's own code sees to it.
    DROPPED = auto()
    REFUSED = auto()


Fields = Mapping[str, str | FieldRule]
"""A string is the field's name in a chat. A field that is not listed goes only to self-hosted servers."""


def kept(names: str) -> Fields:
    return {name: name for name in names.split()}


def ruled(fate: FieldRule, names: str) -> Fields:
    return dict.fromkeys(names.split(), fate)


OF_OPEN_MODELS = kept("top_k min_p repetition_penalty frequency_penalty presence_penalty seed chat_template_kwargs")


@dataclass(slots=True)
class Turn:
    """All that the assistant says before someone else speaks."""

    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    seals: list[str] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)

    def think(self, text: str, signature: str) -> None:
        if text:
            self.thoughts.append(text)
        if signature.startswith(SEAL_MARK) and signature != SEAL_MARK:
            self.seals.append(signature.removeprefix(SEAL_MARK))

    def call(self, call_id: str, name: str, arguments: str) -> None:
        self.calls.append({"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}})

    def fields(self) -> Json:
        more = {"reasoning_content": "\n\n".join(self.thoughts), SEALS: ".".join(self.seals), "tool_calls": self.calls}
        return {"content": "\n\n".join(filter(None, self.texts))} | {name: v for name, v in more.items() if v}


class ChatBuilder:
    """The chat so far, with what the translation has lost."""

    def __init__(self, body: Json, fields: Fields, names: Mapping[str, str]) -> None:
        """`names` has the client's word for each field of the chat that the front's own code fills."""
        self.chat: Json = {}
        self.messages: list[Json] = []
        self.tools: list[Json] = []
        self.losses = TranslationLosses()
        self._names = {to: name for name, to in fields.items() if isinstance(to, str) and to != name} | dict(names)
        self._turn: Turn | None = None
        self._unanswered: set[str] = set()  # The ids of the last turn's calls.
        self._media: list[Part] = []  # From the results so far.
        self._waiting: list[tuple[JsonField, Json]] = []  # What was said before the last turn's results were all in.
        self.loaded: set[str] = set()
        """The tools that the history has found or called, which so are no longer deferred."""
        self.withdrawn: set[str] = set()
        """Those that the history has taken away."""
        for name, value in body.items():
            if value is not None:
                self._take_field(name, value, fields)

    def _take_field(self, name: str, value: object, fields: Fields) -> None:
        rule = fields.get(name, FieldRule.DROPPED if name in _OF_CHATS_ALONE else None)
        if isinstance(rule, str):
            self.chat[rule] = value
        elif rule is None and name not in self._names:
            self.chat[name] = value
            self.losses.unknown.append(name)
        elif rule in (None, FieldRule.DROPPED) and value and value not in ("auto", "disabled"):
            self.lose(Repair.FIELD_DROPPED)
        elif rule is FieldRule.REFUSED and value:
            self.refuse(JsonField(value, name))

    def lose(self, repair: Repair) -> None:
        self.losses.repairs[repair] = None

    def refuse(self, node: JsonField, kind: str = "") -> None:
        self.losses.refusal = self.losses.refusal or _beyond(node, kind)

    def drop_builtin(self, node: JsonField, kind: str) -> None:
        self.losses.builtin = self.losses.builtin or _beyond(node, kind)

    def offer(self, node: JsonField, name: str, description: str, schema: Json, strict: bool = False) -> None:
        self._names[f"tools[{len(self.tools)}]"] = node.path
        function: Json = {"name": name}
        if description:
            function["description"] = description
        function["parameters"] = schema or {"type": "object", "properties": {}}
        if strict:
            function["strict"] = True
        self.tools.append({"type": "function", "function": function})

    def say(self, node: JsonField, role: str, parts: list[Part]) -> None:
        """A chat has nothing between a call and its result, but agents put notes and images there."""
        self._end_turn()
        self._waiting.append((node, {"role": role, "content": _content(parts)}))
        if not self._unanswered:
            self._end_results()

    @property
    def latest(self) -> Json:
        return self._waiting[-1][1] if self._waiting else self.messages[-1]

    def turn(self, node: JsonField) -> Turn:
        if self._turn is None:
            self._end_results()
            self._add(node, {"role": "assistant"})
            self._turn = Turn()
        return self._turn

    def result(self, node: JsonField, call_id: str, parts: list[Part]) -> None:
        """Few backends take an image from a tool, so the user shows it once all results are in."""
        self._end_turn()
        if self._waiting and call_id not in self._unanswered:
            self._end_results()
        self._unanswered.discard(call_id)
        texts: list[Part] = [part for part in parts if isinstance(part, str)]
        if media := [part for part in parts if not isinstance(part, str)]:
            self._media += [f"From the result of the call {call_id}:", *media]
            texts = texts or ["(attached below)"]
        self._add(node, {"role": "tool", "tool_call_id": call_id, "content": _content(texts)})

    def request(self) -> ChatRequest:
        if (turn := self._turn) and turn.thoughts and not (any(turn.texts) or turn.calls):
            self.lose(Repair.HISTORY_REASONING)  # An agent asks again after such a reply. It is no prefill.
            self._turn = Turn()
        self._end_turn()
        self._end_results()
        if not self.messages:
            name = self._names["messages"]
            if not self.losses.refusal and not self.losses.builtin:
                raise invalid(name, f"`{name}` must not be empty.")
            self.losses.refusal = self.losses.refusal or self.losses.builtin
            self.messages.append({"role": "user", "content": ""})
        if self.tools:
            return ChatRequest(self.chat | {"messages": self.messages, "tools": self.tools})
        if self.chat.get("tool_choice") not in (None, "auto", "none"):
            self.lose(Repair.IDLE_FIELD)
            self.losses.refusal = self.losses.refusal or self.losses.builtin
        return ChatRequest(self.chat | {"messages": self.messages}).changed("tool_choice", "parallel_tool_calls")

    def in_own_words(self, error: GatewayError) -> GatewayError:
        """The error, naming the client's field and not the chat's."""
        param = error.param
        if error.relayed or param is None or error in (self.losses.refusal, self.losses.builtin):
            return error
        found = _PLACE.match(param)
        place = found[0] if found else param
        name = self._names.get(place) or self._names.get(place.partition("[")[0], param)
        message = error.message.replace(f"`{param}`", f"`{name}`")
        for theirs in re.findall(r"`(\w+)`", message):
            message = message.replace(f"`{theirs}`", f"`{self._names.get(theirs, theirs)}`")
        return replace(error, message=message, param=name)

    def _add(self, node: JsonField, message: Json) -> None:
        self._names[f"messages[{len(self.messages)}]"] = node.path
        self.messages.append(message)

    def _end_turn(self) -> None:
        if self._turn:
            self.messages[-1] |= self._turn.fields()
            self._unanswered, self._turn = {call["id"] for call in self._turn.calls}, None

    def _end_results(self) -> None:
        if self._media:
            source = JsonField(None, self._names[f"messages[{len(self.messages) - 1}]"])
            self._add(source, {"role": "user", "content": _content(self._media)})
        for node, message in self._waiting:
            self._add(node, message)
        self._unanswered, self._media, self._waiting = set(), [], []


def _content(parts: list[Part]) -> str | list[Json]:
    """A string where it can be, since many templates take nothing else."""
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) == len(parts):
        return "\n\n".join(texts)
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]


def _beyond(node: JsonField, kind: str) -> GatewayError:
    what = f"`{node.path}`, of the type {quoted(kind)}," if kind else f"`{node.path}`"
    message = f"{what} cannot be translated for this model's backend. Leave it out, or use the API's own vendor."
    return invalid(node.path, message, "unsupported_value" if kind else "unsupported_parameter")
