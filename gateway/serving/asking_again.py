"""A reply that is empty or breaks a strict schema is asked for once more, if none of it has been sent.

The first attempt did not fail, so no breaker hears of it, and its reply is delivered if the second gets none.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from gateway.record import Record
from gateway.serving.attempt import Attempt
from gateway.serving.exchanges import Exchange
from normalizers.errors import GatewayError
from normalizers.events import Event, Usage
from normalizers.reply.doubts import Doubt
from normalizers.reply.pipeline import Pipeline
from normalizers.usage import rough_usage


class AskingAgain:
    """One request's doubt of its first reply, and its second try."""

    doubt: Doubt | None = None

    async def consider(self, attempt: Attempt, exchange: Exchange, events: list[Event]) -> None:
        """Sets `doubt` if the whole reply, whose `events` these are, is to be asked for again."""
        stages, allowance = exchange.stages, attempt.context.allowance
        if self.doubt or attempt.context.record.first_content or not isinstance(stages, Pipeline):
            return
        doubt = stages.doubt(events)
        if doubt and allowance:
            spent = rough_usage(stages.usage, exchange.sent, stages.output)
            if not await allowance.covers_another(spent.completion):
                return
        self.doubt = doubt

    def prepare(self, attempt: Attempt) -> None:
        """If there is a doubt, it makes `attempt` one that asks again."""
        if self.doubt:
            attempt.repairs.fire(self.doubt.repair)
            attempt.record.traits = replace(attempt.traits, needs=attempt.traits.needs | self.doubt.needs)

    async def second_reply(
        self, first: list[Event], ask: Callable[[], Awaitable[list[Event]]], record: Record
    ) -> list[Event]:
        """The caller's key is charged for both replies."""
        spent, repairs, record.usage = record.usage, record.repairs, None
        try:
            return await ask()
        except GatewayError:
            if record.first_content:
                raise
            record.repairs = repairs
            return first
        finally:
            record.usage = _added(spent, record.usage)


def _added(first: Usage | None, second: Usage | None) -> Usage | None:
    if first is None or second is None:
        return first or second
    prompt, completion = first.prompt + second.prompt, first.completion + second.completion
    return Usage(prompt, completion, prompt + completion, second.extra)
