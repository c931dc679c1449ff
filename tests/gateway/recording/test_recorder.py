"""What is written, and what a bad disk costs."""

import asyncio
import errno
import json
import os
import stat
import threading
from datetime import UTC, datetime, timedelta

import pytest

from gateway.recording import recorder
from gateway.recording.folder import Folder
from tests.gateway.recording.studio import ask, pieces, until
from tests.harness import DONE, HANG, HI, RESET, chunk, fail, raw, say


def losses(log):
    return [line for line in log if line["event"] == "recordings lost"]


async def test_chunks_keep_their_boundaries_and_their_bytes(studio):
    frame = 'data: {"choices": [{"delta": {"content": "Grüße"}}]}\r\n\r\n'.encode()
    inside = frame.index("ü".encode()) + 1
    sent = [frame[:inside], frame[inside:], chunk("stop") + DONE]
    client = await studio.recorder(raw(sent[0], 0.1, sent[1], 0.1, sent[2]))
    assert (await client.chat(stream=True)).content == "Grüße"
    recording = await studio.recording()
    (attempt,) = recording["attempts"]
    (exchange,) = attempt["exchanges"]
    assert pieces(exchange) == sent
    assert ["text" in each for each in exchange["chunks"]] == [False, False, True]
    assert exchange["chunks"][2]["ms"] > exchange["chunks"][0]["ms"] + 100
    assert exchange["sent"] == client.backend.body
    assert (recording["weir_recording"], recording["request"]["messages"]) == (1, HI)
    assert (attempt["type"], attempt["model"]) == ("vllm", "Qwen/Qwen2.5-7B-Instruct")


async def test_every_attempt_is_in_the_one_file(studio):
    client = await studio.recorder(fail(503, "Busy."), raw(b'{"choi', RESET), say("Hello."))
    assert (await client.chat()).content == "Hello."
    attempts = (await studio.recording())["attempts"]
    exchanges = [attempt["exchanges"][0] for attempt in attempts]
    assert [attempt["outcome"] for attempt in attempts] == ["failed", "failed", "succeeded"]
    assert [(each["status"], each["end"]) for each in exchanges] == [
        (503, "complete"),
        (200, "interrupted"),
        (200, "complete"),
    ]
    assert pieces(exchanges[1]) == [b'{"choi']


async def test_only_requests_that_reached_a_backend_are_recorded(studio):
    client = await studio.recorder()
    assert (await client.chat(messages="wrong")).status == 400
    assert (await client.send("GET", "/v1/models")).status == 200
    await client.chat()
    assert (await studio.recording())["request"]["messages"] == HI


async def test_a_request_whose_client_left_is_recorded(studio):
    client = await studio.recorder(raw(chunk(content="Once"), HANG))
    body = {"model": "m", "messages": HI, "stream": True}
    async with client.http.post(f"{client.url}/v1/chat/completions", json=body) as response:
        await response.content.readany()
        response.close()
    assert (await studio.recording())["attempts"][0]["outcome"] == "abandoned"
    reply = await (await studio.player()).chat(stream=True)
    assert (reply.content, reply.error["code"], reply.done) == ("Once", "recording_unusable", False)
    assert "is cut off: the request was given up" in reply.error["message"]


async def test_the_files_are_private(studio):
    (file,) = await studio.of("Hi.")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, studio.folder)] == [0o600, 0o700]


def test_the_folder_stays_within_its_size_across_restarts_and_loses_only_its_own_oldest(tmp_path):
    others = [tmp_path / name for name in ("notes.json", "weir-keep-me.json")]
    for other in others:
        other.write_text("x" * 5000)
    start = datetime(2026, 1, 1, tzinfo=UTC)
    for run in range(3):
        folder = Folder(tmp_path, 1000)
        for number in range(run * 7, run * 7 + 7):
            folder.put(start + timedelta(seconds=number), b"%-300d" % number)
            assert sum(path.stat().st_size for path in tmp_path.iterdir() if path not in others) <= 1000
    assert [int(path.read_text()) for path in sorted(tmp_path.iterdir()) if path not in others] == [18, 19, 20]
    assert all(other.exists() for other in others)
    Folder(tmp_path, 400).open()
    assert [int(path.read_text()) for path in tmp_path.iterdir() if path not in others] == [20]


