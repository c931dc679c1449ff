"""What a template showed, and how that goes before a profile."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from normalizers.dialects.grammar import Dialect
from normalizers.needs import Need
from normalizers.profiles.profile import Profile, Thinking, distinct


@dataclass(frozen=True, kw_only=True)
class TemplateFormat:
    """Its fields are those of a profile."""

    dialects: tuple[Dialect, ...]
    thinking: Thinking | None
    headers: tuple[str, ...]
    bare_headers: tuple[str, ...]
    sections: tuple[str, ...]
    end_token: str
    soft_end_token: str
    result: str
    drops_second_call: bool

    def before(self, profile: Profile) -> Profile:
        """`profile`, with this put first. A marker that the profile has in another role keeps that role."""
        taken = {"", *profile.end_tokens, *profile.soft_end_tokens, *profile.bare_headers, *profile.sections}
        for block in profile.thinking:
            taken.update((block.opener, *block.closers, *(block.answer or ())))

        def new(markers: Iterable[str]) -> list[str]:
            return [marker for marker in markers if marker not in taken]

        # The exception: a turn may go on after what the profile takes for one of its lesser end tokens.
        sections = [marker for marker in self.sections if marker not in profile.end_tokens[:1]]
        end_tokens = [token for token in profile.end_tokens if token not in sections]
        return profile.but(
            dialects=self._dialects_before(profile.dialects, teach=not (sections and self.thinking)),
            thinking=self._blocks_before(profile.thinking),
            thinks=profile.thinks or self.thinking is not None,
            headers=distinct(*profile.headers, *new(self.headers)),
            bare_headers=distinct(*profile.bare_headers, *new(self.bare_headers)),
            sections=distinct(*profile.sections, *sections),
            end_tokens=distinct(*end_tokens, *new([self.end_token])),
            soft_end_tokens=distinct(*profile.soft_end_tokens, *new([self.soft_end_token])),
            result=self.result or profile.result,
            needs=profile.needs | {Need.SINGLE_CALLS} if self.drops_second_call else profile.needs,
        )

    def _dialects_before(self, known: tuple[Dialect, ...], teach: bool) -> tuple[Dialect, ...]:
        """The first is taught in prompts. A template may refuse a message that holds its own section markers."""
        if teach:
            return distinct(*self.dialects, *known)
        return distinct(*known[:1], *self.dialects, *known)

    def _blocks_before(self, known: tuple[Thinking, ...]) -> tuple[Thinking, ...]:
        if self.thinking is None:
            return known
        same = next((block for block in known if block.opener == self.thinking.opener), self.thinking)
        merged = replace(same, closers=distinct(*self.thinking.closers, *same.closers))
        return (merged, *(block for block in known if block is not same))
