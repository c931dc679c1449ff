"""Requests with no recording, files that are no good, and many files."""

import json
import random
import subprocess
import sys
import threading

import pytest

from adapters.replay import index
from adapters.replay.files import UnusableError, read
from tests.gateway.recording.studio import FROZEN, ask, until
from tests.harness import WEATHER
from tests.processes import ROOT

SAMPLE = (FROZEN / "tool-call.json").read_text("utf-8")
ASKED = {"messages": ask("Weather in Tromsø?"), "tools": [WEATHER]}


def changed(change):
    change(recording := json.loads(SAMPLE))
    return json.dumps(recording)


async def test_a_miss_names_the_nearest_recording_and_where_it_differs(studio):
    files = await studio.of("Name a color.", "What is the weather like in Oslo this week and next?", "Count to ten.")
    player = await studio.player()
    reply = await player.chat(messages=ask("What is the weather like in Lima this week and next?"), seed=7)
    assert (reply.status, reply.error["code"]) == (502, "recording_not_found")
    assert reply.error["message"] == (
        f"No recording matches this request. The nearest is {files[1].name}: `messages[0].content` is"
        ' "What is the weather like in Lima this week and next?" here and'
        ' "What is the weather like in Oslo this week and next?" there; `seed` is 7 here and missing there.'
    )
    other = await player.chat(messages=ask("Count to ten."), model="n")
    assert other.error["message"].endswith(f'{files[2].name}: `model` is "n" here and "m" there.')


async def test_a_difference_deep_in_a_long_text_is_shown_where_it_is(studio):
    await studio.of(f"{'word ' * 1000}Monday{' word' * 1000}")
    reply = await (await studio.player()).chat(messages=ask(f"{'word ' * 1000}Friday{' word' * 1000}"))
    assert all(day in reply.error["message"] for day in ("word Friday word", "word Monday word"))
    assert len(reply.error["message"]) < 350


async def test_a_miss_is_not_retried_and_trips_no_breaker(studio):
    await studio.of("Hi.")
    player = await studio.player()
    for _ in range(8):
        reply = await player.chat(messages=ask("Other."))
        assert (reply.headers["x-should-retry"], reply.headers["x-weir-attempts"]) == ("false", "0")
    assert player.service.backends[0].healthy


async def test_recorded_outages_trip_no_breaker(studio):
    player = await studio.player(path=FROZEN)
    for _ in range(8):
        assert (await player.chat(messages=ask("Tell a story."))).error["code"] == "broken_reply"
    assert player.service.backends[0].healthy


async def test_a_path_with_nothing_there_says_so(studio):
    player = await studio.player()
    assert (await player.chat()).error["message"].endswith("The backend's `path` does not exist.")
    studio.folder.mkdir()
    assert (await player.chat()).error["message"].endswith("The backend's `path` holds no recordings.")


_BAD = {
    "cut off in the reply": (SAMPLE[:-300], "recording_unusable", "bad.json, is cut off in line"),
    "cut off in the request": (SAMPLE[:250], "recording_not_found", "bad.json is cut off in line"),
    "empty": ("", "recording_not_found", "bad.json is empty."),
    "merge conflict": (
        SAMPLE.replace('  "attempts"', '<<<<<<< HEAD\n  "attempts"'),
        "recording_unusable",
        "bad.json, is damaged: it is not valid JSON at line",
    ),
    "wrong type": (
        changed(lambda it: it["attempts"][-1].update(exchanges=7)),
        "recording_unusable",
        "$.attempts[1].exchanges",
    ),
    "no attempts": (changed(lambda it: it.update(attempts=[])), "recording_unusable", "$.attempts"),
    "unknown type": (changed(lambda it: it["attempts"][-1].update(type="new")), "recording_unusable", "lacks, 'new'"),
    "newer": (changed(lambda it: it.update(weir_recording=2)), "recording_not_found", "version 2 of the format"),
    "bad request": (changed(lambda it: it["request"].update(n="x")), "recording_not_found", "weir refuses: `n`"),
}


