"""The gateway with its own engine as a child."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import jsonschema
import openai
import pytest

from tests.harness import HI, WEATHER
from tests.processes import WEIR, answers, eventually, free_port, running, weir
from tests.real.servers import MEDIUM, SMALL, download

pytestmark = [pytest.mark.real, pytest.mark.slow]


def connect(gateway):
    return openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="unused", max_retries=0)


def ask(client, question, **options):
    messages = [{"role": "user", "content": question}]
    return client.chat.completions.create(model="any", messages=messages, temperature=0, max_tokens=64, **options)


def alive(pid):
    state = subprocess.run(["ps", "-o", "state=", "-p", str(pid)], capture_output=True, text=True, check=False).stdout
    return state.strip() not in ("", "Z")


@pytest.fixture(scope="module")
def made():
    """A client of `make run`, with no config. It asks as soon as the port is open, as a reader of the README would."""
    download(MEDIUM)
    port = free_port()
    command = ["make", "run", f"ARGS=--listen 127.0.0.1:{port}"]
    with running(command, port, "/healthz", seconds=600) as gateway, connect(gateway) as client:
        yield client


def test_make_run_streams_text(made):
    chunks = [chunk.choices[0] for chunk in ask(made, "What is the capital of France?", stream=True)]
    assert "Paris" in "".join(chunk.delta.content or "" for chunk in chunks)
    assert chunks[-1].finish_reason == "stop"


def test_make_run_follows_a_schema(made):
    properties = {"city": {"type": "string"}, "is_capital": {"type": "boolean"}}
    schema = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
    wanted = {"type": "json_schema", "json_schema": {"name": "city", "schema": schema}}
    answer = json.loads(ask(made, "Describe Paris in JSON.", response_format=wanted).choices[0].message.content)
    jsonschema.validate(answer, schema)


def test_make_run_makes_a_forced_call(made):
    choice = ask(made, "What is the weather in Oslo?", tools=[WEATHER], tool_choice="required").choices[0]
    (call,) = choice.message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("get_weather", {"city": "Oslo"})
    assert choice.finish_reason == "tool_calls"


def test_make_run_refuses_a_long_prompt(made):
    with pytest.raises(openai.BadRequestError, match="8192") as refusal:
        ask(made, "word " * 9000)
    assert refusal.value.code == "context_length_exceeded"


def test_the_engine_is_restarted_while_others_serve_and_dies_with_the_gateway(tmp_path, llama_server):
    config = {
        "backends": {"own": {"type": "local", "cache_mib": 64}, "other": {"url": llama_server.url}},
        "models": {
            "own": {"targets": [{"backend": "own", "model": SMALL}]},
            "other": {"targets": [{"backend": "other"}]},
        },
    }
    (tmp_path / "weir.yaml").write_text(json.dumps(config))
    with weir("--config", tmp_path / "weir.yaml", health="/healthz") as gateway, connect(gateway) as client:

        def served(model):
            return client.chat.completions.create(model=model, messages=HI, max_tokens=2).usage.completion_tokens

        assert not answers(f"{gateway.url}/readyz")
        eventually(lambda: answers(f"{gateway.url}/readyz"))
        first = gateway.events("engine ready")[0]["pid"]
        os.kill(first, signal.SIGKILL)
        eventually(lambda: gateway.events("engine stopped"))
        assert answers(f"{gateway.url}/readyz")
        assert served("other") == served("own") == 2
        second = gateway.events("engine ready")[1]["pid"]
        assert alive(second)
        gateway.process.kill()
        eventually(lambda: not alive(second), 20)


def test_a_model_that_cannot_load_ends_the_gateway_with_one_sentence(tmp_path):
    folder = Path(shutil.copytree(download(SMALL), tmp_path / "model"))
    os.truncate(folder / "model.safetensors", 1_000_000)
    command = [*WEIR, "serve", "--local", folder, "--listen", "127.0.0.1:0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 1
    assert "model.safetensors" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
