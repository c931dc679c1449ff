"""The `weir` command, as a process."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
from subprocess import PIPE

import aiohttp
import pytest

from tests.harness import DONE, HI, answer, chunk, fail, raw, say
from tests.processes import ROOT, WEIR, free_port

MODELS = {"/v1/models": {"data": [{"id": "bot", "root": "Qwen/Qwen3-8B", "owned_by": "vllm"}]}}


async def start(*words):
    return await asyncio.create_subprocess_exec(*map(str, words), stdout=PIPE, stderr=PIPE, cwd=ROOT)


async def run(*words):
    process = await start(*WEIR, *words)
    out, err = await process.communicate()
    return process.returncode, out.decode(), err.decode()


async def test_the_version():
    status, out, _ = await run("--version")
    assert (status, out.split()[0], out.count(".")) == (0, "weir", 2)


async def test_check_prints_the_resolved_config(tmp_path):
    (tmp_path / "c").write_text(
        "backends: {b: {url: 'gpu:8000', api_key: SECRET}}\nmodels: {m: {targets: [{backend: b}]}}"
    )
    status, out, _ = await run("check", "--config", tmp_path / "c")
    assert (status, "url: http://gpu:8000" in out, "SECRET" in out) == (0, True, False)


@pytest.mark.parametrize(
    ("words", "sentence"),
    [
        (["check", "--config", "nowhere.yaml"], "nowhere.yaml: No such file or directory."),
        (["serve", "--backend", "ftp://x"], "--backend must be an http or https URL, such as http://localhost:8000."),
        (["serve", "--backend", ""], "--backend must be an http or https URL, such as http://localhost:8000."),
        (
            ["serve", "--backend", "127.0.0.1:1", "--listen", "http"],
            "--listen must be HOST:PORT, such as 127.0.0.1:8080, or unix:PATH.",
        ),
    ],
)
async def test_a_mistake_gets_one_sentence(words, sentence):
    assert await run(*words) == (2, "", sentence + "\n")


async def test_a_port_in_use_gets_one_sentence():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        status, _, err = await run("serve", "--backend", "127.0.0.1:1", "--listen", address)
    assert (status, err) == (2, f"Cannot listen on {address}: the port is in use; choose another with --listen.\n")


async def test_one_backend_needs_no_file_and_an_open_stream_survives_a_signal(rig, monkeypatch):
    monkeypatch.setenv("WEIR_BACKEND_API_KEY", "sk-1")
    go_on = asyncio.Event()
    backend = await rig.backend(raw(chunk(content="a"), go_on, chunk("stop", content="<|im_end|>")), probes=MODELS)
    process = await start(*WEIR, "serve", "--backend", backend.url, "--listen", "127.0.0.1:0")
    rig.callback(lambda: process.returncode is None and process.kill())
    url = json.loads(await process.stdout.readline())["url"]
    async with aiohttp.request(
        "POST", f"{url}/chat/completions", json={"model": "bot", "messages": HI, "stream": True}
    ) as response:
        process.send_signal(signal.SIGTERM)
        await asyncio.sleep(0.2)
        go_on.set()
        assert (await response.read()).endswith(DONE)
    out, err = await process.communicate()
    assert (process.returncode, err, backend.requests[0].headers["Authorization"]) == (0, b"", "Bearer sk-1")
    assert json.loads(out.splitlines()[-1]).items() >= {"profile": "qwen3", "repairs": ["role", "end_of_turn"]}.items()


async def test_explain_gives_the_profile_and_the_reason(rig):
    backend = await rig.backend(probes=MODELS)
    status, out, _ = await run("explain", "--backend", backend.url, "bot")
    assert (status, backend.requests) == (0, [])
    assert " ".join(out.split()).startswith("bot on backend (vllm) profile qwen3 because the server runs Qwen/Qwen3-8B")


def server_without_a_parser(obeys_schemas):
    async def reply(request, body):
        text = json.dumps(body)
        if "tools" in body:
            return await fail(400, "This requires --tool-call-parser to be set")(request, body)
        if "parity" in text:
            return await say('{"even": true}' if obeys_schemas else "Yes.")(request, body)
        if "get_weather" in text and "23 degrees" not in text:
            return await say('{"name": "get_weather", "arguments": {"city": "Oslo"}}')(request, body)
        return await say("It is 23.", "length" if body["max_completion_tokens"] == 3 else "stop")(request, body)

    return reply


async def test_the_doctor_passes_what_weir_can_repair(rig):
    backend = await rig.backend(server_without_a_parser(obeys_schemas=True), probes=MODELS)
    status, out, err = await run("doctor", "--backend", backend.url)
    table = " ".join(out.split())
    assert (status, "broken" in table) == (0, False)
    assert "chat works" in table
    assert "tool call repaired tool_prompt, text_tool_call" in table
    assert "--enable-auto-tool-choice" in table
    assert "bot: forced tool (7 of 8)" in err


async def test_the_doctor_fails_what_stays_broken(rig):
    backend = await rig.backend(server_without_a_parser(obeys_schemas=False), probes=MODELS)
    status, out, _ = await run("doctor", "--backend", backend.url, "--json")
    assert [each["check"] for each in json.loads(out)[0]["findings"] if each["verdict"] == "broken"] == ["JSON schema"]
    assert status == 1


async def test_the_doctor_gives_up_on_a_server_that_is_not_there():
    status, out, _ = await run("doctor", "--backend", f"127.0.0.1:{free_port()}", "--json", "bot")
    (finding,) = json.loads(out)[0]["findings"]
    assert (status, finding["problem"]) == (1, "The backend cannot be reached: connection refused.")


async def test_the_doctor_asks_an_embedding_model_for_embeddings(rig):
    backend = await rig.backend(
        fail(400, "No chat."), answer({"data": [{"embedding": [1]}], "usage": {"prompt_tokens": 2}}), probes=MODELS
    )
    status, out, _ = await run("doctor", "--backend", backend.url)
    assert (status, out.split()[-2:]) == (0, ["embeddings", "works"])


async def test_a_command_exports_nothing_and_minds_no_closed_pipe(rig, monkeypatch):
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "console")
    words = ("explain", "--backend", (await rig.backend(probes=MODELS)).url, "bot")
    assert "resource_metrics" not in (await run(*words))[1]
    near, far = os.pipe()
    os.close(near)
    process = await asyncio.create_subprocess_exec(*WEIR, *words, stdout=far, stderr=PIPE, cwd=ROOT)
    os.close(far)
    assert ((await process.communicate())[1], process.returncode) == (b"", 141)


async def test_a_signal_before_it_listens_ends_it_cleanly(tmp_path):
    os.mkfifo(config := tmp_path / "weir.yaml")
    process = await start(*WEIR, "serve", "--config", config)
    with await asyncio.to_thread(config.open, "w"):  # It is reading its config now.
        process.send_signal(signal.SIGHUP)
        process.terminate()
        assert await process.wait() == 0


@pytest.mark.slow
def test_a_gateway_loads_no_adapter_or_front_that_it_has_no_use_for():
    config = {"backends": {"b": {"type": "vllm", "url": "localhost"}}, "models": {"m": {"targets": [{"backend": "b"}]}}}
    program = "import sys, gateway.config.reload, gateway.server.server"
    program += f"; gateway.config.load.from_data({config}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True)
    assert "adapters.vllm.adapter" in loaded.stdout.split()
    unused = (
        r"adapters\.(ollama|local|anthropic|gemini|openai\.(host|presets))|gateway\.fronts\.(messages|responses|ollama)"
    )
    assert re.findall(unused, loaded.stdout) == []
