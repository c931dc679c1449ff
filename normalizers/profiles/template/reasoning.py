"""Finds the tags round a template's reasoning. A wrong closer would turn whole answers into reasoning."""

import re

from normalizers.dialects import markup
from normalizers.dialects.probes import FIRST
from normalizers.profiles.profile import Thinking
from normalizers.profiles.template import conversations
from normalizers.profiles.template.conversations import ANSWER, THOUGHT
from normalizers.profiles.template.renderings import Renderings


async def find_thinking(renderings: Renderings) -> Thinking | None:
    """Has more conversations rendered if the usual ones do not tell."""
    if thinking := _shown(renderings):
        return thinking
    await renderings.add(conversations.FOR_REASONING)
    return _shown(renderings) or await _implied(renderings)


def _shown(renderings: Renderings) -> Thinking | None:
    before_answer = renderings.text("answer").partition(ANSWER)[0].rstrip()
    blocks = []
    for name in conversations.WITH_THOUGHT:
        block = _round_thought(renderings, name)
        if block and not before_answer.endswith(block.opener):  # That would be the header of any turn.
            blocks.append(block)
    if not blocks:
        return None
    opener = blocks[0].opener
    closers: list[str] = []
    for closer in sorted((block.closers[0] for block in blocks if block.opener == opener), key=len):
        if not closer.startswith(tuple(closers)):  # Such a one has taken in some of what follows it.
            closers.append(closer)
    return Thinking(opener, tuple(closers))


def _round_thought(renderings: Renderings, name: str) -> Thinking | None:
    gap = renderings.after_thought(name)
    if not gap or not renderings.has_early(name, THOUGHT):
        return None
    line = markup.atoms(_last_line(renderings.text(name).partition(THOUGHT)[0]))
    after = markup.atoms(gap)
    # `<|open|>think<|sep|>` and `<|close|>think<|sep|>` are one tag each.
    compound = len(after) > 2 and len(line) > 2 and after[1].isidentifier() and after[1] == line[-2]

    opener = _last_line(renderings.before(name, THOUGHT))
    if not opener:
        opener = _last_line(markup.after_shared_start(renderings.generation_prompt(name), renderings.text(name)))
        if not opener or after[0] in opener:
            opener = "".join(line[-3:]) if compound else _from_last_marker(line)
    if "answer" not in name:
        gap = gap.removesuffix(_call_opener(renderings, opener)).strip()
    if not opener or not gap:
        return None
    return Thinking(opener, (_first_tag(gap, compound),))


def _first_tag(text: str, compound: bool) -> str:
    atoms = markup.atoms(text)
    if not markup.is_marker(atoms[0]):
        return text.partition("\n")[0]
    return "".join(atoms[:3]) if compound else atoms[0]


def _call_opener(renderings: Renderings, thinking_opener: str) -> str:
    """What stands before a tool's name and not before an answer. Empty if a block of reasoning may be part of it."""
    if thinking_opener in renderings.text("strings").partition(FIRST)[0]:
        return ""
    before_name = renderings.before("strings", FIRST)
    return markup.after_shared_start(before_name, renderings.before("answer", ANSWER)).strip()


def _last_line(text: str) -> str:
    return text.rstrip().rpartition("\n")[2].strip()


def _from_last_marker(atoms: list[str]) -> str:
    start = max((at for at, atom in enumerate(atoms) if markup.is_marker(atom)), default=0)
    return "".join(atoms[start:])


async def _implied(renderings: Renderings) -> Thinking | None:
    """Some templates never write reasoning, but their prompt opens a block that no finished turn has."""
    only_in_prompt = markup.after_shared_start(renderings.text("prompt"), renderings.text("answer"))
    tags = markup.visible_atoms(only_in_prompt)
    if len(tags) not in (1, 2) or not all(map(markup.is_marker, tags)):
        return None
    if len(tags) == 2:
        return Thinking(tags[0], (tags[1],))
    # Such a template takes the reasoning out of earlier answers, which shows whether this guess is its closer.
    closer = re.sub(r"(?=\w)", "/", tags[0], count=1)
    await renderings.add({"guess": conversations.answering(THOUGHT + closer + ANSWER)})
    rendered = renderings.text("guess")
    if ANSWER in rendered and THOUGHT not in rendered:
        return Thinking(tags[0], (closer,))
    return None
