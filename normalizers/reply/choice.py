"""One choice's stages, and how it finishes."""

from normalizers.dialects.grammar import Call
from normalizers.errors import GatewayError
from normalizers.events import CallDelta, ChoiceEvent, Event, Finish, Reasoning, Refusal, Seal, Start, Text
from normalizers.needs import Need
from normalizers.repairs import Repair, Repairs
from normalizers.reply.calls import Calls
from normalizers.reply.reading import Reading
from normalizers.reply.scanner import Scanner
from normalizers.reply.stops import Stops
from normalizers.reply.transcript import Piece

_INTERRUPTED = ("length", "content_filter")


class Choice:
    def __init__(self, index: int, reading: Reading, repairs: Repairs, out: list[Event]) -> None:
        self.cut = False
        """weir has ended it, and wants no more of it."""
        self.finished = False
        """The backend's last word on it was a finish reason."""
        self._index, self._reading, self._repairs, self._out = index, reading, repairs, out
        self._started = self._refused = False
        self._finish: Finish | None = None
        self._calls: Calls | None = None
        self._seals: list[Seal] = []
        self._scanner = self._stops = None
        if not reading.echoes:
            if not reading.profile.closed:
                self._scanner = Scanner(index, reading, repairs)
            if stops := reading.request.stops:
                self._stops = Stops(stops, bool(reading.request.body.get("include_stop_str_in_output")), repairs)

    @property
    def first_call_id(self) -> str:
        return self._calls.first_id if self._calls else ""

    def feed(self, event: ChoiceEvent) -> None:
        # A role after the first, or something else before it.
        if isinstance(event, Start) is self._started and self._repairs.fire(Repair.ROLE):
            if self._started:
                return
            self._out.append(Start(self._index))
        self._started = True
        if self.cut:
            # In a whole message, a leaked end token stands in the text, but it came after the calls.
            if isinstance(event, CallDelta) and event.whole and not (self._stops and self._stops.matched):
                self._open_calls().feed(event)
        elif isinstance(event, Text):
            self.finished = False
            self._take(self._scanner.feed(event.text) if self._scanner else [event])
        elif isinstance(event, CallDelta):
            self.finished = False
            self._take(self._scanner.server_sent_call() if self._scanner else [])
            if not self.cut:
                self._open_calls().feed(event)
        elif isinstance(event, Finish):
            self._note_finish(event)
        elif isinstance(event, Seal):
            self._seals.append(event)
        elif isinstance(event, Reasoning):
            if self._scanner:
                self._scanner.server_sent_reasoning()
            self._out += [event] if event.text else []
        else:
            self._refused = self._refused or isinstance(event, Refusal)
            self._out.append(event)

    def _note_finish(self, finish: Finish) -> None:
        self.finished = True
        if earlier := self._finish:
            self._repairs.fire(Repair.FINISH_REASON)
            if earlier.reason in (*_INTERRUPTED, finish.reason):
                return
        self._finish = finish

    def _take(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            if isinstance(piece, Call):
                self._open_calls().lift(piece)
            elif self._stops and isinstance(piece, Text):
                self._say(self._stops.feed(piece.text))
                if self._stops.matched is not None:
                    self.cut = True
                    return
            else:
                self._out.append(piece)
        if self._scanner and self._scanner.ended:
            self.cut = True

    def _say(self, text: str) -> None:
        if text:
            self._out.append(Text(self._index, text))

    def _open_calls(self) -> Calls:
        if self._stops:
            self._say(self._stops.release())
        self._calls = self._calls or Calls(self._index, self._reading, self._repairs, self._out)
        return self._calls

    def close(self, exhausted: bool) -> None:
        """`exhausted` means that the usage shows the output limit to have been reached."""
        if self._scanner and not self.cut:
            self._take(self._scanner.finish())
        given = None if self.cut else self._finish
        if self._stops:
            if given and given.reason == "stop" and not given.natural and self._scanner and self._reading.server_stops:
                self._stops.drop_leaked_prefix()
            self._say(self._stops.release())
        reason = self._reason(given.reason if given else "stop", exhausted and not self.cut)
        if reason == "stop" and self._reading.demands_call and not self._refused:
            self._refuse_text_for_call()
        said = (given.raw or given.reason) if given else ""
        explained = self.cut or (
            said == "stop" and reason == "tool_calls" and Repair.TEXT_TOOL_CALL in self._repairs.made
        )
        if reason != said and not explained and not self._repairs.fire(Repair.FINISH_REASON):
            reason = said
        matched = self._stops.matched if self._stops else None
        self._out += self._seals
        self._out.append(Finish(self._index, reason, said, matched or (given.stop_reason if given else None)))

    def _reason(self, given: str, exhausted: bool) -> str:
        whole = not self._calls or self._calls.finish(cut=exhausted or given in _INTERRUPTED)
        if given in _INTERRUPTED:
            return given
        if not whole:
            return "length"
        return "tool_calls" if self._calls and self._calls.count else "stop"

    def _refuse_text_for_call(self) -> None:
        if self._repairs.fire(Repair.FORCED_TOOL):
            cause = "`tool_choice` demands a tool call, and the model made none"
            message = f"The backend did not follow the request: {cause}."
            cure = None if self._reading.profile.closed else Need.FORCE_BY_SCHEMA
            raise GatewayError(502, message, code="tool_choice_ignored", cause=cause, retryable=True, cure=cure)
