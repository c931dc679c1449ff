"""Compares renderings of a chat template, and cuts them only at the edges of markers, whatever those look like."""

import re

_BRACKETS = "⟦⟧⟪⟫⟨⟩«»‹›【】〔〕〖〗《》〈〉「」『』⦃⦄⌈⌉⌊⌋◁▷◀▶⁅⁆❮❯⟬⟭"  # noqa: RUF001 - pairs, not lookalikes.
_SYMBOL = rf"[^\w\s\x00-\x7f｜▁{_BRACKETS}]"
_SIGN = r"[@%$#*=~^&!+|:;-]"
_BODY = r"[\w\x20-\x7e｜▁]{1,80}?"
_WORD = r"/?[A-Za-z][\w:.|▁-]{0,60}?"
_SHAPES = (
    r"<{1,3}[^<>\n]{1,80}>{1,3}",  # <|word|>
    r"""\[{1,3}[^\[\]{}<>"\n]{1,60}\]{1,3}""",  # [WORD]
    r"""\{[{%|][^{}"\n]{1,60}[}%|]\}""",  # {{word}}
    r"\(\([^()\n]{1,60}\)\)",  # ((word))
    rf"[({{/](?P<inner>{_SIGN})[^(){{}}\n]{{1,80}}?(?P=inner)[)}}/]",  # (|word|)
    rf"[({{]{_WORD}[)}}]",  # {word}
    rf"[{_BRACKETS[::2]}]{{1,3}}[^{_BRACKETS}\n]{{1,80}}[{_BRACKETS[1::2]}]{{1,3}}",  # ⟦word⟧
    f"{_SYMBOL}{{2}}{_BODY}{_SYMBOL}{{2}}",  # §§word§§
    f"{_SYMBOL}{_BODY}{_SYMBOL}",  # §word§
    rf"(?P<fence>{_SIGN}{{2,5}}) ?/?[\w｜][\w:./|｜▁ -]{{0,60}}?(?P=fence)",  # @@word@@
    rf"(?P<sign>[%$]){_WORD}(?P=sign)",  # %word%
)
MARKER = re.compile("|".join(_SHAPES))
_ORDINARY = re.compile(r"[<\[({@%$]/?[A-Za-z ]+[>\])}@%$]|([*~=#-]{2,5})[A-Za-z: ]+\1")
_ATOM = re.compile(rf"{MARKER.pattern}|\w+|\s+|.", re.DOTALL)
_PIECE = re.compile(rf"(?=\S)[^\n]{{0,40}}?(?:{MARKER.pattern})\w{{0,32}}")


def atoms(text: str) -> list[str]:
    """Markers, words, runs of whitespace, and single other characters."""
    return [atom[0] for atom in _ATOM.finditer(text)]


def visible_atoms(text: str) -> list[str]:
    return [atom for atom in atoms(text) if not atom.isspace()]


def is_marker(text: str) -> bool:
    return bool(MARKER.fullmatch(text))


def is_ordinary(marker: str) -> bool:
    """Whether an honest answer may hold it: plain words in one pair of brackets, or in Markdown's emphasis."""
    return bool(_ORDINARY.fullmatch(marker))


def markers(text: str) -> list[str]:
    return [atom for atom in atoms(text) if is_marker(atom)]


def first_marker(text: str) -> str:
    marker = MARKER.search(text)
    return marker[0] if marker else ""


def pieces(text: str) -> list[str]:
    """Each marker, with the words that lead up to it and the one that is joined to it: `<|start|>assistant`."""
    return [piece[0] for piece in _PIECE.finditer(text)]


def without_space(text: str) -> str:
    return "".join(text.split())


def shared_start(first: str, second: str) -> str:
    own = atoms(first)
    count = _count_shared(own, atoms(second))
    return "".join(own[:count])


def shared_end(first: str, second: str) -> str:
    own = atoms(first)
    count = _count_shared(own[::-1], atoms(second)[::-1])
    return "".join(own[len(own) - count :])


def after_shared_start(text: str, other: str) -> str:
    """The rest of `text`, from where it departs from `other` in more than whitespace."""
    visible = [atom for atom in _ATOM.finditer(text) if not atom[0].isspace()]
    count = _count_shared([atom[0] for atom in visible], visible_atoms(other))
    return text[visible[count - 1].end() :] if count else text


def _count_shared(first: list[str], second: list[str]) -> int:
    """How many atoms both begin with. The count does not end inside a compound."""
    for count, (ours, theirs) in enumerate(zip(first, second, strict=False)):
        if ours == theirs:
            continue
        if count and _begins_compound(first[count - 1 :]) and _begins_compound(second[count - 1 :]):
            return count - 1
        return count
    return min(len(first), len(second))


def _begins_compound(some: list[str]) -> bool:
    """A marker, a word and a marker belong together: `<|open|>think<|sep|>`."""
    return len(some) >= 3 and is_marker(some[0]) and some[1].isidentifier() and is_marker(some[2])
