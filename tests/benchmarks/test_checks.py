"""The checks can fail: each is aimed at something that is wrong on purpose."""

import asyncio
import re
from contextlib import asynccontextmanager
from dataclasses import replace

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from benchmarks.fronts import CHAT, MESSAGES, RESPONSES
from benchmarks.overhead import backend as mock
from benchmarks.overhead.contenders import CONTENDERS
from benchmarks.overhead.results import Results
from benchmarks.overhead.scenarios import SCENARIOS, Bench, WrongReplyError
from benchmarks.samples import DONE, chunk, event
from benchmarks.stress import __main__ as command
from benchmarks.stress import growth, idlers, mixed, rig
from benchmarks.stress.backend import Backend
from benchmarks.stress.client import Order, Tally, Verdict
from benchmarks.stress.report import Check, Report
from benchmarks.stress.script import Fault, Form, Script

ERROR = event({"error": {"message": "It broke."}})
PASSED_OFF = "No broken reply passes as whole"
FOREIGN = "No reply reaches the wrong client"
MALFORMED = "No reply is cut off, or fails in another form than its API's"
NEEDLESS = "No request fails that a backend could have served"


@asynccontextmanager
async def relay(backend_url, tamper):
    """Yields a client of a relay that passes each reply through `tamper`."""

    async def handle(request):
        headers = {"X-Request-Id": request.headers.get("X-Request-Id", "")}
        async with aiohttp.request(
            "POST", backend_url + request.path, data=await request.read(), headers=headers
        ) as up:
            return web.Response(body=tamper(await up.read()))

    app = web.Application()
    app.router.add_post(CHAT.path, handle)
    async with Server(app, host="127.0.0.1") as server, rig.session(str(server.make_url(""))) as client:
        yield client


def honest(reply):
    return reply if reply.endswith(DONE) else reply + ERROR


def invents_an_ending(reply):
    return reply if reply.endswith(DONE) else reply + chunk({}, "stop") + DONE


def drops_a_word(reply):
    return honest(re.sub("data: .*水3 .*\n\n".encode(), b"", reply))


def repeats_the_first_reply():
    replies = []

    def tamper(reply):
        replies.append(honest(reply))
        return replies[0]

    return tamper


@pytest.mark.parametrize(
    ("tamper", "failing"),
    [
        (honest, set()),
        (lambda reply: reply, {PASSED_OFF}),
        (invents_an_ending, {PASSED_OFF}),
        (drops_a_word, {PASSED_OFF}),
        (repeats_the_first_reply(), {FOREIGN}),
        (lambda reply: honest(reply).replace(b"(anyone#", b"(another#"), {FOREIGN}),
        (lambda reply: honest(reply)[:-9], {MALFORMED}),
        (lambda reply: ERROR, {NEEDLESS}),
    ],
    ids=["honest", "silent", "inventing", "dropping", "repeating", "mixing keys", "cutting", "refusing"],
)
async def test_a_faulty_relay_fails_the_check_for_its_fault(tamper, failing):
    sound = [Order(Script(number, form=form)) for number, form in enumerate([Form.TEXT, Form.CALL])]
    # The second has every word, and lacks only its ending.
    scripts = [Script(10 + at, words=8, fault=Fault.EARLY_END, fault_at=at) for at in (2, 8)]
    broken = [Order(script, expected=frozenset({Verdict.FAILED})) for script in scripts]
    tally = Tally()
    async with (
        Server(Backend().app(), host="127.0.0.1") as backend,
        relay(str(backend.make_url("/faulty")), tamper) as client,
    ):
        await tally.drive(client, sound + broken, clients=1)
    assert tally.verdicts.total() == 4
    assert {check.claim for check in mixed.integrity(tally) if not check.passed} == failing


@pytest.mark.parametrize(
    ("front", "events"),
    [
        (RESPONSES, [{"type": "response.output_text.delta", "delta": "Hi"}]),
        (
            RESPONSES,
            [
                {"type": "response.output_text.delta", "delta": "Hi"},
                {"type": "response.completed", "response": {"status": "completed", "output": []}},
            ],
        ),
        (MESSAGES, [{"type": "content_block_delta", "delta": {"text": "Hi"}}, {"type": "message_stop"}]),
    ],
)
def test_the_other_fronts_need_their_own_endings(front, events):
    reply = front.read(200, True, b"".join(map(event, events)))
    assert (reply.text, reply.finished, reply.error) == ("Hi", False, None)


@pytest.mark.parametrize(
    ("scenario", "old", "new"),
    [
        ("small", b"1 messages", b"0 messages"),
        ("burst", b'" w7"', b'""'),
        ("armed-burst", b'"<"', b'"&lt;"'),
        ("call-paced", b'" w2"', b'""'),
        ("paced", b'"stop"', b"null"),
        ("burst", DONE, b""),
    ],
)
async def test_a_wrong_reply_gets_no_figure(scenario, old, new):
    class Costless:
        def cpu_seconds(self):
            return 0

    backend = mock.Backend()
    async with backend.running():
        async with relay(backend.url, lambda reply: reply) as client:
            bench = Bench(CONTENDERS["weir"], Costless(), client, backend, scale=0.02)
            assert await SCENARIOS[scenario].measure(bench) == 0
        async with relay(backend.url, lambda reply: reply.replace(old, new)) as client:
            with pytest.raises(WrongReplyError):
                await SCENARIOS[scenario].measure(replace(bench, session=client))


def test_one_failed_round_hides_a_contenders_figure():
    results = Results(["small"], ["weir", "portkey"])
    results.figures |= {("small", "relay"): [1, 2, 9], ("small", "weir"): [5, 4, 90], ("small", "portkey"): [3]}
    results.failures["small", "portkey"] = "status 500"
    assert "| Small request | 2.5 | fails | 2.0 µs |" in results.markdown()
    assert "fails “Small request”: `status 500`" in results.markdown()


@pytest.mark.parametrize(
    ("cpu_ms", "peak_mib", "passes"), [(100, 40, [True, True]), (1000, 40, [False, True]), (100, 400, [True, False])]
)
def test_quadratic_growth_fails(cpu_ms, peak_mib, passes):
    checks = growth.linearity([(growth.Cost(10, 4), growth.Cost(cpu_ms, peak_mib))])
    assert [check.passed for check in checks] == passes


def test_one_socket_too_many_is_a_leak():
    assert mixed.excess({"Sockets": 3, "Tasks": 9}, {"Sockets": 4, "Tasks": 9}) == ["Sockets"]


async def test_a_server_that_waits_for_ever_has_not_dropped_its_client():
    async def listen(reader, writer):
        await reader.read()
        writer.close()

    async with await asyncio.start_server(listen, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        assert await idlers.dropped_after(port, idlers.IDLERS["Drips its headers"], patience=0.3) == float("inf")


def test_a_failed_check_fails_the_command(monkeypatch, capsys):
    async def stress(parts, scale, sidecar):
        return Report([Check("It holds", True, ""), Check("It is whole", False, "1 of 9", ["The ninth."])])

    monkeypatch.setattr(command, "stress", stress)
    monkeypatch.setattr("sys.argv", ["stress"])
    assert command.main() == 1
    assert re.search(r"\| It is whole \| \*\*FAILS\*\* \| 1 of 9 \|.*The ninth\.", capsys.readouterr().out, re.DOTALL)
