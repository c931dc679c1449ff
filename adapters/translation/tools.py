"""The tools that a request offers, and the form of the answer that it asks for."""

from dataclasses import dataclass, replace
from typing import Self

from adapters.base import cannot
from adapters.lookup import dig, text_at
from adapters.translation.conversation import CachePoint, cache_points
from adapters.translation.names import sent_name
from adapters.translation.schemas import can_be_enforced, closed, with_plain_root, without_dialect
from normalizers.codec import Json
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import ChatRequest

ANSWER = "weir_answer"
"""A tool whose arguments are the reply's content. It gets JSON from a model that has no other way to promise it."""
_MOST_STRICT = 20


@dataclass(frozen=True, slots=True)
class Function:
    """A tool, under the name and with the schema that the backend gets."""

    name: str
    description: str
    schema: Json
    strict: bool = False
    cached: tuple[CachePoint, ...] = ()

    def declared(self, **fields: object) -> Json:
        declaration: Json = {"name": self.name}
        if self.description:
            declaration["description"] = self.description
        return declaration | fields


@dataclass(frozen=True, slots=True)
class OfferedTools:
    """The tools that a backend is offered, and how it is to choose among them."""

    functions: list[Function]
    mode: str
    """`none`, `auto` or `required`."""
    forced: str = ""
    """The one function that must be called."""
    answer: Json | None = None
    """The schema that the backend is to enforce on the content."""
    instruction: str = ""
    """Asks in words for the call that the model cannot be forced to make. It ends the last user turn."""

    @property
    def has_answer_tool(self) -> bool:
        return any(function.name == ANSWER for function in self.functions)

    @classmethod
    def of(cls, request: ChatRequest, server: str, pattern: str, caches: bool, repairs: Repairs) -> Self:
        """`pattern` is that of the names that the backend takes."""
        for at, tool in enumerate(request.tools):
            if tool["type"] != "function":
                raise cannot(server, f"tools[{at}]", "Offer only tools of the type `function`")
        if text_at(request.body, "response_format", "type") not in ("", "text") and not request.wants_json:
            raise cannot(server, "response_format", "Use the type `json_schema` or `json_object`")
        named = ""
        if text_at(request.body, "tool_choice", "type") == "function":
            named = text_at(request.body, "tool_choice", "function", "name")
        tools = request.tools if named or request.tool_mode == "none" else request.chosen_tools
        functions = [_function(tool, pattern, caches, repairs) for tool in tools]
        answer = _answer(request.body["response_format"]) if request.wants_json else None
        if not functions:
            return cls([], "none", answer=answer)
        return cls(functions, request.tool_mode, named and sent_name(named, pattern, repairs), answer)

    def lenient(self, repairs: Repairs) -> Self:
        """For a model that cannot be held to a tool's schema."""
        if any(function.strict for function in self.functions) and repairs.fire(Repair.TOOL_SCHEMA):
            return replace(self, functions=[replace(function, strict=False) for function in self.functions])
        return self

    def constrained(self, server: str, enforces: bool, repairs: Repairs) -> Self:
        """For a backend that `enforces` closed schemas, or none at all."""
        offer = self
        if self.answer is not None and not (enforces and can_be_enforced([self.answer])):
            offer = self.answered_by_tool(server, repairs)
        elif self.answer:
            offer = replace(self, answer=_closed(self.answer, repairs))
        offer = replace(offer, functions=[_rooted(function, repairs) for function in offer.functions])
        if not (enforces and offer._can_be_strict()):
            offer = offer.lenient(repairs)
        return replace(offer, functions=[_closed_if_strict(function, repairs) for function in offer.functions])

    def _can_be_strict(self) -> bool:
        strict = [function.schema for function in self.functions if function.strict]
        answers = [self.answer] if self.answer else []
        return len(strict) <= _MOST_STRICT and can_be_enforced(strict + answers)

    def unforced(self, repairs: Repairs) -> Self:
        """For a model that refuses to be forced. Its tools stay as they are: its past thinking may be tied to them."""
        if self.mode != "required":
            return self
        if self.has_answer_tool:
            instruction = f"Give your final answer by calling the tool `{ANSWER}`, and write no other text."
        elif repairs.fire(Repair.FORCED_TOOL):
            instruction = call_instruction(self.forced)
        else:
            return self
        return replace(self, mode="auto", forced="", instruction=instruction)

    def answered_by_tool(self, server: str, repairs: Repairs) -> Self:
        schema = self.answer or {}
        if self.mode == "required":  # There will be no content.
            return replace(self, answer=None)
        if schema.get("type", "object") != "object":
            raise cannot(f"This model on {server}", "response_format", "Make the schema's root an object")
        if not repairs.fire(Repair.JSON_MODE):
            return self
        tool = Function(ANSWER, "Gives your final answer, as this tool's arguments.", schema | {"type": "object"})
        forced = ANSWER if self.mode == "none" else ""
        return replace(self, functions=[*self.functions, tool], mode="required", forced=forced, answer=None)


def call_instruction(name: str) -> str:
    """Asks for a call of that tool, or of any."""
    tool = f"the tool `{name}`" if name else "one of your tools"
    return f"Call {tool} now, and write no text."


def may_force(request: ChatRequest) -> bool:
    """Whether the client forces a call, or weir may have to in order to get JSON."""
    return request.tool_mode == "required" or request.wants_json


def _function(tool: Json, pattern: str, caches: bool, repairs: Repairs) -> Function:
    function = tool["function"]
    schema = without_dialect(function.get("parameters") or {"type": "object", "properties": {}})
    if schema.get("type") != "object" and repairs.fire(Repair.TOOL_SCHEMA):
        schema["type"] = "object"
    cached = tuple(cache_points(tool, caches, repairs))
    name = sent_name(function["name"], pattern, repairs)
    return Function(name, function.get("description") or "", schema, function.get("strict") is True, cached)


def _rooted(function: Function, repairs: Repairs) -> Function:
    plain = with_plain_root(function.schema)
    if plain is not function.schema and repairs.fire(Repair.TOOL_SCHEMA):
        return replace(function, schema=plain, strict=False)
    return function


def _answer(shape: Json) -> Json:
    purpose = text_at(shape, "json_schema", "description")
    schema = without_dialect(dig(shape, "json_schema", "schema") or {"type": "object"})
    return {"description": purpose} | schema if purpose else schema


def _closed_if_strict(function: Function, repairs: Repairs) -> Function:
    return replace(function, schema=_closed(function.schema, repairs)) if function.strict else function


def _closed(schema: Json, repairs: Repairs) -> Json:
    fitted = closed(schema)
    if fitted != schema and repairs.fire(Repair.TOOL_SCHEMA):
        return fitted
    return schema
