"""A stream that is cut after its first content goes on from another replica.

The stages stay, and only the decoder before them is replaced, so they see one reply. A call that the server parses is
held back until the reply's end: no server's parser can start inside one, so a cut call is written again as a whole.
"""

from pathlib import PurePosixPath

from adapters.base import Decoder
from adapters.replicas.base import Continuation, PartialReply, Replica
from gateway.backends.deployment import Deployment
from gateway.serving.attempt import Attempt
from gateway.serving.exchanges import Exchange, RepairedExchange
from normalizers.errors import GatewayError, invalid
from normalizers.events import CallDelta, End, Event, Extra, Failure, Finish, Reasoning, Refusal, Start, Text, Usage
from normalizers.repairs import Repair
from normalizers.request.kinds import Generation


class Resumption:
    """What one request needs in order to go on elsewhere."""

    # `follow` sets these, for each attempt that could be continued.
    exchange: RepairedExchange
    _first: Deployment
    _said: PartialReply

    def __init__(self) -> None:
        self._follower: _Follower | None = None

    def follow(self, attempt: Attempt, exchange: Exchange) -> Generation:
        """Listens to an attempt that begins a reply, if that could be continued. Returns what to send."""
        self._follower = None
        adapter = attempt.adapter
        if not isinstance(exchange, RepairedExchange) or not isinstance(adapter, Replica):
            return exchange.sent
        if not adapter.can_continue(exchange.sent) or attempt.repairs.mode(Repair.RESUME) == "off":
            return exchange.sent
        self.exchange, self._first, self._said = exchange, attempt.deployment, PartialReply()
        return self._listen(attempt, adapter, exchange.sent)

    def fits(self, deployment: Deployment) -> bool:
        """Whether the reply, as it stands, could go on there."""
        if self._follower is None or not self._follower.can_go_on:
            return False
        if self.exchange.stages.failure not in (None, self._follower.failure):
            return False  # The stages have refused it.
        return _same_model(self._first, deployment)

    async def continue_on(self, attempt: Attempt) -> Generation:
        """Connects the exchange's stages to this attempt. Returns what to send."""
        adapter, said, exchange = attempt.adapter, self._said, self.exchange
        if not isinstance(adapter, Replica) or not self.fits(attempt.deployment):
            raise _not_exact()
        continuation = await adapter.continuation(exchange.sent, said, self._first.findings.profile.thinking)
        if continuation is None:
            raise _not_exact()
        said.continuation, said.ids_confirmed = continuation, False
        attempt.record.resumed_after = continuation.tokens
        exchange.stages.failure = exchange.stages.usage = None
        left = adapter.tokens_left(exchange.sent, continuation.tokens)
        return self._listen(attempt, adapter, continuation.request, is_spent=left is not None and left <= 0)

    def _listen(self, attempt: Attempt, adapter: Replica, request: Generation, is_spent: bool = False) -> Generation:
        request = adapter.followed(request)
        decoder = adapter.decoder(request)
        if self._said.continuation:
            decoder = _Splice(decoder, self._said.continuation, is_spent, in_text=bool(self._said.text))
        self.exchange.decoder = self._follower = _Follower(decoder, adapter, self._said, attempt)
        return request


def _not_exact() -> GatewayError:
    error = invalid(None, "The reply cannot be continued exactly.", "unsupported_value")
    error.cause = "cannot continue the reply exactly"
    return error


def _same_model(first: Deployment, second: Deployment) -> bool:
    """By its name and the kind of server, and by the name of its weights where both servers have told that."""
    is_unidentified = second.backend.settings.type == "auto" and not second.findings.answered
    same_kind = is_unidentified or type(first.adapter) is type(second.adapter)
    weights = {PurePosixPath(each.findings.report.model).name for each in (first, second)} - {""}
    return first.model == second.model and same_kind and len(weights) <= 1


class _Filter(Decoder):
    """A decoder that passes on another's events, changed."""

    def __init__(self, inner: Decoder) -> None:
        self._inner = inner
        self.progress = 0

    def feed(self, data: bytes) -> list[Event]:
        events: list[Event] = []
        try:
            for event in self._inner.feed(data):
                self._read(event, events)
        except GatewayError as error:
            self._read(Failure(error), events)
        self.progress = self._inner.progress
        return events


class _Follower(_Filter):
    """Notes what a server says, and holds its calls back."""

    def __init__(self, inner: Decoder, adapter: Replica, said: PartialReply, attempt: Attempt) -> None:
        super().__init__(inner)
        self._adapter, self._said, self._open = adapter, said, attempt.record.open
        self._open.is_resumable = True
        self._held: list[Event] = []
        self.can_go_on = True
        self.failure: GatewayError | None = None

    def _read(self, event: Event, events: list[Event]) -> None:
        if self.failure:
            return
        if type(event) is Extra:
            self._adapter.note(event, self._said)
            if not event.fields:
                return
        if type(event) is Failure:
            self.failure = event.error
            events.append(event)
        elif type(event) is Finish or type(event) is End:
            self.can_go_on = False
            events += [*self._held, event]
            self._held.clear()
        elif self._held or (type(event) is CallDelta and self.can_go_on):
            self._held.append(event)
            self._open.holds_output = True
        else:
            self._note(event)
            events.append(event)

    def _note(self, event: Event) -> None:
        said = self._said
        if type(event) is Text:
            said.text.append(event.text)
            said.ids_heard = len(said.ids)
        elif type(event) is Reasoning and event.text:
            said.reasoning.append(event.text)
            said.ids_heard = len(said.ids)
            if said.text:
                self.can_go_on = False  # A prompt has no place for reasoning that follows text.
        elif type(event) is Refusal:
            self.can_go_on = False


class _Splice(_Filter):
    """Makes the reply to a continuation read as the rest of the first."""

    def __init__(self, inner: Decoder, continuation: Continuation, is_spent: bool, in_text: bool) -> None:
        """`is_spent` means that the output limit was reached before the cut, so only the usage is still due."""
        super().__init__(inner)
        self._tokens, self._missed, self._repeated = continuation.tokens, continuation.missed, continuation.repeated
        self._is_spent = is_spent
        self._missed_as = Text if in_text else Reasoning

    def _read(self, event: Event, events: list[Event]) -> None:
        if self._missed and type(event) in (Text, Reasoning, CallDelta, Finish):
            events.append(self._missed_as(0, self._missed))
            self._missed = ""
        if type(event) is Usage:
            events.append(self._as_one(event))
        elif type(event) in (Extra, Failure, End):
            events.append(event)
        elif self._is_spent:
            if type(event) is Finish:
                events.append(Finish(0, "length", "length"))
        elif type(event) is Text or type(event) is Reasoning:
            event.text = self._without_repetition(event.text)
            if event.text:
                events.append(event)
        elif type(event) is not Start:
            events.append(event)

    def _without_repetition(self, text: str) -> str:
        while text and self._repeated and text[0] == self._repeated[0]:
            text, self._repeated = text[1:], self._repeated[1:]
        if text:
            self._repeated = ""
        return text

    def _as_one(self, usage: Usage) -> Usage:
        """Of the completion's details, the first server's part is not known."""
        prompt = max(usage.prompt - self._tokens, 0)
        completion = self._tokens + (0 if self._is_spent else usage.completion)
        extra = {name: value for name, value in usage.extra.items() if name != "completion_tokens_details"}
        if usage.cached > prompt:
            extra["prompt_tokens_details"] = extra["prompt_tokens_details"] | {"cached_tokens": prompt}
        return Usage(prompt, completion, prompt + completion, extra)
