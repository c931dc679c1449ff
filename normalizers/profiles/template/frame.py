"""Finds what stands round the answers and the calls of a turn: headers, section markers and the end of the turn."""

from collections.abc import Iterable

from normalizers.dialects import markup
from normalizers.dialects.probes import FIRST, LAST_STRING, LAST_VALUE
from normalizers.profiles.profile import Thinking
from normalizers.profiles.template.conversations import ANSWER, NEXT_QUESTION, RESULT, THOUGHT, WITH_THOUGHT
from normalizers.profiles.template.renderings import LONGEST_GAP, Renderings


class Frame:
    """The markup of a turn that is neither a reasoning tag nor part of a call."""

    def __init__(self, renderings: Renderings, known_blocks: Iterable[Thinking], thinking: Thinking | None) -> None:
        self.headers: list[str] = []
        self.bare_headers: list[str] = []
        self.sections: list[str] = []
        self.end_token = ""
        self.soft_end_token = ""
        self.boundaries: list[str] = []
        """The texts at which a turn is surely over: its end, and the start of the next."""

        self._renderings = renderings
        blocks = [*known_blocks, thinking] if thinking else known_blocks
        self._tags = _longest_first(tag for block in blocks if not block.bare for tag in (block.opener, *block.closers))
        self._find_headers()
        self._find_end()
        call_opener = self.strip_from(renderings.before("strings", FIRST)).strip()
        if thinking:
            self._find_headers_after_thought(call_opener)
        self._find_sections_before_call(call_opener)

    def strip_from(self, text: str) -> str:
        """`text`, without the headers, section markers and empty reasoning at its start."""
        known = _longest_first([*self.headers, *self.sections, *self._tags])
        text = text.lstrip()
        while marker := next(filter(text.startswith, known), ""):
            text = text.removeprefix(marker).lstrip()
        return text

    def _untagged(self, text: str) -> str:
        for tag in self._tags:
            text = text.replace(tag, "\n")
        return text

    def _find_headers(self) -> None:
        before_answer = self._untagged(self._renderings.before("answer", ANSWER))
        self.headers += markup.pieces(before_answer)
        if before_answer.strip() and not markup.markers(before_answer):
            self.bare_headers.append(before_answer.lstrip())
        beside_call = self._renderings.before("answer, call", ANSWER)
        if FIRST not in beside_call:
            self.headers += markup.pieces(self._untagged(beside_call))

    def _find_headers_after_thought(self, call_opener: str) -> None:
        for name in WITH_THOUGHT:
            gap = self._renderings.after_thought(name)
            if "answer" in name or gap.endswith(call_opener):
                self.headers += markup.pieces(self._untagged(gap.removesuffix(call_opener)))

    def _find_sections_before_call(self, call_opener: str) -> None:
        gap = self._renderings.between("answer, call", ANSWER, FIRST).strip()
        if gap.endswith(call_opener):
            self.sections += markup.pieces(gap.removesuffix(call_opener))

    def _find_end(self) -> None:
        after_answer = self._renderings.between("answer", ANSWER, NEXT_QUESTION)
        markers = markup.markers(after_answer)
        inner = self._markers_inside_turns()
        self.boundaries = [marker for marker in markers if marker not in inner]
        if not self.boundaries:  # What follows an answer also stands inside turns, so it proves nothing by itself.
            self.soft_end_token = markup.first_marker(after_answer)
            self.boundaries = markers or after_answer.split()[:1]
            return
        end = self._likeliest_end()
        before_end = after_answer.partition(end)[0]
        if before_end.strip() and not markup.markers(before_end):  # The turn's true end looks like no marker.
            self.boundaries.insert(0, before_end.split()[0])
            return
        self.sections += markup.pieces(before_end)
        if markup.is_ordinary(end):
            self.soft_end_token = end
        else:
            self.end_token = end
        self._find_role_header(end)

    def _markers_inside_turns(self) -> set[str]:
        renderings = self._renderings
        calls = renderings.turn("two") or renderings.turn("strings")
        texts = [
            renderings.before("answer", ANSWER),
            renderings.between("thought, call", THOUGHT, FIRST),
            renderings.between("answer, call", ANSWER, FIRST),
            *LAST_VALUE.split(calls)[:-1],
        ]
        return {marker for text in texts for marker in markup.markers(text)}

    def _likeliest_end(self) -> str:
        first = self.boundaries[0]
        if not self.headers or first in self._renderings.text("prompt"):
            return first
        # The first may only close the section that the answer's header opened. The turn's end follows a call too.
        after_call = self._renderings.between("strings", LAST_STRING, RESULT)
        return next((marker for marker in self.boundaries if marker in after_call), first)

    def _find_role_header(self, end: str) -> None:
        """The generation prompt ends with it, and a model may repeat it."""
        _, found, header = self._renderings.text("prompt").rpartition(end)
        header = self._untagged(header).strip()
        if found and markup.MARKER.match(header) and len(header) < LONGEST_GAP:
            self.headers.append(header)


def find_result_form(renderings: Renderings) -> str:
    """A pair of tags round `{content}`, if the template puts one round a tool's result."""
    before, _, after = renderings.turn("strings").partition(RESULT)
    atoms_before = markup.visible_atoms(before[-LONGEST_GAP:])
    atoms_after = markup.visible_atoms(after[:LONGEST_GAP])
    if not atoms_before or not atoms_after:
        return ""
    opener, closer = atoms_before[-1], atoms_after[0]
    if not markup.is_marker(opener) or closer == opener or closer.replace("/", "") != opener:
        return ""
    return before[before.rindex(opener) :] + "{content}" + after[: after.index(closer)] + closer


def _longest_first(texts: Iterable[str]) -> list[str]:
    return sorted(texts, key=len, reverse=True)
