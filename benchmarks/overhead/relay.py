"""A byte relay that parses nothing: the floor for any gateway that is built on aiohttp and uvloop.

python -m benchmarks.overhead.relay PORT BACKEND_URL
"""

import sys
from collections.abc import AsyncIterator

import aiohttp
import uvloop
from aiohttp import web

SESSION = web.AppKey("session", aiohttp.ClientSession)


def make_app(backend: str) -> web.Application:
    async def session(app: web.Application) -> AsyncIterator[None]:
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(backend, connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as app[
            SESSION
        ]:
            yield

    async def relay(request: web.Request) -> web.StreamResponse:
        async with request.app[SESSION].post(
            request.path, data=await request.read(), headers={"Content-Type": "application/json"}
        ) as upstream:
            headers = {"Content-Type": upstream.headers["Content-Type"]}
            if upstream.content_length is not None:
                body = await upstream.read()
                return web.Response(status=upstream.status, headers=headers, body=body)
            response = web.StreamResponse(status=upstream.status, headers=headers)
            await response.prepare(request)
            while data := await upstream.content.readany():
                await response.write(data)
            return response

    app = web.Application(client_max_size=64 << 20)
    app.cleanup_ctx.append(session)
    app.router.add_post("/v1/chat/completions", relay)
    return app


if __name__ == "__main__":
    web.run_app(
        make_app(sys.argv[2]),
        host="127.0.0.1",
        port=int(sys.argv[1]),
        backlog=2048,
        access_log=None,
        handler_cancellation=True,
        loop=uvloop.new_event_loop(),
    )
