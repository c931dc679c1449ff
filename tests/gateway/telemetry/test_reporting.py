"""Every repair is shown, and nothing private is."""

import asyncio
import json
import os
import re

import aiohttp
import pytest

from normalizers.repairs import Repair
from tests.harness import HI, Client, fail, say
from tests.processes import ROOT, WEIR, answers, eventually, free_port

HOSTILE = "a\nb\x1b[2J\ud800"


async def test_repairs_are_in_the_header_and_the_one_log_line(rig, log):
    weir = await rig.weir(say("<think>Hm.</think>Four.<|im_end|>"))
    reply = await weir.chat(stream="False")
    (line,) = log
    assert reply.repairs == line["repairs"] == ["string_boolean", "reasoning_tags", "end_of_turn"]
    assert (
        line.items()
        >= {"model": "m", "backend": "b", "status": 200, "finish_reason": "stop", "prompt_tokens": 11}.items()
    )


@pytest.mark.parametrize(
    ("mode", "content", "made", "observed"),
    [
        ("on", "a", ["end_of_turn"], None),
        ("observe", "a<|im_end|>", [], "end_of_turn"),
        ("off", "a<|im_end|>", [], None),
    ],
)
async def test_a_model_can_set_a_repairs_mode(rig, log, mode, content, made, observed):
    models = {"m": {"targets": [{"backend": "b"}], "repairs": {"end_of_turn": mode}}}
    reply = await (await rig.weir(say("a<|im_end|>"), models=models, repairs={"end_of_turn": "off"})).chat()
    assert (reply.content, reply.repairs, reply.headers.get("x-weir-observed")) == (content, made, observed)
    assert log[-1].get("observed") == (observed and [observed])


@pytest.mark.parametrize(
    ("given", "kept"), [("abc-123", True), ("", False), ("a b", False), ("é", False), ("x" * 300, False)]
)
async def test_the_request_id_is_taken_or_made(rig, log, stream, given, kept):
    weir = await rig.weir()
    reply = await weir.post("/v1/chat/completions", {"x-request-id": given}, messages=HI, stream=stream)
    returned = reply.headers["x-request-id"]
    assert returned == log[-1]["request_id"] == weir.backend.requests[0].headers["x-request-id"]
    assert returned == given if kept else returned.startswith("req_")


async def test_a_prompt_that_an_error_quotes_stays_out_of_the_log(rig, log):
    weir = await rig.weir(fail(400, "Cannot read: my secret plan", code="a secret", param="a secret"))
    assert "secret plan" in (await weir.chat(messages=[{"role": "user", "content": "my secret plan"}])).text
    assert "secret" not in str(log)


async def serve_into(rig, output):
    """A gateway that has taken one request, for a model with a hostile name."""
    port, backend = free_port(), await rig.backend()
    words = [*WEIR, "serve", "--backend", backend.url, "--listen", str(port)]
    process = await asyncio.create_subprocess_exec(*words, stdout=output, cwd=ROOT, env=os.environ | {"NO_COLOR": "1"})
    os.close(output)
    rig.callback(lambda: process.returncode is None and process.kill())
    await asyncio.to_thread(eventually, lambda: answers(f"http://127.0.0.1:{port}/readyz"))
    weir = Client(f"http://127.0.0.1:{port}", await rig.enter_async_context(aiohttp.ClientSession()), None)
    await weir.chat(model=HOSTILE)
    return process, weir


@pytest.mark.slow
@pytest.mark.parametrize("channel", [os.pipe, os.openpty])
async def test_lines_are_json_when_piped_and_safe_on_a_terminal(rig, channel):
    near, far = channel()
    rig.callback(os.close, near)
    process, _ = await serve_into(rig, far)
    process.terminate()
    await process.wait()
    _, line, _ = os.read(near, 4000).decode().splitlines()
    assert json.loads(line)["model"] == HOSTILE if channel is os.pipe else f"model={HOSTILE!r}" in line


@pytest.mark.slow
@pytest.mark.parametrize("closed", [False, True], ids=["unread", "closed"])
async def test_a_log_that_cannot_be_written_stops_no_request(rig, closed):
    near, far = os.pipe()
    process, weir = await serve_into(rig, far)
    os.close(near) if closed else rig.callback(os.close, near)
    assert {(await weir.chat(model="m" * 200)).status for _ in range(400)} == {200}  # More than a pipe holds.
    process.terminate()
    assert await process.wait() == 0


def test_the_docs_explain_every_repair_and_no_other():
    rows = re.findall(r"^\| `(\w+)` \|(.*)\|$", (ROOT / "docs/reference/repairs.md").read_text("utf-8"), re.MULTILINE)
    assert [name for name, _ in rows] == list(Repair)
    assert all(len([cell for cell in re.split(r"(?<!\\)\|", cells) if cell.strip()]) == 4 for _, cells in rows)
