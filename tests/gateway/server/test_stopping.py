"""SIGTERM, to a real process."""

import asyncio
import signal

from tests.harness import DONE, HANG, HI, Reply, chunk, raw, say


def config_for(backend, **more):
    return {
        "backends": {"b": {"type": "vllm", "url": backend.url}},
        "models": {"m": {"targets": [{"backend": "b"}]}},
        "repairs": {"runaway": "off"},  # The large replies here are one letter, over and over.
    } | more


async def begin(weir, **more):
    body = {"model": "m", "messages": HI, "stream": True, **more}
    return await weir.http.post(f"{weir.url}/v1/chat/completions", json=body)


async def finish(response):
    return Reply(response.status, response.headers, await response.text())


async def signalled(weir):
    weir.process.send_signal(signal.SIGTERM)
    while True:
        async with weir.http.get(f"{weir.admin_url}/readyz") as response:
            if response.status == 503:
                return


async def test_two_hundred_open_streams_all_finish_and_the_exit_is_clean(rig):
    go_on = asyncio.Event()
    backend = await rig.backend(raw(chunk(content="a"), go_on, chunk("stop", content="b" * 20_000), DONE))
    weir = await rig.process(config_for(backend, admin={"listen": "127.0.0.1:0"}))
    streams = await asyncio.gather(*(begin(weir) for _ in range(200)))
    await signalled(weir)
    async with weir.http.get(f"{weir.admin_url}/healthz") as alive:
        assert alive.status == 200
    go_on.set()
    replies = await asyncio.gather(*map(finish, streams))
    assert [(len(reply.content), reply.finish, reply.done) for reply in replies] == [(20_001, "stop", True)] * 200
    assert await weir.process.wait() == 0


async def test_during_the_delay_it_is_not_ready_but_still_serves(rig):
    weir = await rig.process(config_for(await rig.backend(), shutdown={"delay": 600}))
    await signalled(weir)
    reply = await weir.chat()
    assert (reply.content, reply.headers["Connection"]) == ("Hello.", "close")
    weir.process.send_signal(signal.SIGTERM)
    assert await weir.process.wait() == 1


async def test_what_outlasts_the_grace_is_told_so(rig):
    backend = await rig.backend(raw(chunk(content="a"), HANG), raw(HANG))
    weir = await rig.process(config_for(backend, shutdown={"grace": 0.2}))
    stream = await begin(weir)
    backend.called.clear()
    whole = asyncio.create_task(weir.chat())
    await backend.called.wait()
    status, lines = await weir.stop()
    cut, refused = await finish(stream), await whole
    assert (cut.content, cut.error["code"], cut.finish, cut.done) == ("a", "shutting_down", None, False)
    assert (refused.status, refused.error["code"], status) == (503, "shutting_down", 0)
    assert [line["error"] for line in lines if line["event"] == "request"] == ["shutting_down"] * 2


async def test_those_that_wait_in_a_queue_or_for_the_cache_are_told_too(rig):
    config = config_for(await rig.backend(raw(HANG)), shutdown={"grace": 0.1}, keep_alive={"first": 0.05})
    config["backends"]["b"]["concurrency"], config["models"]["m"]["cache_ttl"] = 1, 60
    weir = await rig.process(config)
    streams = [await begin(weir), await begin(weir), await begin(weir, seed=1)]
    assert (await weir.stop())[0] == 0
    assert [(await finish(stream)).error["code"] for stream in streams] == ["shutting_down"] * 3


async def test_a_slow_reader_and_a_slow_writer_lose_nothing(rig):
    backend = await rig.backend(say("x" * 12_000_000))
    weir = await rig.process(config_for(backend, admin={"listen": "127.0.0.1:0"}))
    began, go_on = asyncio.Event(), asyncio.Event()

    async def body():
        yield b'{"model": "m",'
        began.set()
        await go_on.wait()
        yield b'"prompt": "Hi."}'

    writing = asyncio.create_task(weir.send("POST", "/v1/completions", data=body()))
    await began.wait()
    unread = await weir.http.post(f"{weir.url}/v1/chat/completions", json={"model": "m", "messages": HI})
    await signalled(weir)
    go_on.set()
    assert len((await writing).content) == 12_000_000
    await asyncio.sleep(0.3)
    assert (len((await finish(unread)).content), await weir.process.wait()) == (12_000_000, 0)
