"""A whole reply: its choices, its usage, and whether it is complete.

Nothing leaves before there is content, so until then an attempt can be thrown away. Finish reasons wait for `close`,
because more may follow one, and a reply that breaks must not have any.
"""

from collections.abc import Iterable

from normalizers.errors import GatewayError, broken
from normalizers.events import (
    CallDelta,
    ChoiceEvent,
    End,
    Event,
    Extra,
    Failure,
    Finish,
    Reasoning,
    Refusal,
    Text,
    Usage,
    Verbatim,
)
from normalizers.repairs import Repair, Repairs
from normalizers.reply.choice import Choice
from normalizers.reply.doubts import Doubt, find_doubt
from normalizers.reply.surrogates import Piece, joined
from normalizers.request.reply_plan import ReplyPlan

_CONTENT = frozenset({Text, Reasoning, Refusal, CallDelta})
_MEDIA = frozenset({"audio", "images"})
"""Fields of a message that are content, though weir does not read them."""


class Pipeline:
    """The stages of one attempt."""

    def __init__(self, plan: ReplyPlan, repairs: Repairs) -> None:
        self.usage: Usage | None = None
        self.failure: GatewayError | None = None
        self.ended = False
        """The backend has said that nothing follows."""
        self.output = bytearray()
        """All that the model wrote, in case its tokens must be estimated."""
        self.server_splits_reasoning = False
        self.streamed = plan.request.stream
        self._plan, self._repairs = plan, repairs
        self._expected = plan.request.choices
        self._choices: dict[int, Choice] = {}
        self._out: list[Event] = []
        self._checked = 0  # How much of `_out` is known to hold no content.
        # Text in place of a demanded call is a failure, so it must not commit the reply.
        self._content = _CONTENT - {Text} if plan.demands_call else _CONTENT
        self._flowing = self._spoke = False
        self._renumbering = 0
        self._halves: dict[int, Piece] = {}

    @property
    def cut(self) -> bool:
        """Whether weir has ended every choice."""
        for choice in self._choices.values():
            if not choice.transcript.cut:
                return False
        return len(self._choices) >= self._expected

    @property
    def first_call_ids(self) -> dict[int, str]:
        return {index: choice.calls.first_id for index, choice in self._choices.items() if choice.calls.first_id}

    @property
    def complete(self) -> bool:
        if self.ended:
            return self._spoke or bool(self.output)
        over = sum(choice.transcript.cut or choice.finished for choice in self._choices.values())
        return over == len(self._choices) >= self._expected

    def feed(self, events: Iterable[Event]) -> list[Event]:
        """After a `failure` the events that came before it are still returned."""
        try:
            for event in events:
                if self.ended:
                    break
                if type(event) is Text or type(event) is Reasoning or type(event) is Refusal:
                    self.server_splits_reasoning |= type(event) is Reasoning
                    try:
                        self.output += event.text.encode()
                    except UnicodeEncodeError:
                        self.output += event.text.encode(errors="replace")
                        self._join_halves(event)
                        continue
                    if self._halves:
                        self._join_halves(event)
                    else:
                        (self._choices.get(event.choice) or self._open(event)).feed(event)
                else:
                    self._take(event)
        except GatewayError as error:
            self.failure = None if self.cut else error
        if not self._flowing:
            self._flowing = not self._content.isdisjoint(map(type, self._out[self._checked :]))
            self._checked = len(self._out)
        return self._drain() if self._flowing else []

    def _take(self, event: Event) -> None:
        if type(event) is Failure:
            raise event.error
        if type(event) is End:
            self.ended = True
        elif type(event) is Usage:
            self._note_usage(event)
        elif type(event) is Extra and event.place == "reply":
            self._out.append(event)
        elif type(event) is CallDelta:
            self.output += (event.name + event.arguments).encode("utf-8", "replace")
            self._spoke = True
            if self._halves or not event.arguments.isascii():
                self._join_halves(event)
            else:
                self._pass_on(event)
        elif type(event) is not Verbatim:
            if type(event) is Finish:
                self._spoke = True
                if half := self._halves.pop(event.choice, None):
                    self._pass_on(half)
            elif type(event) is Extra and event.place == "message" and not _MEDIA.isdisjoint(event.fields):
                self._spoke = self._flowing = True
            self._pass_on(event)

    def _join_halves(self, piece: Piece) -> None:
        for whole in joined(piece, self._halves):
            self._pass_on(whole)

    def _pass_on(self, event: ChoiceEvent) -> None:
        (self._choices.get(event.choice) or self._open(event)).feed(event)

    def _open(self, event: ChoiceEvent) -> Choice:
        # Some servers count chunks in place of choices.
        alone = self._expected == 1 and (self.streamed or not self._choices or self._renumbering == event.choice)
        if event.choice and alone and self._repairs.fire(Repair.CHOICE_INDEX):
            self._renumbering, event.choice = event.choice, 0
        if (index := event.choice) in self._choices:
            return self._choices[index]
        if not 0 <= index < max(self._expected, 128):
            raise broken("it has a choice that was not asked for")
        choice = self._choices[index] = Choice(index, self._plan, self._repairs, self._out)
        return choice

    def _note_usage(self, usage: Usage) -> None:
        was_running = self.usage and self.usage.total is None and self.usage.prompt <= usage.prompt
        if self.usage and self.usage != usage and not was_running:
            self._repairs.fire(Repair.USAGE)
        if usage.prompt or usage.completion:
            earlier = self.usage or usage
            self.usage = Usage(
                usage.prompt or earlier.prompt,
                usage.completion or earlier.completion,
                usage.total,
                earlier.extra | usage.extra,
            )

    def interrupt(self) -> None:
        """Ends the reply here, as an output limit would."""
        for index in range(self._expected):
            choice = self._choices.get(index)
            if choice is None or not (choice.finished or choice.transcript.cut):
                self._take(Finish(index, "length"))
        self.ended = True

    def close(self) -> list[Event]:
        """The rest of the reply, usage aside. Raises if it is not whole."""
        if not self.complete:
            raise broken("it ended before the model finished" if self.output else "it is empty")
        for half in self._halves.values():
            self._pass_on(half)
        limit = self._plan.request.max_tokens
        exhausted = bool(self.usage and limit and self.usage.completion >= limit * len(self._choices))
        for _, choice in sorted(self._choices.items()):
            choice.close(exhausted)
        if self.usage:
            self.usage = _added_up(self.usage, self._repairs)
        return self._drain()

    def doubt(self, events: list[Event]) -> Doubt | None:
        """The reason, if any, to ask again for the closed reply whose events these are."""
        doubt = find_doubt(self._plan, events)
        return doubt if doubt and self._repairs.fire(doubt.repair) else None

    def _drain(self) -> list[Event]:
        events = self._out.copy()
        self._out.clear()
        return events


def _added_up(usage: Usage, repairs: Repairs) -> Usage:
    total = usage.prompt + usage.completion
    if usage.total is None:
        return Usage(usage.prompt, usage.completion, total, usage.extra)
    if usage.total == total or not repairs.fire(Repair.USAGE):
        return usage
    missing = usage.total - total
    reasoning = (usage.extra.get("completion_tokens_details") or {}).get("reasoning_tokens")
    if missing > 0 and not usage.prompt:
        return Usage(missing, usage.completion, usage.total, usage.extra)
    if missing > 0 and (missing == reasoning or not usage.completion):  # Reasoning was counted beside the completion.
        return Usage(usage.prompt, usage.total - usage.prompt, usage.total, usage.extra)
    return Usage(usage.prompt, usage.completion, total, usage.extra)
