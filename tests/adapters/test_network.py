"""Private authorities and proxies, with real TLS."""

import asyncio
import ssl

import pytest
import trustme
from yarl import URL

from adapters.network import proxy_for
from gateway.config.source import ConfigError
from tests.processes import free_port


@pytest.fixture
async def private(rig, tmp_path):
    """A backend with a certificate for loopback and for a name that only the proxy knows."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1", "models.invalid").configure_cert(context)
    backend = await rig.backend(tls=context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    backend.ca_file = str(tmp_path / "ca.pem")
    return backend


async def ask(rig, **settings):
    weir = await rig.gateway(
        backends={"b": {"type": "vllm", **settings}}, models={"m": {"targets": [{"backend": "b"}]}}
    )
    return await weir.chat()


async def test_a_private_authority_is_trusted_only_where_it_is_named(rig, private):
    assert (await ask(rig, url=private.url, ca_file=private.ca_file)).content == "Hello."
    refused = await ask(rig, url=private.url)
    assert (refused.status, "`ca_file`" in refused.error["message"], len(private.requests)) == (502, True, 1)


async def test_through_a_proxy(rig, private, monkeypatch):
    asked = []

    async def pour(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        asked.append(head := await reader.readuntil(b"\r\n\r\n"))
        if b"Basic dTpw" not in head:
            writer.write(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
            return writer.close()
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", URL(private.url).port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return await asyncio.gather(pour(reader, far_writer), pour(far_reader, writer))

    proxy = await asyncio.start_server(tunnel, "127.0.0.1")
    rig.callback(proxy.close)
    address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    outcomes = []
    for setting in (f"http://u:p@{address}", address, f"127.0.0.1:{free_port()}"):
        monkeypatch.setenv("https_proxy", setting)
        reply = await ask(rig, url="https://models.invalid", ca_file=private.ca_file, api_key="sk-1")
        outcomes.append(reply.content or reply.error["message"].rpartition(": ")[2])
    assert outcomes == ["Hello.", "the proxy answered 407.", "the proxy does not answer."]
    assert all(head.startswith(b"CONNECT models.invalid:443 ") and b"sk-1" not in head for head in asked)


@pytest.mark.parametrize(
    ("exempt", "url", "proxied"),
    [
        ("", "https://a.invalid", True),
        ("", "http://a.invalid", False),
        ("", "https://localhost", False),
        ("", "https://[::1]:8000", False),
        ("", "https://0.0.0.0:8000", False),
        ("", "https://[::]:8000", False),
        ("a.invalid.", "https://a.invalid.", False),
        ("[2001:db8::1]:8443", "https://[2001:db8::1]:8443", False),
        ("*", "https://a.invalid", False),
        ("b.invalid, .A.invalid", "https://x.a.invalid", False),
        ("*.a.invalid", "https://x.a.invalid", False),
        ("a.invalid", "https://data.invalid", True),
        ("a.invalid:8443", "https://a.invalid:8443", False),
        ("a.invalid:8443", "https://a.invalid", True),
        ("192.0.2.0/24", "https://192.0.2.7", False),
        ("192.0.2.0/30,", "https://192.0.2.7", True),
    ],
)
def test_which_hosts_go_through_the_proxy(monkeypatch, exempt, url, proxied):
    for name in ("https_proxy", "http_proxy", "HTTP_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", exempt)
    assert proxy_for(URL(url)) == (URL("http://127.0.0.1:3128") if proxied else None)


async def test_a_proxy_that_cannot_work_is_a_mistake_in_the_config(rig, monkeypatch):
    monkeypatch.setenv("https_proxy", "socks5://user:SECRET@127.0.0.1:1")
    with pytest.raises(ConfigError, match="HTTPS_PROXY, which must be an http or https URL") as mistake:
        await ask(rig, url="https://models.invalid")
    assert "SECRET" not in str(mistake.value)
