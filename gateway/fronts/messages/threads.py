"""Conversations that Anthropic holds, so that a request carries only the newest turn.

weir holds none. It notes which key began each one on which backend, and tells anyone else that the thread is lost, at
which the SDKs send the whole conversation again.
"""

import hashlib

from gateway.fronts.shared.node import Node
from gateway.http.visit import Visit
from normalizers.codec import Json, dumps, loads
from normalizers.errors import GatewayError, invalid

LOST = "thread_not_found"


def lost() -> GatewayError:
    message = "The `thread` is not held for this key by this model's backend. Send the whole conversation again."
    return invalid("thread", message, LOST)


async def holder(visit: Visit, body: Json) -> str | None:
    """The backend that holds the thread that the request continues, if it continues one."""
    thread = Node(body)["thread"]
    if not thread or thread["type"].one_of("create", "continue") == "create":
        return None
    (found,) = await visit.service.store.get([_key(visit, thread["previous_message_id"].text())])
    if not found:
        raise lost()
    return str(loads(found))


async def note(visit: Visit, message_id: str) -> None:
    ttl = visit.edition.config.responses.ttl
    await visit.service.store.put(_key(visit, message_id), dumps(visit.record.backend), ttl)


def _key(visit: Visit, message_id: str) -> str:
    return f"thread:{hashlib.sha256(dumps([visit.caller.name, message_id])).hexdigest()}"
