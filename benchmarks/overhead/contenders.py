"""How to start and address each gateway. All listen on loopback alone, and none calls home."""

import json
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.overhead import peers
from benchmarks.processes import Server, StartError, configured, free_port, serving, weir
from benchmarks.samples import OPEN_MODEL

Started = tuple[Server, dict[str, str]]
"""The server, and the headers that a request to it needs."""


@dataclass(frozen=True)
class Contender:
    title: str
    start: Callable[[str], AbstractContextManager[Started]]
    """Takes the backend's URL."""
    slow: bool = False
    """It gets less work, so that a run ends."""
    is_floor: bool = False
    """It translates nothing, so its chat stream stands for every front."""


@contextmanager
def _relay(backend: str) -> Iterator[Started]:
    port = free_port()
    with serving([sys.executable, "-m", "benchmarks.overhead.relay", port, backend], port) as server:
        yield server, {}


@contextmanager
def _weir(backend: str, program: Path | None = None) -> Iterator[Started]:
    """This checkout, or else `program`."""
    port = free_port()
    config = {
        "backends": {"mock": {"type": "vllm", "url": f"{backend}/v1"}},
        "models": {"mock": {"targets": [{"backend": "mock", "model": OPEN_MODEL}]}},
    }
    env = {"PYTHONPATH": ""} if program else {}  # Or the other install would run this checkout's code.
    with configured(config) as path, serving(weir(path, port, program), port, env) as server:
        yield server, {}


def other_weir(program: Path) -> Contender:
    return Contender("Other weir", partial(_weir, program=program.resolve()))


@contextmanager
def _smg(backend: str) -> Iterator[Started]:
    program, port = peers.smg(), free_port()
    worker = ["--worker-urls", backend, "--backend", "vllm", "--policy", "round_robin", "--disable-health-check"]
    metrics = ["--prometheus-host", "127.0.0.1", "--prometheus-port", free_port()]
    with serving([program, "launch", "--host", "127.0.0.1", "--port", port, *worker, *metrics], port) as server:
        _wait_for_a_chat(server)
        yield server, {}


def _wait_for_a_chat(server: Server) -> None:
    """For a gateway that listens before it knows its backend."""
    body = json.dumps({"model": "mock", "messages": [{"role": "user", "content": "Hello."}]}).encode()
    for _ in range(300):
        with closing(HTTPConnection("127.0.0.1", server.port, timeout=10)) as connection:
            connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
            if connection.getresponse().status == 200:
                return
        time.sleep(0.1)
    raise StartError(f"This never answered a chat: {server.process.args!r}\n{server.log.read_text()[-2000:]}")


@contextmanager
def _portkey(backend: str) -> Iterator[Started]:
    script, port = peers.portkey(), free_port()
    command = ["node", "--require", Path(__file__).with_name("loopback.cjs"), script, f"--port={port}", "--headless"]
    with serving(command, port, {"NODE_ENV": "production"}) as server:
        route = {"x-portkey-provider": "openai", "x-portkey-custom-host": f"{backend}/v1"}
        yield server, route | {"Authorization": "Bearer none"}


@contextmanager
def _litellm(backend: str) -> Iterator[Started]:
    program, port, key = peers.litellm(), free_port(), f"sk-{secrets.token_hex(16)}"
    target = {"model": "openai/mock", "api_base": f"{backend}/v1", "api_key": "none"}
    config = {
        # Without these two switches, it would pass the other fronts' requests to the backend's own /v1/responses.
        "model_list": [{"model_name": "mock", "litellm_params": target | {"use_chat_completions_api": True}}],
        "litellm_settings": {"telemetry": False, "use_chat_completions_url_for_anthropic_messages": True},
        "general_settings": {"master_key": key},
    }
    downloads = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "AUTOROUTER_PRESETS", "POLICY_TEMPLATES")
    env = {f"LITELLM_LOCAL_{name}": "True" for name in downloads} | {
        "LITELLM_MODE": "PRODUCTION",
        "LITELLM_LOG": "ERROR",
        "AIOHTTP_CONNECTOR_LIMIT_PER_HOST": "1000",  # Or only 500 streams can be open.
    }
    options = ["--host", "127.0.0.1", "--port", port, "--num_workers", 1, "--telemetry", "False"]
    with configured(config) as path, serving([program, "--config", path, *options], port, env) as server:
        yield server, {"Authorization": f"Bearer {key}"}


CONTENDERS = {
    "relay": Contender("Relay", _relay, is_floor=True),
    "weir": Contender("weir", _weir),
    "smg": Contender(f"SMG {peers.SMG_VERSION}", _smg),
    "portkey": Contender(f"Portkey {peers.PORTKEY_VERSION}", _portkey),
    "litellm": Contender(f"LiteLLM {peers.LITELLM_VERSION}", _litellm, slow=True),
}
