"""Learns a model's format from the way in which its chat template renders a few conversations.

A rendering is cut where it departs from the generation prompt, which is where the model would have begun to write.
Whatever stands there beside the probe's own words is markup. `dialects.derive` reads the calls; this reads the rest.
"""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from normalizers.codec import Json
from normalizers.dialects import markup
from normalizers.dialects.catalog import BARE_JSON, DIALECTS
from normalizers.dialects.derive import FIRST, MAX_SAMPLE, OVERRUN, PROBES, SECOND, derive, reads_back
from normalizers.dialects.grammar import Dialect
from normalizers.needs import Need
from normalizers.profiles import scenes
from normalizers.profiles.profile import Profile, Thinking
from normalizers.profiles.scenes import ANSWER, NEXT, QUESTION, RESULT, THOUGHT

Render = Callable[[Mapping[str, Json]], Awaitable[Mapping[str, str]]]
"""The prompts for some chats, by their names. One that the server does not render is left out."""

_LONGEST_FRAME = 300
"""Characters between two of a probe's words. More is prose of the template's own, and no markup."""
_ORDINARY = re.compile(r"</?[A-Za-z]+>|\[/?[A-Za-z ]+\]")
_LAST_VALUE = re.compile("zqworth|86427")


@dataclass
class TemplateFormat:
    """What a template showed. Its fields are those of a profile."""

    dialects: tuple[Dialect, ...] = ()
    thinking: Thinking | None = None
    headers: list[str] = field(default_factory=list)
    bare_headers: list[str] = field(default_factory=list)
    sections: list[str] = field(default_factory=list)
    end_token: str = ""
    soft_end_token: str = ""
    result: str = ""
    drops_second_call: bool = False

    def before(self, profile: Profile) -> Profile:
        """`profile`, with this put first. A marker that the profile has in another role keeps that role."""
        blocks = [tag for block in profile.thinking for tag in (block.opener, *block.closers, *(block.answer or ()))]
        known = {"", *blocks, *profile.end_tokens, *profile.soft_end_tokens, *profile.bare_headers, *profile.sections}
        sections = [marker for marker in self.sections if marker not in profile.end_tokens[:1]]

        def added(ours: Iterable[str], theirs: Iterable[str]) -> tuple[str, ...]:
            return tuple(dict.fromkeys([*theirs, *(marker for marker in ours if marker not in known)]))

        # A template may refuse a message that holds its own section markers, so such a form is read but not taught.
        first, rest = ((), self.dialects) if sections and self.thinking else (self.dialects, ())
        return profile.but(
            dialects=tuple(dict.fromkeys((*first, *profile.dialects[:1], *rest, *profile.dialects))),
            thinking=self._blocks_before(profile.thinking),
            thinks=profile.thinks or self.thinking is not None,
            headers=added(self.headers, profile.headers),
            bare_headers=added(self.bare_headers, profile.bare_headers),
            sections=tuple(dict.fromkeys([*profile.sections, *sections])),
            end_tokens=added([self.end_token], (token for token in profile.end_tokens if token not in sections)),
            soft_end_tokens=added([self.soft_end_token], profile.soft_end_tokens),
            result=self.result or profile.result,
            needs=profile.needs | {Need.SINGLE_CALLS} if self.drops_second_call else profile.needs,
        )

    def _blocks_before(self, known: tuple[Thinking, ...]) -> tuple[Thinking, ...]:
        ours = self.thinking
        if ours is None:
            return known
        same = next((block for block in known if block.opener == ours.opener), ours)
        merged = replace(same, closers=tuple(dict.fromkeys(ours.closers + same.closers)))
        return (merged, *(block for block in known if block is not same))


async def learn(render: Render, profile: Profile) -> TemplateFormat | None:
    """None if the server renders no answer. `profile` lends the reasoning tags that it knows."""
    turns = _Turns()
    turns.add(await render(scenes.USUAL))
    if "prompt" not in turns.texts or turns.lead("answer", ANSWER) is None:
        return None
    if THOUGHT not in turns.texts.get("thought, call", ""):
        turns.add(await render(scenes.FOR_REASONING))
    learned = TemplateFormat(thinking=_shown_thinking(turns) or await _implied_thinking(turns, render))
    blocks = [*profile.thinking, *filter(None, [learned.thinking])]
    tags = [tag for block in blocks if not block.bare for tag in (block.opener, *block.closers)]
    _Frame(turns, learned, tags).read()
    return learned


