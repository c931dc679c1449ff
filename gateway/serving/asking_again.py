"""A reply that is empty or breaks a strict schema is asked for once more, if none of it has been sent.

The first attempt did not fail, so no breaker hears of it, and its reply is delivered if the second gets none.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from gateway.record import Record
from gateway.serving.attempt import Attempt
from normalizers.errors import GatewayError
from normalizers.events import Event, Usage
from normalizers.reply.doubts import Doubt


def prepare(attempt: Attempt, doubt: Doubt) -> None:
    """Makes `attempt` one that asks again."""
    attempt.repairs.fire(doubt.repair)
    attempt.record.traits = replace(attempt.traits, needs=attempt.traits.needs | doubt.needs)


async def second_reply(first: list[Event], ask: Callable[[], Awaitable[list[Event]]], record: Record) -> list[Event]:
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
