"""A reply as blocks, of which one at a time is open.

Events of calls and text may interleave. A block stays open until another begins; a call's also until its arguments
are whole, and what comes meanwhile waits. Streamed and whole replies are made from the same blocks.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from gateway.fronts.shared.builder import SEAL_MARK
from normalizers.codec import Json, as_object
from normalizers.events import CallDelta, Event, Extra, Finish, Logprobs, Reasoning, Refusal, Text, Usage
from normalizers.reply.quoting import JsonValue
from normalizers.request.kinds import SEALS


@dataclass(slots=True, eq=False)
class Block:
    """A stretch of text, of reasoning or of refusal, or one call."""

    kind: type[Text | Reasoning | Refusal | CallDelta]
    index: int
    pieces: list[str] = field(default_factory=list)
    seals: list[str] = field(default_factory=list)
    logprobs: list[Json] = field(default_factory=list)
    call_id: str = ""
    name: str = ""
    whole: bool = False

    @property
    def text(self) -> str:
        self.pieces = ["".join(self.pieces)]
        return self.pieces[0]

    @property
    def signature(self) -> str:
        return SEAL_MARK + ".".join(self.seals)


class Blocks(ABC):
    """The blocks of one reply. A subclass hears of each as it opens, grows and closes."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.finish, self.usage = Finish(0, "stop"), Usage(0, 0)
        self.late_seals: list[str] = []
        """Those that came after text or a call, where no block of reasoning could take them."""
        self._open = -1
        self._logprobs: list[Json] = []  # Of the text that comes next.
        self._calls: dict[int | None, tuple[Block, JsonValue]] = {}

    @abstractmethod
    def _opened(self, block: Block) -> None: ...

    @abstractmethod
    def _grew(self, block: Block, text: str) -> None: ...

    @abstractmethod
    def _closed(self, block: Block) -> None: ...

    def _take(self, events: list[Event]) -> None:
        blocks = self.blocks
        for event in events:
            if type(event) is Text or type(event) is Reasoning or type(event) is Refusal:
                goes_on = blocks and blocks[-1].kind is type(event) and not blocks[-1].seals
                block = blocks[-1] if goes_on else self._add(type(event))
                block.pieces.append(event.text)
                if self._logprobs:
                    block.logprobs += self._logprobs
                    self._logprobs = []
                if block.index == self._open:
                    self._grew(block, event.text)
            elif type(event) is CallDelta:
                self._take_call(event)
            elif type(event) is Logprobs:
                self._logprobs += event.value.get("content") or ()
            elif type(event) is Finish:
                self.finish = event
            elif type(event) is Usage:
                self.usage = event
            elif type(event) is Extra and isinstance(event.fields.get(SEALS), str):
                self._take_seal(event.fields[SEALS])

    def _take_seal(self, seal: str) -> None:
        if self.blocks and self.blocks[-1].kind is Reasoning:
            self.blocks[-1].seals.append(seal)
        else:
            self.late_seals.append(seal)

    def _take_call(self, delta: CallDelta) -> None:
        if delta.index not in self._calls:
            self._calls[delta.index] = self._add(CallDelta, delta.id, delta.name), JsonValue()
        block, value = self._calls[delta.index]
        if not delta.arguments or block.index < self._open or (block.whole and delta.arguments.isspace()):
            return
        piece = delta.arguments
        ended = value.feed(piece) is not None and not value.inside
        block.whole = ended and not block.whole and as_object(block.text + piece) is not None
        if block.whole:
            piece = piece.rstrip()  # As it would be, had the space come in a read of its own.
        block.pieces.append(piece)
        if block.index == self._open:
            self._grew(block, piece)
            self._advance()

    def _add(self, kind: type[Text | Reasoning | Refusal | CallDelta], call_id: str = "", name: str = "") -> Block:
        if not self.blocks:
            self._place_seals()
        block = Block(kind, len(self.blocks), call_id=call_id, name=name)
        self.blocks.append(block)
        self._advance()
        return block

    def _place_seals(self) -> None:
        """Seals that came without reasoning get an empty block of it."""
        if self.late_seals:
            self.blocks.append(Block(Reasoning, len(self.blocks), seals=self.late_seals))
            self.late_seals = []

    def _advance(self, last: bool = False) -> None:
        while self._open + 1 < len(self.blocks):
            if self._open >= 0:
                block = self.blocks[self._open]
                block.whole |= block.kind is not CallDelta
                if not (block.whole or last):
                    return
                self._closed(block)
            self._open += 1
            block = self.blocks[self._open]
            self._opened(block)
            if text := block.text:
                self._grew(block, text)

    def _close_all(self) -> None:
        self._advance(last=True)
        for block in self.blocks[-1:]:
            block.whole |= block.kind is not CallDelta and self.finish.reason not in ("length", "content_filter")
            self._closed(block)
