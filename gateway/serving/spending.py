"""What an attempt may spend of its key's budget, and what one costs that did not end well."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from gateway.serving.attempt import Attempt
from gateway.serving.reply import Result
from normalizers.errors import GatewayError
from normalizers.events import Usage
from normalizers.request.kinds import Generation, Request
from normalizers.request.presets import Presets
from normalizers.usage import sequences, stated_limit

_TOKENS_A_SECOND = 50
_ABOUT_LIMIT = re.compile(r"max(imum)?[_ ]?(completion|output|new)?[_ ]?tokens|in the completion", re.IGNORECASE)


async def within_budget(attempt: Attempt, request: Request, ask: Callable[[], Awaitable[Result]]) -> Result:
    """For a reply that weir cannot watch and end: it is asked for with a limit that the key's budget covers."""
    allowance, presets = attempt.context.allowance, attempt.presets
    if allowance is None:
        return await ask()
    limit = await allowance.output_limit(stated_limit(request), sequences(request))
    if limit is None:
        return await ask()
    attempt.presets = presets.refined_by(Presets(drop=["max_tokens"], overrides={"max_tokens": limit}))
    try:
        result = await ask()
    except GatewayError as error:
        if stated_limit(request) or not _refuses_limit(error):
            raise
        attempt.presets = presets
        return await ask()  # The model's own limit is lower.
    allowance.shortened = "length" in attempt.context.record.finish_reasons
    return result


def _refuses_limit(error: GatewayError) -> bool:
    return error.clients_fault and bool(_ABOUT_LIMIT.search(f"{error.param} {error.message}"))


def is_clients_doing(error: BaseException) -> bool:
    """A client pays for a reply that it walked out on, or that it ruled out itself."""
    if isinstance(error, GatewayError):
        return error.code == "tool_choice_ignored"
    return isinstance(error, asyncio.CancelledError)


def unseen_output(attempt: Attempt, sent: Generation, streamed: bool, seconds: float) -> Usage | None:
    """Nothing has arrived, but the model may have been writing: an unstreamed reply, or reasoning that is not sent."""
    if streamed and not (attempt.traits.profile.closed or sent.hides_reasoning):
        return None
    tokens = int(seconds) * _TOKENS_A_SECOND
    return Usage(0, min(tokens, sent.max_tokens or tokens) * sent.choices)
