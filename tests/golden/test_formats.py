"""Stored formats follow Python names, so a rename could lose users' data in silence.

The files in `release-1` were written by the first release. They are never rewritten: a later release may add fields,
and must keep these.
"""

import json
import time
from pathlib import Path

import pytest
import yaml

from gateway.config import load
from normalizers.dialects.catalog import DIALECTS
from normalizers.needs import Need
from normalizers.profiles.families import PROFILES
from normalizers.repairs import Repair
from tests.adapters.hosted.vendors import signature
from tests.gateway.fronts.vendors import ANN
from tests.gateway.recording.studio import CALL_IN_TEXT, Studio
from tests.golden.scenes import CACHED, CHAT, OTHERS, play, send, stage, steady
from tests.harness import HI, WEATHER, fail, say

HERE = Path(__file__).parent


def golden(name):
    return json.loads((HERE / "release-1" / f"{name}.json").read_text("utf-8"))


def lost(old, new, place=""):
    """The places where `new` lacks or changes something of `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [at for key in old for at in lost(old[key], new.get(key, ...), f"{place}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) <= len(new):
        return [at for index, item in enumerate(old) for at in lost(item, new[index], f"{place}[{index}]")]
    return [] if old == new else [place]


def shape(value):
    """A recording's field names, without the values, which follow what weir knows of the model."""
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items() if key not in ("headers", "body", "request")}
    return [shape(item) for item in value if isinstance(item, dict)] if isinstance(value, list) else None


def checked_config():
    return yaml.safe_load(load.show(load.from_file(HERE / "every-key.yaml")))


def names():
    groups = {"repairs": Repair, "needs": Need, "dialects": DIALECTS, "profiles": PROFILES}
    return {group: sorted(map(str, members)) for group, members in groups.items()}


async def new_recording(rig, folder):
    studio = Studio(rig, folder)
    weir = await studio.recorder(fail(503, "Down."), say(f"<think>Hm.</think>{CALL_IN_TEXT}"), model="Qwen/Qwen3-8B")
    await weir.chat(tools=[WEATHER])
    return shape(await studio.recording())


@pytest.fixture
async def upgraded(rig, monkeypatch):
    """Today's gateway, on the store that the release left."""
    monkeypatch.setattr(time, "time", lambda: golden("store")["time"])
    weir, servers = await stage(rig)
    for scene in golden("store")["scenes"].values():
        for key, value in scene["stored"].items():
            await weir.service.store.put(key, value.encode(), 600)
    return weir, servers


def test_the_comparison_sees_a_renamed_field_and_allows_a_new_one():
    assert lost({"a": [{"b": 1}]}, {"a": [{"c": 1}]}) == [".a[0].b"]
    assert lost({"a": [{"b": 1}]}, {"a": [{"b": 1, "c": 1}], "d": 2}) == []


def test_a_config_with_every_key_means_the_same():
    assert lost(golden("config"), checked_config()) == []


def test_no_name_that_a_config_or_a_recording_may_hold_has_gone():
    today = names()
    assert {group: set(old) - set(today[group]) for group, old in golden("names").items()} == {g: set() for g in today}


async def test_a_new_recording_has_the_same_fields(rig, tmp_path):
    assert lost(golden("recording"), await new_recording(rig, tmp_path)) == []


async def test_the_same_requests_store_the_same_keys_and_values(rig):
    def parsed(scenes):
        stored = {key: value for scene in scenes.values() for key, value in scene["stored"].items()}
        return {key: value if key.startswith("seals:") else steady(json.loads(value)) for key, value in stored.items()}

    assert lost(parsed(golden("store")["scenes"]), parsed(await play(rig))) == []


@pytest.mark.parametrize("name", CACHED)
async def test_a_cached_reply_is_found_whole(upgraded, name):
    weir, servers = upgraded
    reply = await send(weir, *CACHED[name])
    assert (reply.headers["x-weir-cache"], servers["open"].requests) == ("hit", [])
    # These two are not stored. The release echoed null for them, where the specification demands a number.
    echoed = [".temperature", ".top_p"] if name == "translated response" else []
    assert lost(golden("store")["scenes"][name]["reply"], steady(reply.json)) == echoed


async def test_stored_seals_return_to_their_issuer(upgraded):
    weir, servers = upgraded
    calls = golden("store")["scenes"]["seals"]["reply"]["choices"][0]["message"]["tool_calls"]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "Sun."} for call in calls]
    messages = [*HI, {"role": "assistant", "tool_calls": calls}, *results]
    await send(weir, CHAT, OTHERS["seals"][1] | {"messages": messages})
    assert signature("anthropic") in json.dumps(servers["signing"].body)


async def test_a_stored_response_and_its_items_are_found(upgraded):
    weir, servers = upgraded
    found = await weir.send("GET", "/v1/responses/resp_1", headers=ANN)
    assert found.json == golden("store")["scenes"]["response"]["reply"]
    await send(weir, "/v1/responses", {"model": "open", "input": [{"type": "item_reference", "id": "msg_1"}, *HI]})
    assert servers["open"].body["messages"][0] == {"role": "assistant", "content": "Hello."}


async def test_a_thread_goes_on(upgraded):
    weir, servers = upgraded
    path, body = OTHERS["thread"]
    thread = {"type": "continue", "previous_message_id": "msg_1"}
    assert (await send(weir, path, body | {"thread": thread})).status == 200
    assert servers["threading"].body["thread"] == thread
