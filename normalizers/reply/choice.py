"""One choice's stages, and how it finishes."""

from normalizers.errors import GatewayError
from normalizers.events import (
    CallDelta,
    ChoiceEvent,
    Event,
    Extra,
    Finish,
    Logprobs,
    Reasoning,
    Refusal,
    Seal,
    Start,
    Text,
)
from normalizers.needs import Need
from normalizers.repairs import Repair, Repairs
from normalizers.reply.calls import Calls
from normalizers.reply.json_answer import JsonAnswer
from normalizers.reply.runaway import Runaway
from normalizers.reply.scanner import Scanner
from normalizers.reply.stops import Stops
from normalizers.reply.text_output import TextOutput
from normalizers.reply.tokens import TokenLists
from normalizers.request.reply_plan import ReplyPlan

_INTERRUPTED = ("length", "content_filter")


class Choice:
    """Hands each event of one choice to the stage that it concerns."""

    def __init__(self, index: int, plan: ReplyPlan, repairs: Repairs, out: list[Event]) -> None:
        self.finished = False
        """The backend's last word on it was a finish reason."""
        self._index, self._plan, self._repairs, self._out = index, plan, repairs, out
        self._started = self._refused = False
        self._finish: Finish | None = None
        self._seals: list[Seal] = []
        self._tokens: TokenLists | None = None  # For the text that comes next.
        self._last_tokens: TokenLists | None = None
        self._ran_away = False

        request, echoes = plan.request, plan.echoes
        stops = [] if echoes else request.stops
        self._stops = Stops(stops, bool(request.body.get("include_stop_str_in_output")), repairs) if stops else None
        scanned = not (echoes or plan.profile.closed)
        expects_json = plan.expects_json
        openers = plan.answer_openers if scanned and expects_json else ""
        self._answer = JsonAnswer(openers, repairs) if openers else None
        self._runaway = Runaway(expects_json) if scanned and not plan.may_run_on else None
        self.transcript = TextOutput(index, self._stops, self._answer, request.min_tokens, out)
        self.calls = Calls(index, plan, repairs, out)
        self._scanner = Scanner(plan, repairs, self.transcript, self.calls) if scanned else None
        self._say = self._scanner.feed if self._scanner else self.transcript.write

    def feed(self, event: ChoiceEvent) -> None:
        if not self._started:
            self._started = True
            if type(event) is Start:
                self._out.append(event)
                return
            if self._repairs.fire(Repair.ROLE):
                self._out.append(Start(self._index))
        if self.transcript.cut:
            self._take_after_cut(event)
        elif type(event) is Text:
            self.finished = False
            if self._runaway and (end := self._runaway.find(event.text)) is not None:
                self._stop_runaway(event, end)
            else:
                self._say(event.text)
            if self._tokens:
                self._tokens.describe(event.text)
                self._last_tokens, self._tokens = self._tokens, None
                self._cut_tokens()
        elif type(event) is Reasoning:
            self._take_reasoning(event)
        elif type(event) is CallDelta:
            self._take_call(event)
        elif type(event) is Finish:
            self._note_finish(event)
        elif type(event) is Seal:
            (self._out if self._plan.seals_in_place else self._seals).append(event)
        elif type(event) is Logprobs or type(event) is Extra:
            self._take_annotation(event)
        elif not (type(event) is Start and self._repairs.fire(Repair.ROLE)):
            self._refused = self._refused or type(event) is Refusal
            self._out.append(event)

    def _take_annotation(self, event: Logprobs | Extra) -> None:
        self._tokens = self._tokens or TokenLists()
        self._tokens.note(event)
        if not (type(event) is Logprobs and self._plan.hides_logprobs):
            self._out.append(event)

    def _cut_tokens(self) -> None:
        if self._last_tokens and self.transcript.cut:
            self._last_tokens.cut(self.transcript.unsaid)
            self._last_tokens = None

    def _stop_runaway(self, event: Text | Reasoning, end: int) -> None:
        assert self._scanner is not None
        self._pass_on(type(event)(event.choice, event.text[:end]))
        if not self.transcript.cut and not self._repairs.fire(Repair.RUNAWAY):
            self._runaway = None
            self._pass_on(type(event)(event.choice, event.text[end:]))
            return
        self._scanner.finish(interrupted=True)
        self.transcript.release_space()
        self._ran_away = not self.transcript.cut
        self.transcript.cut = True
        self.transcript.unread += len(event.text) - end

    def _pass_on(self, event: Text | Reasoning) -> None:
        if event.text and type(event) is Text:
            self._say(event.text)
        elif event.text:
            self._out.append(event)

    def _runaway_reason(self) -> str:
        """Whitespace after a whole value or call has cost nothing but time."""
        assert self._runaway is not None
        whole = self.calls.count or (self._answer and self._answer.is_whole)
        return "stop" if self._runaway.in_whitespace and whole else "length"

    def _take_reasoning(self, reasoning: Reasoning) -> None:
        if self._scanner:
            self._scanner.server_sent_reasoning()
        if reasoning.text:
            self.finished = False
            if self._runaway and (end := self._runaway.find(reasoning.text)) is not None:
                self._stop_runaway(reasoning, end)
            else:
                self._out.append(reasoning)

    def _take_call(self, delta: CallDelta) -> None:
        self.finished = False
        if self._scanner:
            self._scanner.server_sent_call()
        self.transcript.release()
        if self.transcript.cut:
            self._take_after_cut(delta)
        else:
            self.calls.feed(delta)

    def _take_after_cut(self, event: ChoiceEvent) -> None:
        """In a whole message, an end token that closes the text stood after the calls, so they still count."""
        stopped = self._ran_away or (self._stops and self._stops.matched)
        if type(event) is CallDelta and event.whole and self._scanner and not (stopped or self._scanner.ran_on):
            self.transcript.release()
            self.calls.feed(event)

    def _note_finish(self, finish: Finish) -> None:
        self.finished = True
        if earlier := self._finish:
            self._repairs.fire(Repair.FINISH_REASON)
            if earlier.reason in (*_INTERRUPTED, finish.reason):
                return
        self._finish = finish

    def close(self, exhausted: bool) -> None:
        """`exhausted` means that the usage shows the output limit to have been reached."""
        self._close_text(interrupted=exhausted or (self._finish is not None and self._finish.reason in _INTERRUPTED))
        cut = self.transcript.cut
        given = (None if cut else self._finish) or Finish(self._index, "")
        reason = self._reason(self._runaway_reason() if self._ran_away else given.reason, exhausted and not cut)
        if reason == "stop" and self._plan.demands_call and not self._refused:
            self._refuse_text_for_call()
        said = given.raw or given.reason
        explained = cut or (said == "stop" and reason == "tool_calls" and self.calls.lifted)
        if reason != said and not explained and not self._repairs.fire(Repair.FINISH_REASON):
            reason = said
        matched = self._stops.matched if self._stops else None
        self._out += self._seals
        self._out.append(Finish(self._index, reason, said, matched or given.stop_reason, given.natural))

    def _close_text(self, interrupted: bool) -> None:
        if self._scanner:
            self._scanner.finish(interrupted)
            self._cut_tokens()
            self.transcript.release_space()
            finish = None if self.transcript.cut else self._finish
            if self._stops and self._plan.server_stops and finish and finish.reason == "stop" and not finish.natural:
                self._stops.drop_leaked_prefix()
        self.transcript.finish()

    def _reason(self, given: str, exhausted: bool) -> str:
        whole = self.calls.finish(cut=exhausted or given in _INTERRUPTED)
        if given in _INTERRUPTED:
            return given
        if not whole:
            return "length"
        return "tool_calls" if self.calls.count else "stop"

    def _refuse_text_for_call(self) -> None:
        if self._repairs.fire(Repair.FORCED_TOOL):
            cause = "`tool_choice` demands a tool call, and the model made none"
            message = f"The backend did not follow the request: {cause}."
            cure = None if self._plan.profile.closed else Need.FORCE_BY_SCHEMA
            raise GatewayError(502, message, code="tool_choice_ignored", cause=cause, retryable=True, cure=cure)
