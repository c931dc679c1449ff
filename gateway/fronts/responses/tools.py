"""Tools as a chat's functions. A custom tool becomes a function of one string, so that any model can call it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gateway.fronts.shared.builder import ChatBuilder
from gateway.fronts.shared.field import JsonField
from normalizers.codec import Json, as_object
from normalizers.repairs import Repair

_ONE_STRING = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input, as plain text."}},
    "required": ["input"],
}
_OWN = ("function", "custom")
SEARCH = "tool_search"
_SEARCH_ABOUT = "Finds more tools, and makes them available."


class Tool(NamedTuple):
    """What a function of the chat stands for."""

    name: str
    namespace: str = ""
    custom: bool = False
    searches: bool = False
    """It is the client's search for deferred tools."""


class Tools:
    """A request's tools, each offered to the model under a name that no other has."""

    def __init__(self, declared: list[JsonField], loaded: list[JsonField], builder: ChatBuilder) -> None:
        """`loaded` are those that a search has found. Deferred ones wait for that, if the client does the searching."""
        self._builder = builder
        found = [member for tool in declared for member in self._members(tool)]
        if any(tool.searches for _, tool, _ in found):
            found = [(node, tool, about) for node, tool, about in found if not node["defer_loading"].flag(False)]
        found += [member for tool in loaded for member in self._members(tool)]
        uses = Counter(name for name, _ in {(tool.name, tool.namespace) for _, tool, _ in found})
        self._by_function: dict[str, Tool] = {}
        self._functions: dict[tuple[str, str], str] = {}
        self._namespaces: dict[str, list[str]] = {}
        for node, tool, about in found:
            function = f"{tool.namespace}__{tool.name}" if tool.namespace and uses[tool.name] > 1 else tool.name
            if function not in self._by_function:
                self._by_function[function], self._functions[tool.name, tool.namespace] = tool, function
                self._namespaces.setdefault(tool.namespace, []).append(function)
                self._offer(node, function, tool.custom, about)

    def called(self, function: str) -> Tool:
        return self._by_function.get(function) or Tool(function)

    def function(self, named: JsonField) -> str:
        """Of a call or a choice."""
        name = named["name"].text()
        return self._functions.get((name, named["namespace"].text("")), name)

    def choose(self, choice: JsonField) -> None:
        builder = self._builder
        if isinstance(choice.value, str):
            builder.chat["tool_choice"] = choice.one_of("auto", "required", "none")
        elif (kind := choice["type"].text()) in _OWN:
            builder.chat["tool_choice"] = self._named(choice)
        elif kind == SEARCH and self.called(SEARCH).searches:
            builder.chat["tool_choice"] = _choice_of(SEARCH)
        elif kind != "allowed_tools":
            builder.refuse(choice, kind)
        else:
            mode = choice["mode"].one_of("auto", "required")
            tools = [allowed for tool in choice["tools"].required() for allowed in self._allowed(tool)]
            builder.chat["tool_choice"] = {"type": kind, kind: {"mode": mode, "tools": tools}} if tools else "none"
            if mode == "required" and not tools:
                builder.refuse(choice["tools"])

    def _allowed(self, node: JsonField) -> list[Json]:
        if (kind := node["type"].text()) == "namespace":
            return list(map(_choice_of, self._namespaces.get(node["name"].name(), ())))
        if kind == SEARCH and self.called(SEARCH).searches:
            return [_choice_of(SEARCH)]
        return [self._named(node)] if kind in _OWN else []

    def _named(self, node: JsonField) -> Json:
        node["name"].name()
        return _choice_of(self.function(node))

    def _members(self, tool: JsonField) -> Iterator[tuple[JsonField, Tool, str]]:
        """Each with what its namespace says of itself, which the model needs to read only once."""
        namespace, about, members = "", "", [tool]
        if tool["type"].text() == "namespace":
            namespace, about = tool["name"].name(), tool["description"].text("")
            members = list(tool["tools"].required())
        for member in members:
            if (kind := member["type"].text()) in _OWN:
                yield member, Tool(member["name"].name(), namespace, kind == "custom"), about
                about = ""
            elif kind == SEARCH and member["execution"].value == "client":
                yield member, Tool(SEARCH, searches=True), "" if member["description"] else _SEARCH_ABOUT
            else:
                self._builder.drop_builtin(member, kind)

    def _offer(self, node: JsonField, function: str, custom: bool, about: str) -> None:
        texts = [about, node["description"].text("")]
        if custom and (shape := node["format"]) and shape["type"].one_of("text", "grammar") == "grammar":
            self._builder.lose(Repair.TOOL_SCHEMA)
            texts.append(f"`input` must follow this {shape['syntax'].text()} grammar:\n{shape['definition'].text()}")
        if any(node[name].value for name in ("allowed_callers", "output_schema", "async")):
            self._builder.lose(Repair.FIELD_DROPPED)
        schema = _ONE_STRING if custom else node["parameters"].object({})
        self._builder.offer(node, function, "\n\n".join(filter(None, texts)), schema, node["strict"].flag(False))


def _choice_of(function: str) -> Json:
    return {"type": "function", "function": {"name": function}}


def without_builtin(tools: JsonField) -> list[Json]:
    kinds = (*_OWN, "namespace")
    return [tool.value for tool in tools if tool["type"].value in kinds or tool["execution"].value == "client"]


def names_in(tools: JsonField) -> list[str]:
    """With the members of namespaces."""
    return [member["name"].text("") for tool in tools for member in [*tool["tools"]] or [tool]]


def custom_input(arguments: str) -> str:
    """Models misname the one argument. A call that was cut off has no input, or a client might run half of it."""
    given = as_object(arguments) or {}
    value = next(iter(given.values())) if len(given) == 1 else given.get("input")
    if isinstance(value, str):
        return value
    return arguments if given else ""
