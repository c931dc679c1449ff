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
    name: str
    description: str
    schema: Json
    strict: bool = False
    cached: tuple[CachePoint, ...] = ()

    def declared(self, **fields: object) -> Json:
        return {"name": self.name} | ({"description": self.description} if self.description else {}) | fields


@dataclass(frozen=True, slots=True)
class OfferedTools:
    functions: list[Function]
    mode: str
    """`none`, `auto` or `required`."""
    forced: str = ""
    """The one function that must be called."""
    answer: Json | None = None
    """The schema that the backend is to enforce on the content."""

    @classmethod
    def of(cls, request: ChatRequest, server: str, pattern: str, caches: bool, repairs: Repairs) -> Self:
        """`pattern` is that of the names that the backend takes."""
        for at, tool in enumerate(request.tools):
            if tool["type"] != "function":
                raise cannot(server, f"tools[{at}]", "Offer only tools of the type `function`")
        if text_at(request.body, "response_format", "type") not in ("", "text") and not request.wants_json:
            raise cannot(server, "response_format", "Use the type `json_schema` or `json_object`")
        names = request.chosen_names
        named = next(iter(names)) if names and request.body["tool_choice"]["type"] == "function" else ""
        tools = request.tools if named or request.tool_mode == "none" else request.chosen_tools
        return cls(
            [_function(tool, pattern, caches, repairs) for tool in tools],
            request.tool_mode if tools else "none",
            sent_name(named, pattern, repairs) if named and tools else "",
            _answer(request.body["response_format"]) if request.wants_json else None,
        )

    def lenient(self, repairs: Repairs) -> Self:
        """For a model that cannot be held to a tool's schema."""
        if any(function.strict for function in self.functions) and repairs.fire(Repair.TOOL_SCHEMA):
            return replace(self, functions=[replace(function, strict=False) for function in self.functions])
        return self

    def constrained(self, server: str, enforces: bool, repairs: Repairs) -> Self:
        """For a backend that `enforces` closed schemas, or none at all."""
        answers = [] if self.answer is None else [self.answer]
        shapes = enforces and can_be_enforced(answers)
        offer = self if shapes or not answers else self.answered_by_tool(server, repairs)
        offer = replace(offer, functions=[_rooted(function, repairs) for function in offer.functions])
        strict = [function.schema for function in offer.functions if function.strict]
        if not (enforces and len(strict) <= _MOST_STRICT and can_be_enforced(strict + answers if shapes else strict)):
            offer = offer.lenient(repairs)
        functions = [replace(f, schema=_closed(f.schema, repairs)) if f.strict else f for f in offer.functions]
        answer = _closed(offer.answer, repairs) if shapes and offer.answer else offer.answer
        return replace(offer, functions=functions, answer=answer)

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
    changed = plain is not function.schema and repairs.fire(Repair.TOOL_SCHEMA)
    return replace(function, schema=plain, strict=False) if changed else function


def _answer(shape: Json) -> Json:
    purpose = text_at(shape, "json_schema", "description")
    schema = without_dialect(dig(shape, "json_schema", "schema") or {"type": "object"})
    return {"description": purpose} | schema if purpose else schema


def _closed(schema: Json, repairs: Repairs) -> Json:
    fitted = closed(schema)
    return fitted if fitted != schema and repairs.fire(Repair.TOOL_SCHEMA) else schema