@pytest.mark.parametrize(("text", "code", "words"), _BAD.values(), ids=_BAD)
async def test_a_bad_file_is_named_and_spoils_no_other(studio, text, code, words):
    (good,) = await studio.of("Hi.")
    (studio.folder / "bad.json").write_text(text, "utf-8")
    player = await studio.player()
    reply = await player.chat(**ASKED)
    assert (reply.status, reply.error["code"], reply.headers["x-should-retry"]) == (502, code, "false")
    assert words in reply.error["message"]
    assert (f"The nearest is {good.name}" in reply.error["message"]) == (code == "recording_not_found")
    assert (await player.chat()).content == "Hello."
    (studio.folder / "bad.json").write_text(SAMPLE, "utf-8")
    assert (await player.chat(**ASKED)).finish == "tool_calls"


async def test_files_may_be_renamed_replaced_and_deleted_under_a_running_replay(studio):
    first, second = await studio.of("One.", "Two.")
    player = await studio.player()

    async def outcomes():
        replies = [await player.chat(messages=ask(text)) for text in ("One.", "Two.")]
        return [reply.content or reply.error["code"] for reply in replies]

    assert await outcomes() == ["Hello.", "Hello."]
    kept = first.rename(studio.folder / "kept.json")
    assert await outcomes() == ["Hello.", "Hello."]
    second.replace(kept)
    assert await outcomes() == ["recording_not_found", "Hello."]
    kept.unlink()
    assert await outcomes() == ["recording_not_found"] * 2


@pytest.mark.slow
def test_a_file_cut_off_at_any_byte_says_so(tmp_path):
    data, file = SAMPLE.rstrip().encode(), tmp_path / "cut.json"
    for size in range(1, len(data)):
        file.write_bytes(data[:size])
        with pytest.raises(UnusableError, match="is cut off"):
            read(file)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_file_that_windows_saved_again_plays(studio, tmp_path, encoding):
    (file := tmp_path / "report.txt").write_text(SAMPLE, encoding, newline="\r\n")
    assert (await (await studio.player(path=file)).chat(**ASKED)).calls == [("get_weather", {"city": "Tromsø"})]


async def test_fields_of_a_later_release_and_other_files_are_passed_over(studio, log):
    (studio.folder / "below").mkdir(parents=True)
    (studio.folder / "package.json").write_text("{}")
    (studio.folder / "README.md").write_text("Recordings.")
    (studio.folder / "below/a.JSON").write_text(changed(lambda it: it["attempts"][-1].update(new=1, needs=["new"])))
    assert (await (await studio.player()).chat(**ASKED)).finish == "tool_calls"
    assert [line for line in log if line["log_level"] != "info"] == []


def _places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from _places(item)


@pytest.mark.slow
async def test_no_wrong_value_in_a_file_is_a_bug_in_weir(studio, log):
    studio.folder.mkdir()
    chance, player, codes = random.Random(1), await studio.player(retries={"count": 0}), set()
    for number in range(len(list(_places(json.loads(SAMPLE))))):
        recording = json.loads(SAMPLE)
        recording["request"]["seed"] = number
        holder, key = list(_places(recording))[number]
        holder[key] = chance.choice([None, -1, 1e99, "", "\ud800", [], [[]], {}, {"a": None}, True])
        (studio.folder / "wrong.json").write_text(json.dumps(recording))
        reply = await player.chat(**ASKED, seed=number)
        codes.add(reply.error and reply.error["code"])
    assert {None, "recording_not_found", "recording_unusable"} <= codes
    assert "internal_error" not in codes


async def test_many_files_are_read_once_and_beside_the_event_loop(studio, monkeypatch):
    studio.folder.mkdir()
    for number in range(1500):
        (studio.folder / f"{number}.json").write_text(SAMPLE.replace("Weather in", f"Weather {number} in"), "utf-8")
    reads = []
    monkeypatch.setattr(index, "read", lambda path: reads.append(threading.current_thread()) or read(path))
    player = await studio.player()
    await until(lambda: player.service.ready)
    assert (await player.chat(messages=ask("Weather 1234 in Tromsø?"), tools=[WEATHER])).finish == "tool_calls"
    miss = await player.chat(messages=ask("Weather 777 in Oslo?"), tools=[WEATHER])
    assert "The nearest is 777.json" in miss.error["message"]
    assert len(reads) == 1500 + 1  # The one that was played.
    assert threading.current_thread() not in reads


@pytest.mark.slow
def test_a_gateway_that_neither_records_nor_replays_loads_next_to_none_of_it():
    script = "import sys, gateway.server.server; print(*(name for name in sys.modules if '.replay.' in name))"
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["adapters.replay.adapter"]
