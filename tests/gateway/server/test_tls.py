"""TLS on the listeners."""

import asyncio
import json
import ssl

import aiohttp
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from gateway.commands.probe import probe
from gateway.config import load
from gateway.config.source import ConfigError
from tests.gateway.backends.test_backends import until
from tests.gateway.server.test_stopping import config_for, finish
from tests.harness import DONE, HI, chunk, raw, say

CHAT = {"model": "m", "messages": HI}


def issue(folder):
    """Writes a new authority's certificate and key. Returns the config's section, and a context that trusts it."""
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    certificate = authority.issue_cert("127.0.0.1")
    folder.mkdir(exist_ok=True)
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    return {"cert_file": str(folder / "cert.pem"), "key_file": str(folder / "key.pem")}, trust


async def test_the_api_and_the_dashboard_are_served_over_tls_and_the_urls_say_so(rig, tmp_path, stream):
    tls, trust = issue(tmp_path)
    weir = await rig.weir(tls=tls)
    assert weir.url.startswith("https://")
    assert weir.admin_url == weir.url
    reply = await weir.send("POST", "/v1/chat/completions", json=CHAT | {"stream": stream}, ssl=trust)
    assert reply.content == "Hello."
    assert (await weir.send("GET", "/ui/data/overview", ssl=trust)).status == 200
    assert await asyncio.to_thread(probe, weir.url) == 0
    assert await asyncio.to_thread(probe, weir.url.replace("https", "http")) == 1


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_the_admin_port_has_a_setting_of_its_own(rig, tmp_path, scheme):
    tls, _ = issue(tmp_path)
    weir = await rig.weir(tls=tls, admin={"listen": "127.0.0.1:0", "tls": tls if scheme == "https" else None})
    assert weir.admin_url.startswith(f"{scheme}://")
    assert await asyncio.to_thread(probe, weir.admin_url) == 0


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"workers": 2}])
async def test_a_renewed_certificate_is_used_and_no_stream_is_dropped(rig, tmp_path, more):
    go_on = asyncio.Event()
    backend = await rig.backend(raw(chunk(content="a"), go_on, chunk("stop", content="b" * 500_000), DONE), say("New."))
    tls, old = issue(tmp_path)
    weir = await rig.process(config_for(backend, tls=tls, **more))
    url = f"{weir.url}/v1/chat/completions"
    stream = await weir.http.post(url, json=CHAT | {"stream": True}, ssl=old)
    _, new = issue(tmp_path)
    await until(lambda: any(line["event"] == "config reloaded" for line in weir.lines))
    assert (await weir.send("POST", "/v1/chat/completions", json=CHAT, ssl=new)).content == "New."
    with pytest.raises(aiohttp.ClientConnectorCertificateError):
        await weir.http.post(url, json=CHAT, ssl=old)

    (weir.output.parent / "weir.yaml").write_text(json.dumps(config_for(backend, **more)))
    await until(lambda: any("`tls` needs a restart" in line.get("problem", "") for line in weir.lines))
    weir.process.terminate()
    await until(lambda: any(line["event"] == "stopping" for line in weir.lines))
    go_on.set()
    reply = await finish(stream)
    assert (len(reply.content), reply.done, await weir.process.wait()) == (500_001, True, 0)


def test_a_certificate_that_cannot_serve_is_refused_with_its_cause(tmp_path):
    (tls, _), (other, _) = issue(tmp_path), issue(tmp_path / "other")
    key = serialization.load_pem_private_key((tmp_path / "key.pem").read_bytes(), None)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"x")
    (tmp_path / "locked.pem").write_bytes(key.private_bytes(*form))
    config = {"backends": {"b": {"url": "127.0.0.1:1"}}, "models": {"m": {"targets": [{"backend": "b"}]}}}
    for sections, words in [
        ({"tls": tls | {"key_file": other["key_file"]}}, "does not belong to its certificate"),
        ({"tls": tls | {"key_file": str(tmp_path / "locked.pem")}}, "encrypted key"),
        ({"tls": tls | {"key_file": None}}, "its key in `key_file`"),
        ({"tls": tls | {"cert_file": tls["key_file"]}}, "needs a certificate in `cert_file`"),
        ({"tls": tls | {"cert_file": str(tmp_path / "none.pem")}}, "is not a file"),
        ({"admin": {"tls": tls}}, "has `tls` but no `listen`"),
    ]:
        with pytest.raises(ConfigError, match=words):
            load.from_data(config | sections)


@pytest.mark.slow
async def test_a_slow_reader_loses_nothing_at_a_stop(rig, tmp_path):
    tls, trust = issue(tmp_path)
    weir = await rig.process(config_for(await rig.backend(say("x" * 12_000_000)), tls=tls))
    unread = await weir.http.post(f"{weir.url}/v1/chat/completions", json=CHAT, ssl=trust)
    weir.process.terminate()
    await until(lambda: any(line["event"] == "stopping" for line in weir.lines))
    await asyncio.sleep(1.5)
    assert (len((await finish(unread)).content), await weir.process.wait()) == (12_000_000, 0)
