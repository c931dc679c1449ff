"""Talks to an engine's server in this process, over a real Unix socket."""

import asyncio
import contextlib
import tempfile

import aiohttp

from local_engine.api.server import listening
from local_engine.options import Options


@contextlib.asynccontextmanager
async def client_of(model, **options):
    with tempfile.TemporaryDirectory() as folder:
        async with (
            listening(model, Options(model.name, f"{folder}/socket", **options)),
            aiohttp.ClientSession("http://engine", connector=aiohttp.UnixConnector(f"{folder}/socket")) as client,
        ):
            yield client


async def post(client, path, body, status=200):
    async with client.post(path, json=body) as response:
        assert response.status == status, await response.text()
        return await response.json()


async def stats_reach(client, **expected):
    async with asyncio.timeout(20):
        while True:
            if expected.items() <= (await (await client.get("/stats")).json()).items():
                return
            await asyncio.sleep(0.01)
