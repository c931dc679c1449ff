"""The habits of one model family."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from normalizers.dialects.grammar import Dialect
from normalizers.needs import Needs

T = TypeVar("T")


def distinct(*items: T) -> tuple[T, ...]:
    """The first of each, in order: the order of a profile's markers and dialects has a meaning."""
    return tuple(dict.fromkeys(items))


@dataclass(frozen=True)
class Thinking:
    """How a block of reasoning is marked."""

    opener: str
    closers: tuple[str, ...]
    answer: tuple[str, str] | None = None
    """Tags round the answer that follows the block."""
    bare: bool = False
    """The opener is an ordinary word, so it counts only with a capital letter joined to it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Profile:
    """A model family's habits: how it ends a turn, marks reasoning and writes calls."""

    name: str
    models: str = ""
    """A pattern for the names of the family's models."""
    signs: tuple[str, ...] = ()
    """Strings that all occur in the family's chat template, and so identify it under any name."""
    closed: bool = False
    """A vendor serves it, and its text is never repaired."""

    end_tokens: tuple[str, ...] = ()
    soft_end_tokens: tuple[str, ...] = ()
    """End markers that are also ordinary text. They count only at the very end."""
    prompt_tokens: tuple[str, ...] = ()
    """Control tokens with which a prompt in the family's template begins."""
    headers: tuple[str, ...] = ()
    """What may leak before the answer, with its tokens."""
    bare_headers: tuple[str, ...] = ()
    """The same without tokens. They count only at offset 0 and before some text."""
    sections: tuple[str, ...] = ()
    """Markers that end one section of a reply that may go on in another. They go wherever they stand."""

    thinking: tuple[Thinking, ...] = ()
    thinks: bool = False
    """It usually reasons before it answers."""
    always_thinks: bool = False
    """Its template always opens the reasoning block, so the reply starts inside it."""

    dialects: tuple[Dialect, ...] = ()
    """The ways in which it writes calls. The first is the one that weir teaches it."""
    result: str = "<tool_response>\n{content}\n</tool_response>"
    """A tool's result, in a user turn. May use `{name}`."""
    after_results: str = ""
    ignores_tools: bool = False
    """Its stock template has no place for tools."""
    needs: Needs = frozenset()

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)
