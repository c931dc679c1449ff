"""The entries under `profiles`."""

from dataclasses import replace
from typing import Annotated

from pydantic import (
    Field,
    field_validator,
)

from adapters.settings import Section
from gateway.config.values import (
    Needed,
    Pattern,
    Word,
    one_of,
)
from normalizers.dialects.catalog import DIALECTS
from normalizers.profiles.families import PROFILES
from normalizers.profiles.profile import Profile, Thinking


class OwnProfile(Section):
    """A built-in profile, with the changes that the config makes to it."""

    like: Annotated[str, one_of(PROFILES, "a built-in profile")] = "generic"
    models: Pattern = ""
    end_tokens: tuple[Word, ...] | None = None
    soft_end_tokens: tuple[Word, ...] | None = None
    headers: tuple[Word, ...] | None = None
    bare_headers: tuple[Word, ...] | None = None
    reasoning_tags: tuple[Word, Word] | None = None
    thinks: bool | None = None
    always_thinks: bool | None = None
    dialects: Annotated[list[Annotated[str, one_of(DIALECTS, "a dialect")]], Field(min_length=1)] | None = None
    result: str | None = None
    after_results: str | None = None
    ignores_tools: bool | None = None
    needs: frozenset[Needed] | None = None

    @field_validator("result")
    @classmethod
    def _has_content(cls, result: str) -> str:
        if "{content}" not in result:
            raise ValueError("must hold {content}, where the tool's result goes.")
        return result

    def build(self, name: str) -> Profile:
        changes = {key: value for key, value in self if value is not None and key not in ("like", "reasoning_tags")}
        if self.dialects:
            changes["dialects"] = tuple(DIALECTS[dialect] for dialect in self.dialects)
        if self.reasoning_tags:
            changes["thinking"] = (Thinking(self.reasoning_tags[0], self.reasoning_tags[1:]),)
        return replace(PROFILES[self.like], name=name, **changes)