class _Turns:
    """The renderings, each from the end of the first question on."""

    def __init__(self) -> None:
        self.texts: dict[str, str] = {}

    def add(self, prompts: Mapping[str, str]) -> None:
        for name, prompt in prompts.items():
            if (at := prompt.find(QUESTION)) >= 0:
                self.texts[name] = prompt[at + len(QUESTION) : at + 2 * MAX_SAMPLE]

    def prompt_for(self, name: str) -> str:
        return self.texts.get("switched prompt" if name.startswith("switched") else "prompt", "")

    def turn(self, name: str) -> str:
        """From where the model would have begun."""
        prompt, text = self.prompt_for(name), self.texts.get(name, "")
        rest = markup.after_shared_start(text, prompt)
        own_end = markup.markers(prompt)[:1]
        if own_end and markup.markers(rest[:_LONGEST_FRAME])[:1] == own_end and len(rest) > len(text) - len(own_end[0]):
            # The last question has a note of the template's, so the two differ already before its end.
            return markup.after_shared_start(rest[rest.index(own_end[0]) :], prompt[prompt.index(own_end[0]) :])
        return rest

    def lead(self, name: str, word: str) -> str | None:
        """What the model would have written before `word`."""
        lead, found, _ = self.turn(name).partition(word)
        return lead if found and len(lead) <= _LONGEST_FRAME else None

    def between(self, name: str, word: str, *next_words: str) -> str:
        """Empty if none follows. A tool's name counts only in a call, not in the header of its result."""
        _, _, rest = self.turn(name).partition(word)
        gap, *beyond = re.split("|".join(next_words), rest, maxsplit=1)
        is_header = rest.startswith(FIRST, len(gap)) and not _LAST_VALUE.search(rest)
        return gap[:_LONGEST_FRAME] if beyond and not is_header else ""


# Reasoning.


def _shown_thinking(turns: _Turns) -> Thinking | None:
    for name in ("thought, call", "thought, answer", "switched thought, call", "switched thought, answer"):
        lead = turns.lead(name, THOUGHT)
        gap = markup.atoms(turns.between(name, THOUGHT, ANSWER, FIRST).strip())
        if lead is None or not gap:
            continue
        before = markup.atoms(turns.texts[name].partition(THOUGHT)[0].rstrip().rpartition("\n")[2].strip())
        compound = len(gap) > 2 and len(before) > 2 and gap[1].isidentifier() and gap[1] == before[-2]
        only_in_prompt = markup.after_shared_start(turns.prompt_for(name), turns.texts[name])
        opener = (lead.strip() or only_in_prompt.strip()).rpartition("\n")[2]
        if not lead.strip() and (not opener or gap[0] in opener):
            opener = _last_tag(before, compound)
        closer = "".join(gap[: 3 if compound else 1])
        if not markup.is_marker(gap[0]):
            closer = "".join(gap).partition("\n")[0]
            if name.endswith("call") and turns.turn("strings").lstrip().startswith(closer):
                continue  # Those words open the call.
        if opener and not turns.texts["answer"].partition(ANSWER)[0].rstrip().endswith(opener):
            return Thinking(opener, (closer,))
    return None


def _last_tag(line: list[str], compound: bool) -> str:
    """With which a prompt opens the block."""
    start = max((at for at, atom in enumerate(line) if markup.is_marker(atom)), default=0)
    return "".join(line[-3:] if compound else line[start:])


async def _implied_thinking(turns: _Turns, render: Render) -> Thinking | None:
    """Some templates never write reasoning, but their prompt opens a block that no finished turn has."""
    spare = markup.after_shared_start(turns.texts["prompt"], turns.texts["answer"])
    tags = list(filter(str.strip, markup.atoms(spare)))
    if not tags or len(tags) > 2 or not all(map(markup.is_marker, tags)):
        return None
    if len(tags) == 2:
        return Thinking(tags[0], (tags[1],))
    # Such a template takes the reasoning out of earlier answers, which shows whether this guess is its closer.
    closer = re.sub(r"(?=\w)", "/", tags[0], count=1)
    prompt = (await render({"split": scenes.answering(THOUGHT + closer + ANSWER)})).get("split", "")
    return Thinking(tags[0], (closer,)) if ANSWER in prompt and THOUGHT not in prompt else None


