"""What a large JSON text will be once it is parsed. An empty list is 2 bytes in the text and 56 in memory."""

from dataclasses import dataclass

_STEP = 1 << 20
_VALUE_BYTES = 48
_CONTAINER_BYTES = 500
"""Most are messages or tools, of which translation and repairs make copies."""
_KEY_BYTES = 64
_WIDEST = 5
"""One emoji makes each character of its string 4 bytes wide, and Python keeps the UTF-8 beside it."""


@dataclass(slots=True)
class Census:
    """The counts of a JSON text. What stands inside strings is not counted."""

    containers: int = 0
    keys: int = 0
    values: int = 0
    text_bytes: int = 0

    @property
    def memory(self) -> int:
        """About what the parsed value takes."""
        structure = self.containers * _CONTAINER_BYTES + self.keys * _KEY_BYTES + self.values * _VALUE_BYTES
        return structure + self.text_bytes


def take_census(data: bytes) -> Census:
    """It reads a slice at a time, so it takes little memory, and other threads get their turns."""
    census = Census()
    in_string = 0
    escape = b""
    run_length, run_width = 0, 1  # Of the text since the last quotation mark, which may span many slices.
    for at in range(0, len(data), _STEP):
        piece = (escape + data[at : at + _STEP]).replace(b"\\\\", b"__")
        escape = b"\\" if piece.endswith(b"\\") else b""
        parts = piece.replace(b'\\"', b"__").split(b'"')

        outside = b"".join(parts[in_string::2])
        census.containers += outside.count(b"[") + outside.count(b"{")
        census.keys += outside.count(b":")
        census.values += outside.count(b",")

        if in_string:
            run_length += len(parts[0])
            run_width = max(run_width, _width(parts[0]))
        if len(parts) > 1:
            whole_strings = b"".join(parts[1 + in_string : -1 : 2])
            census.text_bytes += run_length * run_width + len(whole_strings) * _width(whole_strings)
            in_string = (in_string + len(parts) - 1) % 2
            begun = parts[-1] if in_string else b""
            run_length, run_width = len(begun), _width(begun)
    return census


def _width(text: bytes) -> int:
    return 1 if text.isascii() and b"\\u" not in text else _WIDEST
