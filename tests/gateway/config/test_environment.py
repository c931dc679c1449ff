"""What a container gives: variables, secrets in files and a Unix socket."""

import asyncio
import json
import socket
import sys

import aiohttp
import pytest

from gateway.commands.probe import probe
from gateway.config.environment import Environment
from gateway.config.reload import Reloader
from gateway.config.source import ConfigError
from gateway.config.values import hashed
from gateway.server.listener import listening
from tests.harness import HI
from tests.processes import free_port

FILE = "listen: 127.0.0.1:1\nbackends: {b: {url: '127.0.0.1:2', api_key: '%s'}}\nmodels: {m: {targets: [{backend: b}]}}"


@pytest.fixture
def config(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def read(flags=None, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"WEIR_{name}", value)
        return Environment(flags or {}).config()

    return read


def test_a_flag_wins_over_a_variable_and_that_over_the_file(config, tmp_path):
    (tmp_path / "weir.yaml").write_text(FILE % "k" + "\nadmin: {capture: true}")
    assert config(CONFIG="weir.yaml", LISTEN="").listen == "127.0.0.1:1"
    both = config(LISTEN="3", ADMIN_LISTEN="0.0.0.0:9")
    assert (both.listen, both.admin.listen, both.admin.capture) == ("127.0.0.1:3", "0.0.0.0:9", True)
    flagged = config({"listen": "4", "backend": "127.0.0.1:5"})
    assert (flagged.listen, flagged.backends["backend"].url) == ("127.0.0.1:4", "http://127.0.0.1:5")


def test_variables_alone(config):
    assert config().backends["backend"].type == "local"
    given = config(BACKEND_TYPE="anthropic", BACKEND_API_KEY="sk-1", ADMIN_KEY="a", API_KEY="b", LISTEN="0.0.0.0:1")
    assert given.backends["backend"].api_key.get_secret_value() == "sk-1"
    assert [(key.hash, key.admin) for key in given.keys.values()] == [(hashed("b"), False), (hashed("a"), True)]


def test_a_key_from_a_variable_keeps_the_limits_that_the_file_gives_it(config, tmp_path):
    keys = "\nkeys: {app: {hash: '%s', models: [m], concurrency: %s}}"
    (tmp_path / "weir.yaml").write_text(FILE % "k" + keys % (hashed("old"), 2))
    key = config(CONFIG="weir.yaml", API_KEY="new").keys["app"]
    assert (key.hash, key.models, key.concurrency) == (hashed("new"), ["m"], 2)
    (tmp_path / "weir.yaml").write_text(FILE % "k" + keys % (hashed("old"), "many"))
    with pytest.raises(ConfigError, match=r"^weir\.yaml:4: `keys\.app\.concurrency`"):
        config()


def test_a_sockets_relative_path_starts_where_it_was_written(config, tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/weir.yaml").write_text((FILE % "k").replace("127.0.0.1:1", "unix:api"))
    given = config(CONFIG="etc/weir.yaml", ADMIN_LISTEN="unix:admin")
    assert (given.listen, given.admin.listen) == ("unix:etc/api", f"unix:{tmp_path}/admin")


def test_a_config_in_json_has_whole_characters_in_its_names(config, tmp_path):
    def named(name):
        data = {"backends": {name: {"url": "127.0.0.1:2"}}, "models": {"m": {"targets": [{"backend": name}]}}}
        (tmp_path / "weir.json").write_text(json.dumps(data))
        return config(CONFIG="weir.json")

    assert list(named("gpu 🚀").backends) == ["gpu 🚀"]
    with pytest.raises(ConfigError, match="this key is not valid Unicode"):
        named("gpu \ud83d")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_secret_in_a_file_is_found_beside_the_config_and_stays_a_value(config, tmp_path, encoding):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/key").write_text("a: ${B} #c\r\n", encoding)
    (tmp_path / "etc/weir.yaml").write_text(FILE % "${file:key}")
    assert config(CONFIG="etc/weir.yaml").backends["b"].api_key.get_secret_value() == "a: ${B} #c"


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"BACKEND": "a", "LOCAL": "b"}, "Set only one of WEIR_BACKEND and WEIR_LOCAL."),
        ({"API_KEY": "a", "API_KEY_FILE": "b"}, "Set only one of WEIR_API_KEY and WEIR_API_KEY_FILE."),
        ({"API_KEY_FILE": "gone"}, "WEIR_API_KEY_FILE names the file gone, which cannot be read: No such file"),
        ({"API_KEY_FILE": "empty"}, "WEIR_API_KEY_FILE names the file empty, which is empty"),
        ({"API_KEY_FILE": "/dev/zero"}, "WEIR_API_KEY_FILE names the file /dev/zero, which is empty, too long"),
        ({"API_KEY": "two words"}, "WEIR_API_KEY must have either a `hash`, or a `secret` of visible ASCII"),
        ({"LISTEN": "0.0.0.0:1"}, "WEIR_LISTEN reaches beyond this machine"),
        ({"LISTEN": "0.0.0.0:1", "ALLOW_ANONYMOUS": "false"}, "WEIR_LISTEN reaches beyond this machine"),
        ({"ALLOW_ANONYMOUS": "maybe"}, "WEIR_ALLOW_ANONYMOUS must be true or false."),
        (
            {"BACKEND_TYPE": "vlm"},
            "WEIR_BACKEND_TYPE names 'vlm', which is not a type of backend. Did you mean 'vllm'?",
        ),
        ({"BACKEND_TYPE": "vllm"}, "WEIR_BACKEND is required."),
        ({"BACKEND": "a", "BACKEND_CA_FILE": "empty"}, "WEIR_BACKEND_CA_FILE names empty, which holds no certificate"),
        ({"REDIS_URL": "http://a"}, "WEIR_REDIS_URL must be a Redis URL"),
        ({"CONFIG": "weir.yaml"}, "weir.yaml:2: `backends.b.api_key` names the file gone, which cannot be read"),
    ],
)
def test_a_mistake_names_its_variable(config, tmp_path, variables, message):
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "weir.yaml").write_text(FILE % "${file:gone}")
    with pytest.raises(ConfigError) as mistake:
        config(**variables)
    assert str(mistake.value).startswith(message)


