"""`discover: dns`. The test answers for one name, and the replicas listen on loopback addresses of their own."""

import asyncio
import socket
import ssl
import sys

import pytest
import trustme

from gateway.backends import backend, discovery
from gateway.config import load
from tests.gateway.backends.replica import MODEL, STORY, Replica
from tests.gateway.backends.test_backends import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux answers on all of 127.0.0.0/8.")
ONE, TWO, THREE = ADDRESSES = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]


class Name:
    """Stands for the resolver."""

    def __init__(self):
        self.answer, self.asked = [ONE, TWO], 0

    async def getaddrinfo(self, host, port, **_):
        assert host == "pods.test"
        self.asked += 1
        if isinstance(self.answer, int):
            raise socket.gaierror(self.answer, "No.")
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, port)) for address in self.answer]

    async def becomes(self, answer):
        self.answer, asked = answer, self.asked
        await until(lambda: self.asked > asked + 2)


@pytest.fixture
async def name(monkeypatch):
    name = Name()
    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", name.getaddrinfo)
    monkeypatch.setattr(backend, "LOOKUP_INTERVAL", 0.01)
    monkeypatch.setenv("no_proxy", "pods.test")
    return name


async def pods(rig, name, tls=None, model=None, **settings):
    first = await Replica().start(rig, ONE, tls=tls)
    replicas = [first, *[await Replica().start(rig, address, first.port, tls) for address in (TWO, THREE)]]
    url = f"{'https' if tls else 'http'}://pods.test:{first.port}"
    weir = await rig.gateway(
        backends={"pods": {"type": "vllm", "url": url, "discover": "dns", **settings}},
        models={"m": {"targets": [{"backend": "pods", "model": MODEL}], **(model or {})}},
    )
    await name.becomes(name.answer)
    return weir, replicas


async def used(weir, replicas):
    for replica in replicas:
        replica.bodies.clear()
    assert {(await weir.chat()).content for _ in range(30)} == {STORY}
    return [bool(replica.bodies) for replica in replicas]


async def test_traffic_follows_the_addresses_and_outlasts_the_resolver(rig, name):
    weir, replicas = await pods(rig, name)
    assert await used(weir, replicas) == [True, True, False]
    await name.becomes([THREE, TWO])
    assert await used(weir, replicas) == [False, True, True]
    await name.becomes(socket.EAI_AGAIN)
    assert await used(weir, replicas) == [False, True, True]
    await name.becomes(socket.EAI_NONAME)
    assert "its host name is unknown" in (await weir.chat()).error["message"]


async def test_tls_and_host_keep_the_name(rig, name, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("pods.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    weir, replicas = await pods(rig, name, tls, ca_file=str(tmp_path / "ca.pem"))
    assert await used(weir, replicas) == [True, True, False]
    assert replicas[0].hosts == replicas[1].hosts == {f"pods.test:{replicas[0].port}"}


async def test_each_address_has_its_own_breaker(rig, name):
    name.answer = [ONE, "127.0.0.9"]
    weir, replicas = await pods(rig, name, breaker_failures=1, breaker_cooldown=600)
    assert await used(weir, replicas) == [True, False, False]
    states = {each.address: each.status()[:2] for each in weir.service.backends}
    assert states == {ONE: ("healthy", ""), "127.0.0.9": ("out_of_turn", "has failed once")}


async def test_a_replica_that_has_gone_finishes_its_requests(rig, name):
    name.answer = [ONE]
    weir, (leaving, *_) = await pods(rig, name)
    leaving.gate = asyncio.Event()
    task = asyncio.create_task(weir.chat())
    await until(lambda: leaving.bodies)
    await name.becomes([TWO])
    leaving.gate.set()
    assert (await task).headers["x-weir-attempts"] == "1"


async def test_a_stream_goes_on_at_a_replica_that_came_after_it_began(rig, name):
    name.answer = [ONE]
    weir, (leaving, coming, _) = await pods(rig, name, model={"resume": True})
    leaving.gate, leaving.cut_after = asyncio.Event(), 2
    task = asyncio.create_task(weir.chat(stream=True))
    await until(lambda: leaving.bodies)
    await name.becomes([TWO])
    leaving.gate.set()
    assert ((await task).content, len(coming.bodies)) == (STORY, 1)


async def test_a_request_whose_only_replica_was_replaced_goes_to_the_new_one(rig, name):
    name.answer = [ONE]
    weir, (leaving, coming, _) = await pods(rig, name)
    leaving.gate, leaving.cut_after = asyncio.Event(), 0
    task = asyncio.create_task(weir.chat(stream=True))
    await until(lambda: leaving.bodies)
    await name.becomes([TWO])
    leaving.gate.set()
    assert ((await task).content, len(coming.bodies)) == (STORY, 1)


@pytest.mark.parametrize(("answer", "found"), [(["::1", TWO, ONE, ONE], [ONE, TWO]), (["::1"], ["::1"])])
async def test_a_server_counts_once(name, answer, found):
    name.answer = answer
    assert await discovery.addresses_of("pods.test") == found


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ({"url": "http://pods.test", "discover": "dns"}, "Add its host to NO_PROXY"),
        ({"type": "local", "discover": "dns"}, "needs a `url`"),
        ({"url": "http://localhost", "discover": "DSN"}, "not a way to discover replicas"),
    ],
)
def test_a_config_that_cannot_work_is_refused(monkeypatch, section, words):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "other.test")
    with pytest.raises(load.ConfigError, match=words):
        load.from_data({"backends": {"b": section}, "models": {"m": {"targets": [{"backend": "b"}]}}})
