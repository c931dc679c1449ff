"""Conversations that Anthropic holds, so that a request carries only the newest turn.

weir holds none. It notes which key began each one on which backend, and tells anyone else that the thread is lost, at
which the SDKs send the whole conversation again.
"""

import hashlib

from gateway.fronts.shared.field import JsonField
from gateway.http.call import HttpCall
from normalizers.codec import Json, dumps, loads
from normalizers.errors import GatewayError, invalid

LOST = "thread_not_found"


def lost() -> GatewayError:
    message = "The `thread` is not held for this key by this model's backend. Send the whole conversation again."
    return invalid("thread", message, LOST)


async def holder(call: HttpCall, body: Json) -> str | None:
    """The backend that holds the thread that the request continues, if it continues one."""
    thread = JsonField(body)["thread"]
    if not thread or thread["type"].one_of("create", "continue") == "create":
        return None
    (found,) = await call.service.store.get([_key(call, thread["previous_message_id"].text())])
    if not found:
        raise lost()
    return str(loads(found))


async def note(call: HttpCall, message_id: str) -> None:
    ttl = call.snapshot.config.responses.ttl
    await call.service.store.put(_key(call, message_id), dumps(call.record.backend), ttl, call.caller.name)


def _key(call: HttpCall, message_id: str) -> str:
    return f"thread:{hashlib.sha256(dumps([call.caller.name, message_id])).hexdigest()}"
