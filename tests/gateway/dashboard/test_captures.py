"""What was said is shown only with `admin.capture`, and never with a secret in it."""

import json
from urllib.parse import quote

import pytest

from gateway.history.excerpts import first_bytes, first_characters, json_bytes
from tests.gateway.dashboard.reading import (
    ADMIN,
    CAPTURE,
    KEYS,
    LEAKY,
    USER,
    bearer,
    bodies,
    data,
    detail,
    numbers,
    pair,
    reconfigure,
)
from tests.harness import HI, WEATHER, Reply, answer, fail, raw, say


async def test_a_reply_shows_before_and_after_its_repairs(rig, stream):
    weir = await rig.weir(say(LEAKY), admin=CAPTURE)
    reply = await weir.chat(tools=[WEATHER], stream=stream)
    capture = (await detail(weir))["capture"]
    (before,), (after,) = capture["before"], capture["after"]
    assert (before["content"], before["calls"], before["finish_reason"], capture["whole"]) == (LEAKY, [], "stop", True)
    assert (after["reasoning"], after["content"], after["finish_reason"]) == ("Hm.", "", "tool_calls")
    assert [(call["name"], json.loads(call["arguments"])) for call in after["calls"]] == reply.calls != []
    wire = await bodies(weir)
    assert wire["written"] == {"text": reply.text, "whole": True}
    assert json.loads(wire["body"]["text"])["model"] == "m"
    assert json.loads(wire["exchanges"][0]["sent"]["text"]) == weir.backend.body


async def test_another_protocol_is_read_by_its_own_decoder(rig):
    line = {"message": {"role": "assistant", "content": "Four.<|im_end|>"}, "done": True, "done_reason": "stop"}
    weir = await rig.weir(raw(json.dumps(line).encode() + b"\n"), kind="ollama", admin=CAPTURE)
    await weir.chat(stream=True)
    capture = (await detail(weir))["capture"]
    assert [capture[side][0]["content"] for side in ("before", "after")] == ["Four.<|im_end|>", "Four."]


async def test_a_failed_attempt_keeps_its_words_and_bytes(rig):
    weir = await pair(rig, raw(b"<html>Bad \xff gateway</html>", status=502), say("Hello."), admin=CAPTURE)
    await weir.chat()
    capture, (failed, answered) = (await detail(weir))["capture"], (await bodies(weir))["exchanges"]
    assert ("502" in capture["attempt_errors"][0], capture["attempt_errors"][1]) == (True, None)
    assert (failed["status"], failed["received"]["text"]) == (502, "<html>Bad \\xff gateway</html>")
    assert (answered["attempt"], capture["before"][0]["content"]) == (1, "Hello.")


async def test_embeddings_have_only_their_bytes(rig):
    weir = await rig.weir(answer({"data": [{"index": 0, "embedding": [0.25]}]}), admin=CAPTURE)
    await weir.post("/v1/embeddings", input="Hi")
    capture = (await detail(weir))["capture"]
    assert (capture["before"], capture["after"]) == (None, [])
    assert "[0.25]" in (await bodies(weir))["exchanges"][0]["received"]["text"]


async def test_a_relayed_request_has_its_bytes_and_nothing_to_compare(rig):
    message = {"type": "message", "content": [{"type": "text", "text": "Four."}], "stop_reason": "end_turn"}
    weir = await rig.weir(answer(message), kind="anthropic", model="claude-sonnet-4-5", admin=CAPTURE)
    reply = await weir.post("/v1/messages", messages=HI, max_tokens=9)
    capture, wire = (await detail(weir))["capture"], await bodies(weir)
    assert (capture["relayed"], capture["before"], capture["after"][0]["content"]) == (True, None, "Four.")
    assert wire["exchanges"][0]["received"]["text"] == wire["written"]["text"] == reply.text


