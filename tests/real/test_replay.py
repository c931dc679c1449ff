"""A conversation with tools, recorded from llama-server and replayed when that is gone."""

import json
import subprocess
from typing import Literal

import pytest

from tests.processes import ROOT, WEIR, answers, eventually, weir
from tests.real import servers
from tests.real.agent import run_agent

pytestmark = pytest.mark.real


def get_temperature(city: Literal["Oslo", "Lima"]) -> str:
    """The temperature in a city."""
    return f"The temperature in {city} is 23 degrees."


def converse(gateway, stream):
    question = "What is the temperature in Oslo?"
    messages, _ = run_agent(gateway.url, [get_temperature], question, stream=stream, choices=("required", "none"))
    return [
        (each.type, each.content, [(call["name"], call["args"]) for call in getattr(each, "tool_calls", ())])
        for each in messages
    ]


def outcomes(gateway):
    names = ("status", "profile", "finish_reason", "prompt_tokens", "completion_tokens", "repairs")
    eventually(lambda: len(gateway.events("request")) == 4, 10)
    return [[line[name] for name in names] for line in gateway.events("request")]


def test_a_conversation_with_tools_replays_with_the_server_gone(tmp_path):
    folder, config = tmp_path / "recordings", tmp_path / "weir.yaml"
    with servers.llama_server() as server, weir("--backend", server.url, "--record", folder) as gateway:
        live, logged = [converse(gateway, stream) for stream in (False, True)], outcomes(gateway)
    assert not answers(f"{server.url}/health")
    assert all(turns[1][2][0][0] == "get_temperature" and turns[-1][0] == "ai" and turns[-1][1] for turns in live)

    config.write_text("backends: {tape: {type: replay, path: recordings}}\nmodels: {'*': {targets: [{backend: tape}]}}")
    with weir("--config", config) as gateway:
        assert [converse(gateway, stream) for stream in (False, True)] == live
        assert outcomes(gateway) == logged

    shown = subprocess.run(
        [*WEIR, "replay", "--json", min(folder.iterdir())], cwd=ROOT, capture_output=True, check=True
    )
    found = json.loads(shown.stdout)
    assert (found["before"][0]["type"], found["before"][0]["choices"][0]["calls"]) == ("llamacpp", [])
    assert found["after"]["choices"][0]["calls"][0]["name"] == "get_temperature"
