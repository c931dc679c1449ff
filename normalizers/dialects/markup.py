"""Compares renderings of a chat template, and cuts them only at the edges of markers, whatever those look like."""

import re

_BRACKETS = "⟦⟧⟪⟫⟨⟩«»‹›【】〔〕〖〗《》〈〉「」『』⦃⦄⌈⌉⌊⌋◁▷◀▶⁅⁆❮❯⟬⟭"  # noqa: RUF001 - pairs, not lookalikes.
_SYMBOL = rf"[^\w\s\x00-\x7f｜▁{_BRACKETS}]"
_BODY = r"[\w\x20-\x7e｜▁]{1,80}?"
MARKER = re.compile(
    "|".join(
        (
            r"<{1,3}[^<>\n]{1,80}>{1,3}",
            r"""\[{1,3}[^\[\]{}<>"\n]{1,60}\]{1,3}""",
            r"""\{[{%|][^{}"\n]{1,60}[}%|]\}""",
            r"\(\([^()\n]{1,60}\)\)",
            rf"[{_BRACKETS[::2]}]{{1,3}}[^{_BRACKETS}\n]{{1,80}}[{_BRACKETS[1::2]}]{{1,3}}",
            f"{_SYMBOL}{{2}}{_BODY}{_SYMBOL}{{2}}",
            f"{_SYMBOL}{_BODY}{_SYMBOL}",
            r"(?P<fence>[@%$#*=~^&!+|:;-]{2,4}) ?/?\w[\w:./| -]{0,60}?(?P=fence)",
        )
    )
)
"""A word in brackets, between two symbols, or between two equal runs of punctuation."""
_ATOM = re.compile(rf"{MARKER.pattern}|\w+|\s+|.", re.DOTALL)
_PIECE = re.compile(rf"(?=\S)[^\n]{{0,40}}?(?:{MARKER.pattern})\w{{0,32}}")


def atoms(text: str) -> list[str]:
    """Markers, words, runs of whitespace, and single other characters."""
    return [atom[0] for atom in _ATOM.finditer(text)]


def is_marker(text: str) -> bool:
    return bool(MARKER.fullmatch(text))


def markers(text: str) -> list[str]:
    return list(filter(is_marker, atoms(text)))


def pieces(text: str) -> list[str]:
    """Each marker, with the words that lead up to it and the one that is joined to it: `<|start|>assistant`."""
    return [piece[0] for piece in _PIECE.finditer(text)]


def squeezed(text: str) -> str:
    return "".join(text.split())


def _begins_compound(some: list[str]) -> bool:
    """A marker, a word and a marker belong together: `<|open|>think<|sep|>`."""
    return len(some) >= 3 and is_marker(some[0]) and some[1].isidentifier() and is_marker(some[2])


def _count_shared(first: list[str], second: list[str]) -> int:
    count = next((at for at, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1]), None)
    if count is None:
        return min(len(first), len(second))
    inside = count > 0 and _begins_compound(first[count - 1 :]) and _begins_compound(second[count - 1 :])
    return count - 1 if inside else count


def shared_start(first: str, second: str) -> str:
    some = atoms(first)
    return "".join(some[: _count_shared(some, atoms(second))])


def shared_end(first: str, second: str) -> str:
    some = atoms(first)
    return "".join(some[len(some) - _count_shared(some[::-1], atoms(second)[::-1]) :])


def after_shared_start(text: str, other: str) -> str:
    """The rest of `text`, from where it departs from `other` in more than whitespace."""
    visible = [atom for atom in _ATOM.finditer(text) if atom[0].strip()]
    count = _count_shared([atom[0] for atom in visible], list(filter(str.strip, atoms(other))))
    return text[visible[count - 1].end() :] if count else text