@pytest.mark.parametrize("reply", [say, lambda text: fail(400, text)], ids=["reply", "error"])
async def test_secrets_are_removed(rig, reply):
    both = f"backend-key-0123456789 and {USER}"
    weir = await rig.weir(reply(both), settings={"api_key": "backend-key-0123456789"}, keys=KEYS, admin=CAPTURE)
    await weir.post("/v1/chat/completions", bearer(USER), messages=[{"role": "user", "content": both}])
    for part in ("requests", "wire", "recording"):
        shown = json.dumps(await data(weir, f"{part}/{numbers(weir)[0]}", ADMIN))
        assert ("[secret] and [secret]" in shown, "key-0123" in shown) == (True, False)


async def test_a_secret_is_removed_however_it_was_written_and_after_it_was_replaced(rig):
    key = "sk/0123+456789=="
    echo = json.dumps({"error": {"message": f"{key} {quote(key)}"}}).replace("/", r"\/")
    weir = await rig.weir(raw(echo.encode(), status=400), say(key), settings={"api_key": key}, admin=CAPTURE)
    await weir.chat()
    await weir.chat(stream=True)
    weir.service.backends[0].adapter.client._secrets.clear()  # As a cloud's token is forgotten.
    shown = [await detail(weir), await bodies(weir), await detail(weir, 2)]
    assert "456789" not in json.dumps(shown)
    wire = await bodies(weir, 2)
    for text in (wire["written"]["text"], wire["exchanges"][0]["received"]["text"]):
        assert Reply(200, {"Content-Type": "text/event-stream"}, text).content == "[secret]********"


async def test_a_placeholder_key_is_an_ordinary_word_but_in_a_failure(rig):
    weir = await rig.weir(say("A test."), fail(401, "Not test."), settings={"api_key": "test"}, admin=CAPTURE)
    await weir.chat()
    await weir.chat()
    assert (await detail(weir))["capture"]["after"][0]["content"] == "A test."
    assert "Not ****." in (await bodies(weir, 2))["exchanges"][0]["received"]["text"]


async def test_a_query_is_shown_without_its_credentials(rig):
    weir = await rig.weir(answer({"results": []}), keys=KEYS, admin=CAPTURE)
    target = f"/v1/rerank?top=1&api%5Fkey=unknown-0123456789&note={USER}&max_tokens=2"
    await weir.post(target, bearer(USER), query="q", documents=["d"])
    wire = await bodies(weir, key=ADMIN)
    assert wire["target"] == "/v1/rerank?top=1&note=%5Bsecret%5D&max_tokens=2"
    assert "0123456789" not in json.dumps(wire)


def test_a_cut_leaves_no_half_of_a_secret():
    text = "some words " * 50 + USER
    assert first_bytes([text.encode()], len(text) - 1).data.endswith(b"some words ")
    assert first_characters(text, len(text) - 1).endswith(f"some words … ({len(USER)} more characters)")


def test_an_abridged_request_is_still_json_with_its_small_fields():
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert json_bytes({"deep": deep}, 10_000).whole is False
    body = {"messages": [{"role": "user", "content": "word " * 10_000}] * 1000, "stream": True}
    excerpt = json_bytes(body, 10_000, is_large=True)
    assert (len(excerpt.data) < 12_000, list(json.loads(excerpt.data))) == (True, ["messages", "stream"])


async def test_recording_alone_shows_no_words(rig, tmp_path):
    weir = await rig.weir(fail(400, "Cannot read: my plan", code="my plan"), recording={"folder": str(tmp_path)})
    assert "my plan" in (await weir.chat(messages=[{"role": "user", "content": "my plan"}])).text
    shown = [await data(weir, "overview"), await data(weir, "requests"), await detail(weir)]
    assert ("my plan" in json.dumps(shown), shown[-1]["captures"], shown[-1]["capture"]) == (False, False, None)


async def test_turning_capture_off_forgets_the_captures(rig):
    weir = await rig.weir(admin=CAPTURE)
    await weir.chat(messages=HI)
    assert (await detail(weir))["capture"]
    reconfigure(weir)
    assert (await detail(weir))["capture"] is None