def test_two_processes_share_the_size(tmp_path):
    folders, start = [Folder(tmp_path, 16_000), Folder(tmp_path, 16_000)], datetime(2026, 1, 1, tzinfo=UTC)
    for number in range(400):
        folders[number % 2].put(start + timedelta(seconds=number), b"x" * 200)
    assert 14_000 <= sum(path.stat().st_size for path in tmp_path.iterdir()) <= 17_000


def test_what_a_crash_left_half_written_is_cleared(tmp_path):
    old, new = (tmp_path / f".weir-20260101T00000{n}.000000Z-00000000.json.part" for n in (1, 2))
    old.touch(), new.touch(), os.utime(old, (0, 0))
    Folder(tmp_path, 1000).open()
    assert list(tmp_path.iterdir()) == [new]


async def test_a_recording_larger_than_the_folder_displaces_nothing(studio, log):
    client = await studio.recorder(**studio.setting(max_bytes="4KiB"))
    await client.chat()
    await client.chat(messages=ask("long " * 1000))
    assert "recording.max_bytes" in (await until(lambda: losses(log)))[0]["why"]
    assert (await studio.recording())["request"]["messages"] == HI


async def test_a_full_disk_fails_no_request_leaves_no_half_file_and_is_logged_once(studio, log, monkeypatch):
    def full(source, target):
        refused.append(source)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    refused, client = [], await studio.recorder()
    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.replace", full)
        assert [(await client.chat()).content for _ in range(10)] == ["Hello."] * 10
        await until(lambda: len(refused) == 10)
    await client.chat(messages=ask("Room again."))
    assert (await studio.recording())["request"]["messages"] == ask("Room again.")
    assert len(list(studio.folder.iterdir())) == 1
    assert [(line["count"], line["why"]) for line in losses(log)] == [(1, "no space left on device")]
    await studio.rig.aclose()
    assert [line["count"] for line in losses(log)] == [1, 9]


async def test_a_disk_that_hangs_holds_up_no_request_and_only_a_bounded_queue(studio, log, monkeypatch):
    moving, put = threading.Event(), Folder.put
    monkeypatch.setattr(Folder, "put", lambda *arguments: moving.wait(30) and put(*arguments))
    monkeypatch.setattr(recorder, "QUEUE_BYTES", 1_100_000)
    client = await studio.recorder()
    async with asyncio.timeout(20):
        for number in range(20):
            assert (await client.chat(messages=ask(f"{number:<100000}"))).content == "Hello."
    moving.set()
    await studio.rig.aclose()
    kept = [int(json.loads(file.read_bytes())["request"]["messages"][0]["content"]) for file in await studio.files(5)]
    assert kept == [0, 1, 2, 3, 4]
    assert [(line["count"], line["why"]) for line in losses(log)] == [(n, "the disk is too slow") for n in (1, 14)]


async def test_a_disk_that_hangs_does_not_keep_weir_from_stopping(studio, log, monkeypatch):
    moving = threading.Event()
    monkeypatch.setattr(Folder, "put", lambda *_: moving.wait(30))
    monkeypatch.setattr(recorder, "PATIENCE", 0.05)
    await (await studio.recorder()).chat()
    async with asyncio.timeout(10):
        await studio.rig.aclose()
    moving.set()
    assert [line["count"] for line in losses(log)] == [1]


@pytest.mark.parametrize("place", ["file", "file/below"])
async def test_a_folder_that_cannot_be_made_is_reported_at_the_start(studio, log, tmp_path, place):
    (tmp_path / "file").touch()
    client = await studio.recorder(recording={"folder": str(tmp_path / place)})
    (warning,) = await until(lambda: [line for line in log if line["event"] == "recording folder unusable"])
    assert warning["why"] in ("file exists", "not a directory")
    assert (await client.chat()).content == "Hello."


async def test_a_reply_too_large_to_keep_is_marked_and_never_passes_as_whole(studio, monkeypatch):
    monkeypatch.setattr("gateway.capture._MOST_BYTES", 1000)
    client = await studio.recorder(say("long " * 400))
    assert (await client.chat()).status == 200
    assert (await studio.recording())["attempts"][0]["exchanges"][0]["end"] == "too_large"
    assert "too large to record" in (await (await studio.player()).chat()).error["message"]