class _Frame:
    """Reads all that stands round answers and calls into a `TemplateFormat`."""

    def __init__(self, turns: _Turns, learned: TemplateFormat, thinking_tags: list[str]) -> None:
        self._turns, self._learned = turns, learned
        self._tags = sorted(thinking_tags, key=len, reverse=True)
        self._answer_tail = turns.between("answer", ANSWER, NEXT)

    def read(self) -> None:
        self._read_headers()
        ends = self._read_end()
        self._read_gaps()
        self._read_calls(ends)
        self._read_result()
        learned = self._learned
        learned.headers = list(dict.fromkeys(learned.headers))
        learned.sections = list(dict.fromkeys(learned.sections))
        if learned.soft_end_token in learned.sections:
            learned.soft_end_token = ""

    def _untagged(self, text: str) -> str:
        for tag in self._tags:
            text = text.replace(tag, "\n")
        return text

    def _unframed(self, text: str) -> str:
        """Without the headers, sections and empty reasoning at its start."""
        learned = self._learned
        known = sorted([*learned.headers, *learned.sections, *self._tags], key=len, reverse=True)
        while marker := next(filter(text.lstrip().startswith, known), None):
            text = text.lstrip().removeprefix(marker)
        return text.lstrip()

    def _read_headers(self) -> None:
        lead = self._untagged(self._turns.lead("answer", ANSWER) or "")
        self._learned.headers += markup.pieces(lead)
        if FIRST not in (beside_call := self._turns.lead("answer, call", ANSWER) or ""):
            self._learned.headers += markup.pieces(self._untagged(beside_call))
        if lead.strip() and not markup.markers(lead):
            self._learned.bare_headers.append(lead.lstrip())

    def _read_end(self) -> list[str]:
        """Returns the markers at which a turn is surely over."""
        turns, learned, tail = self._turns, self._learned, self._answer_tail
        inside = [
            turns.lead("answer", ANSWER) or "",
            turns.between("thought, call", THOUGHT, FIRST),
            turns.between("answer, call", ANSWER, FIRST),
            *_LAST_VALUE.split(turns.turn("two") or turns.turn("strings"))[:-1],
        ]
        seen = {marker for text in inside for marker in markup.markers(text)}
        ends = [marker for marker in markup.markers(tail) if marker not in seen]
        if not ends:
            learned.soft_end_token = "".join(markup.markers(tail)[:1])
            return markup.markers(tail) or tail.split()[:1]
        end = ends[0]
        if learned.headers and end not in turns.texts["prompt"]:  # It may only close the answer's own section.
            after_call = turns.between("strings", "zqworth", RESULT)
            end = next((marker for marker in ends if marker in after_call), end)
        closing = tail[: tail.index(end)]
        if closing.strip() and not markup.markers(closing):  # The turn's true end looks like no marker.
            return [closing.split()[0], *ends]
        learned.sections += markup.pieces(closing)
        if _ORDINARY.fullmatch(end):
            learned.soft_end_token = end
        else:
            learned.end_token = end
        _, found, header = turns.texts["prompt"].rpartition(end)
        if found and markup.MARKER.match(header := self._untagged(header).strip()) and len(header) < _LONGEST_FRAME:
            learned.headers.append(header)
        return ends

    def _read_gaps(self) -> None:
        """What stands between reasoning or an answer and whatever follows in the same turn."""
        turns, learned = self._turns, self._learned
        opener = self._unframed(turns.lead("strings", FIRST) or "").strip()
        for name in ("thought, call", "switched thought, call", "thought, answer", "switched thought, answer"):
            gap = turns.between(name, THOUGHT, ANSWER, FIRST).strip()
            if learned.thinking and (name.endswith("answer") or gap.endswith(opener)):
                learned.headers += markup.pieces(self._untagged(gap.removesuffix(opener)))
        gap = turns.between("answer, call", ANSWER, FIRST).strip()
        if gap.endswith(opener):
            learned.sections += markup.pieces(gap.removesuffix(opener))

    def _read_calls(self, ends: list[str]) -> None:
        samples = {}
        for name in PROBES:
            text = self._unframed(self._turns.turn(name)).partition(RESULT)[0]
            if FIRST not in text:
                continue
            values = list(_LAST_VALUE.finditer(text))
            if name == "two" and len(values) < 2:
                self._learned.drops_second_call = SECOND not in text
                continue
            start = values[-1].end() if values else text.index(FIRST)
            stops = sorted((at, end) for end in ends if (at := text.find(end, start)) >= 0)
            samples[name] = text[: stops[0][0] if stops else None].rstrip()
            if name == "strings":  # It comes first, and shows at which marker a turn of calls ends.
                ends = [end for _, end in stops[:1]]
        if not ends:
            samples[OVERRUN] = ""
        derived = derive(samples)
        self._learned.dialects = _simplest(derived, samples)
        if derived and not derived[0].enclosed and not derived[1:]:
            self._learned.sections += markup.pieces(derived[0].between)

    def _read_result(self) -> None:
        """A pair of tags round a tool's result."""
        before, _, after = self._turns.turn("strings").partition(RESULT)
        opener = "".join(markup.atoms(before[-_LONGEST_FRAME:].rstrip())[-1:])
        closer = "".join(markup.atoms(after[:_LONGEST_FRAME].lstrip())[:1])
        if markup.is_marker(opener) and closer != opener and closer.replace("/", "") == opener:
            start, end = before[before.rindex(opener) :], after[: after.index(closer) + len(closer)]
            self._learned.result = start + "{content}" + end


def _simplest(derived: tuple[Dialect, ...], samples: Mapping[str, str]) -> tuple[Dialect, ...]:
    """A known dialect that writes the same stands in for a derived one, since it knows its family's slips."""
    if not derived or (derived[0].anchor == "whole" and reads_back(BARE_JSON, samples, *PROBES)):
        return ()
    calls = PROBES["two" if "two" in samples else "strings"]
    written = markup.squeezed(derived[0].write(calls))
    for known in DIALECTS.values():
        if markup.squeezed(known.write(calls)) == written and reads_back(known, samples, *PROBES):
            return (known,)
    return derived
