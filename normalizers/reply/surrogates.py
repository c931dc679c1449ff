"""Joins the two halves of a character, which a server that counts in UTF-16 may send in separate chunks."""

from msgspec.structs import replace

from normalizers.events import CallDelta, Reasoning, Refusal, Text

Piece = Text | Reasoning | Refusal | CallDelta


def _text(piece: Piece) -> str:
    return piece.arguments if isinstance(piece, CallDelta) else piece.text


def _with_text(piece: Piece, text: str) -> Piece:
    return replace(piece, arguments=text) if isinstance(piece, CallDelta) else replace(piece, text=text)


def _continues(piece: Piece, earlier: Piece) -> bool:
    if isinstance(piece, CallDelta) and isinstance(earlier, CallDelta):
        return piece.index == earlier.index
    return type(piece) is type(earlier)


def joined(piece: Piece, waiting: dict[int, Piece]) -> list[Piece]:
    """What can be passed on now. A first half at the end of `piece` goes to `waiting`, under its choice."""
    ready, text = [], _text(piece)
    if not text:
        return [piece]
    if earlier := waiting.pop(piece.choice, None):
        if _continues(piece, earlier):
            text = _text(earlier) + text
        else:
            ready.append(earlier)
    text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
    if "\ud800" <= text[-1] <= "\udbff":
        bare = CallDelta(piece.choice, piece.index) if isinstance(piece, CallDelta) else piece
        waiting[piece.choice] = _with_text(bare, text[-1])
        text = text[:-1]
    if text or isinstance(piece, CallDelta):
        ready.append(_with_text(piece, text))
    return ready