async def test_a_rotated_key_takes_over_without_a_restart(rig, tmp_path):
    (key := tmp_path / "key").write_text("old\n")
    weir = await rig.process(None, {"WEIR_BACKEND": (await rig.backend()).url, "WEIR_API_KEY_FILE": str(key)})

    async def status(given):
        return (await weir.chat(headers={"x-api-key": given})).status

    assert (await status("old"), await status("new")) == (200, 401)
    key.write_text("new\n")
    async with asyncio.timeout(20):
        while await status("new") != 200:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    assert await status("old") == 401


async def test_a_unix_socket_replaces_a_stale_one_and_is_removed(rig, tmp_path):
    path = tmp_path / "weir.sock"
    socket.create_server(str(path), family=socket.AF_UNIX).close()
    weir = await rig.process(None, {"WEIR_BACKEND": (await rig.backend()).url, "WEIR_LISTEN": f"unix:{path}"})
    with pytest.raises(ConfigError, match="that file is in use"), listening(f"unix:{path}"):
        pass
    async with aiohttp.ClientSession(connector=aiohttp.UnixConnector(str(path))) as http:
        response = await http.post("http://localhost/v1/chat/completions", json={"model": "m", "messages": HI})
        assert (await response.json())["choices"][0]["message"]["content"] == "Hello."
    assert await asyncio.to_thread(probe, f"unix:{path}") == 0
    assert ((await weir.stop())[0], path.exists()) == (0, False)


def test_a_file_that_is_no_socket_is_left_alone(tmp_path):
    (path := tmp_path / "notes").write_text("Mine.")
    with pytest.raises(ConfigError, match="that file is in use"), listening(f"unix:{path}"):
        pass
    assert path.read_text() == "Mine."


async def test_the_probe(rig):
    weir = await rig.weir()
    urls = [weir.url, f"{weir.url}/healthz", f"{weir.url}/nothing", f"127.0.0.1:{free_port()}", "http://["]
    assert [await asyncio.to_thread(probe, url) for url in urls] == [0, 0, 1, 1, 1]


async def test_start_up_calls_only_the_operators_own_server_and_loads_no_heavy_library(rig):
    watch = """
import atexit, sys
sys.addaudithook(lambda event, args: event in ("socket.connect", "socket.sendto") and print(args[1], flush=True))
heavy = {"torch", "numpy", "tiktoken", "botocore", "google", "opentelemetry", "prometheus_client", "redis"}
atexit.register(lambda: print("LOADED", *heavy & set(sys.modules)))
from gateway.cli import main
main()
"""
    backend = await rig.backend()
    injected = {"OTEL_SERVICE_NAME": "app", "OTEL_PROPAGATORS": "b3"}  # With no exporter, they ask for nothing.
    weir = await rig.process(None, {"WEIR_BACKEND": backend.url, **injected}, [sys.executable, "-c", watch])
    assert (await weir.send("GET", "/readyz")).status == 200
    async with asyncio.timeout(30):
        while not backend.probed:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    await weir.stop()
    said = {line for line in weir.output.read_text().splitlines() if not line.startswith("{")}
    assert said == {str(("127.0.0.1", int(backend.url.rpartition(":")[2]))), "LOADED"}
    assert set(backend.probed) <= {"/v1/models", "/api/tags"} and not backend.requests


async def test_a_dead_server_is_named_and_a_vendor_is_left_alone(rig, log):
    vendor = await rig.backend()
    backends = {"gpu": {"url": f"127.0.0.1:{free_port()}"}, "claude": {"type": "anthropic", "url": vendor.url}}
    weir = await rig.gateway(
        backends=backends, models={f"{name}/*": {"targets": [{"backend": name}]} for name in backends}
    )
    await weir.service.snapshot.catalog.check_backends()
    assert [(line["backend"], line["cause"]) for line in log] == [("gpu", "cannot be reached: connection refused")]
    assert vendor.probed == []


@pytest.mark.parametrize(("admin", "anonymous", "status"), [(True, True, 200), (True, False, 401), (False, True, 401)])
async def test_clients_need_no_key_only_if_all_are_admin_keys_and_the_config_says_so(rig, admin, anonymous, status):
    keys = {"ops": {"secret": "a", "admin": True}, "other": {"secret": "b", "admin": admin}}
    weir = await rig.weir(keys=keys, allow_anonymous=anonymous)
    assert (await weir.chat(headers={"x-api-key": "any"})).status == status
    assert (await weir.chat(headers={"Origin": "http://page.invalid"})).status in (401, 403)
    data = [await weir.send("GET", "/ui/data/about", headers={"x-api-key": key}) for key in ("any", "a")]
    assert [reply.status for reply in data] == [401, 200]


@pytest.mark.parametrize("listen", [None, "0.0.0.0:8080", "localhost:8080"])
def test_weir_is_not_its_own_backend(listen):
    flags = {"backend": "http://localhost:8080/v1", "listen": listen, "allow_anonymous": True}
    with pytest.raises(ConfigError, match=r"weir's own address.*--listen"):
        Reloader(Environment(flags))
    assert Environment(flags).config().backends  # `weir doctor` does not listen.
    for elsewhere in ("127.0.0.1:8081", "127.0.0.2:8080"):
        assert Reloader(Environment(flags | {"listen": elsewhere})).config.listen == elsewhere
