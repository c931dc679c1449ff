"""Time that passes before a backend has the request."""

import asyncio

import pytest

from tests.gateway.backends.test_backends import until
from tests.gateway.store.servers import KEY, keys
from tests.harness import HANG, raw


async def test_a_forwarded_request_names_the_connect_timeout(rig):
    """The server takes the connection but never begins the TLS handshake."""
    server = await rig.enter_async_context(
        await asyncio.start_server(lambda _, writer: rig.callback(writer.close), "127.0.0.1")
    )
    backends = {"b": {"type": "vllm", "url": f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"}}
    models = {"m": {"targets": [{"backend": "b"}]}}
    weir = await rig.gateway(backends=backends, models=models, timeouts={"connect": 0.05})
    reply = await weir.post("/v1/rerank", model="m", query="a", documents=["b"])
    assert (reply.status, reply.error["message"]) == (504, "The backend did not accept a connection in time.")


@pytest.mark.slow
async def test_a_client_that_leaves_does_not_pay_for_its_time_in_the_queue(rig, log):
    budget = keys(budget={"tokens": 100_000, "per": "month"})
    weir = await rig.weir(raw(HANG), raw(HANG), kind="openai", model="gpt-4o", settings={"concurrency": 1}, keys=budget)
    ahead = asyncio.create_task(weir.chat(headers=KEY))
    await weir.backend.called.wait()
    behind = asyncio.create_task(weir.chat(headers=KEY))
    await asyncio.sleep(2.2)
    ahead.cancel()
    await until(lambda: len(weir.backend.requests) == 2)
    behind.cancel()
    await until(lambda: sum(line.get("status") == 499 for line in log) == 2)
    first, second = (line["completion_tokens"] for line in log if line.get("status") == 499)
    assert second < 100 <= first
