"""Parts whose arguments are literals, in Python's syntax or one like it."""

from collections.abc import Sequence
from dataclasses import dataclass

from normalizers.codec import Json
from normalizers.dialects.cursor import Cursor, Mismatch
from normalizers.dialects.grammar import NAME, Call, Part, Tools, schema_for, unwrap
from normalizers.dialects.values import PYTHON, Syntax, items


def _read_arguments(cursor: Cursor, call: Call, tools: Tools, syntax: Syntax, sign: str, closer: str) -> None:
    schema = schema_for(call, tools)
    syntax.pairs(cursor, sign, closer, schema, call.arguments)
    unwrap(call, schema)


@dataclass(frozen=True)
class Braces(Part):
    """`{key:value}`, after a name."""

    syntax: Syntax

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        cursor.expect("{")
        _read_arguments(cursor, calls[-1], tools, self.syntax, ":", "}")

    def write(self, calls: Sequence[Call]) -> str:
        return self.syntax.spell(calls[0].arguments)


@dataclass(frozen=True)
class PythonCalls(Part):
    """`name(key=value)`, in a list or one to a line."""

    plural = True
    listed: bool = True
    suffix: str = ""
    """Follows the tool's name."""

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        if cursor.accept("["):
            for _ in items(cursor, "]"):
                self._read_call(cursor, calls, tools)
        elif self.listed and not cursor.lenient:
            raise Mismatch
        else:
            self._read_call(cursor, calls, tools)
            while any(cursor.sees(f"{name}{self.suffix}(") for name in tools):
                self._read_call(cursor, calls, tools)

    def _read_call(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        cursor.skip_space()
        name = cursor.span(NAME)
        if not name.endswith(self.suffix) or not cursor.take("("):
            raise Mismatch
        calls.append(Call(name.removesuffix(self.suffix)))
        _read_arguments(cursor, calls[-1], tools, PYTHON, "=", ")")

    def write(self, calls: Sequence[Call]) -> str:
        spelled = [f"{call.name}{self.suffix}({self._spell(call.arguments)})" for call in calls]
        return f"[{', '.join(spelled)}]" if self.listed else "\n".join(spelled)

    def _spell(self, arguments: Json) -> str:
        return ", ".join(f"{PYTHON.spell_key(key)}={PYTHON.spell(value)}" for key, value in arguments.items())
