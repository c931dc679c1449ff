"""The cure for a seal that its vendor no longer takes.

A signature may be tied to all that came before it, or to one account. Then it goes stale when the client changes its
system prompt, and the client cannot remove what it never sent.
"""

from normalizers.needs import Quirk
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import SEALS, ChatRequest

NO_SEALS = Quirk("no_seals", once=True)


def without_refused_seals(request: ChatRequest, repairs: Repairs) -> ChatRequest:
    if NO_SEALS not in request.needs or not any(SEALS in message for message in request.messages):
        return request
    return without_seals(request) if repairs.fire(Repair.HISTORY_SEALS) else request


def without_seals(request: ChatRequest) -> ChatRequest:
    plain = [{name: value for name, value in message.items() if name != SEALS} for message in request.messages]
    return request.changed(messages=plain)
