"""`weir replay`."""

import json
import os
import subprocess

import pytest

from gateway.commands.replay import replay
from tests.gateway.recording.studio import FROZEN, ask
from tests.gateway.recording.test_llama_stack import CHAT, dumped, file, whole
from tests.harness import HI, say
from tests.processes import ROOT, WEIR

SAMPLE = FROZEN / "tool-call.json"


@pytest.fixture
def run(capsys, log):
    async def run(path, as_json=False):
        return await replay(path, as_json), *capsys.readouterr()

    return run


def test_the_manual_shows_what_it_prints():
    done = subprocess.run([*WEIR, "replay", SAMPLE], cwd=ROOT, capture_output=True, encoding="utf-8", check=True)
    assert (f"```\n{done.stdout}```" in (ROOT / "docs/reference/recording.md").read_text("utf-8"), done.stderr) == (
        True,
        "",
    )


async def test_json_has_each_attempt_before_and_the_result_after(run):
    status, out, _ = await run(SAMPLE, as_json=True)
    found = json.loads(out)
    refused, answered = found["before"]
    assert (status, refused["status"], "--enable-auto-tool-choice" in refused["body"]) == (0, 400, True)
    assert answered["choices"][0]["content"].startswith("Ask.</why><tool_call>")
    (after,) = found["after"]["choices"]
    assert (after["reasoning"], after["content"], after["finish_reason"]) == ("Ask.", "", "tool_calls")
    assert json.loads(after["calls"][0]["arguments"]) == {"city": "Tromsø"}


async def test_the_repairs_are_todays_not_the_files(studio, run):
    client = await studio.recorder(say("Yes.<|im_end|>"), repairs={"end_of_turn": "off"})
    assert (await client.chat()).content == "Yes.<|im_end|>"
    _, out, _ = await run(*await studio.files())
    after = [line.split(maxsplit=1) for line in out.partition("After repair")[2].splitlines()[1:]]
    assert ["content", "Yes."] in after
    assert after[-2:] == [["repairs", "end_of_turn"], ["at", "the time  none"]]


@pytest.mark.parametrize("as_json", [False, True])
async def test_no_text_reaches_the_terminal_as_a_control_code(studio, run, as_json):
    hostile = "\x1b]0;title\x07\x9b2J\r\x08\u202e\u2028\x7f\nAfter repair"
    await (await studio.recorder(say(hostile), model=hostile)).chat(messages=ask(hostile), **{hostile: 1})
    status, out, _ = await run(*await studio.files(), as_json)
    assert (status, out.replace("\n", "").isprintable()) == (0, True)
    assert out.count("]0;title") >= 5
    assert out.count("\nAfter repair") == (not as_json)


@pytest.mark.parametrize(
    ("name", "words"),
    [("broken-stream.json", "502 broken_reply: The backend closed"), ("embeddings.json", "vectors      2")],
)
async def test_failures_and_embeddings_are_shown(run, name, words):
    status, out, _ = await run(FROZEN / name)
    assert (status, words in out.partition("After repair")[2]) == (0, True)


async def test_it_reads_llama_stacks_files(run, tmp_path):
    (path := tmp_path / "theirs.json").write_text(file(CHAT, {"messages": HI}, whole("Hello.<|eot_id|>")))
    before, _, after = (await run(path))[1].partition("After repair")
    assert ("Hello.<|eot_id|>\n" in before, "Hello.\n" in after, "end_of_turn" in after) == (True, True, True)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "cannot be read: no such file"),
        (SAMPLE.read_bytes()[:-40], "is cut off in line"),
        (b"\x89PNG\r\n\x1a\n", "is not a recording"),
        (b"[1, 2]", "is not a recording"),
        (b'{"weir_recording": 3, "all": "new"}', "version 3 of the format"),
        (b'{"weir_recording": 1}', "is damaged: Object missing required field `operation`"),
        (b'{"a":' * 100_000, "nested too deeply"),
        (file("/v1/models", {}, [dumped(id="a"), dumped(id="b")]).encode(), "is a list of 2 models"),
    ],
    ids=range(8),
)
async def test_a_file_that_cannot_be_shown_gets_one_line(run, tmp_path, content, words):
    path = tmp_path / "report.json"
    if content is not None:
        path.write_bytes(content)
    status, out, error = await run(path)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert error.startswith(str(path))
    assert words in error


async def test_a_pipe_is_refused_as_one(run, tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    assert await run(path) == (2, "", f"{path} is a pipe or a device: save the recording to a file.\n")
