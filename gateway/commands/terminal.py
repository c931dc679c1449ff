"""Text from a backend or a recording, made fit to print."""

_INVISIBLE = "\u200c\u200d"  # They join letters and emoji, and move nothing.


def harmless(text: str) -> str:
    """With escapes in place of the characters that a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in _INVISIBLE else ascii(char)[1:-1] for char in text)
