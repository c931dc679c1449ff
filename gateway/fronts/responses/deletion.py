"""Deletes the copy that a vendor keeps of a relayed response."""

import asyncio

import aiohttp

from adapters.client import ERROR_BYTES, segment, unreachable
from adapters.settings import RemoteSettings
from gateway.fronts.responses.storage import StoredResponse
from gateway.serving.attempt import timed_out
from gateway.serving.snapshot import Snapshot
from normalizers.repairs import Repairs
from normalizers.request.kinds import RelayedRequest

_NOTHING_TO_DELETE = (404, 405, 501)


async def delete_at_vendor(entry: StoredResponse, snapshot: Snapshot) -> None:
    """Raises if the vendor may still have it."""
    backend, timeouts = snapshot.router.backends.get((entry.backend, "")), snapshot.config.timeouts
    if not (backend and entry.held_by_vendor and issubclass(backend.adapter.settings, RemoteSettings)):
        return
    adapter = await backend.adapter.resolve()
    if not adapter.speaks("responses"):
        return
    request = RelayedRequest({"model": ""}, route=f"responses/{segment(entry.id)}", original={}, headers={})
    try:
        async with asyncio.timeout(timeouts.first_event):
            with await adapter.client.delete(adapter.encode(request, Repairs({})).path) as answer:
                body = await answer.read_up_to(ERROR_BYTES)
    except aiohttp.ClientError as error:
        raise unreachable(error) from None
    except TimeoutError:
        raise timed_out("first_event", timeouts) from None
    if answer.status >= 300 and answer.status not in _NOTHING_TO_DELETE:
        raise adapter.error(request, answer.status, body, answer.headers)
