"""No secret reaches the disk, and taking one out spoils nothing else."""

import json
from urllib.parse import quote

import pytest

from gateway.recording.secrets import Secrets
from tests.adapters.hosted.vendors import converse
from tests.gateway.recording.studio import ask, pieces, result
from tests.harness import HI, fail, raw, say

KEY = "sk-backend/0123+456789="
CLIENTS = "sk-client-abcdefghij"


async def on_disk(studio):
    """The file, and the bytes that its chunks stand for."""
    recording = await studio.recording()
    exchanges = [exchange for attempt in recording["attempts"] for exchange in attempt["exchanges"]]
    return json.dumps(recording).encode() + b"".join(piece for exchange in exchanges for piece in pieces(exchange))


async def test_keys_headers_and_cookies_are_removed_wherever_they_are_echoed(studio):
    secrets = [KEY, CLIENTS, "tenant-token-0123", "sent-cookie-01234", "first-cookie-0123", "second-cookie-012"]
    cookies = [("Set-Cookie", f"a={secrets[4]}; Path=/"), ("Set-Cookie", f'b="{secrets[5]}"'), ("X-Echo", KEY)]
    headers = {"X-Tenant": secrets[2], "Cookie": f"session={secrets[3]}; theme=dark"}
    client = await studio.recorder(
        fail(400, f"Refused: {' '.join(secrets)}", cookies), settings={"api_key": KEY, "headers": headers}
    )
    own = {"Authorization": f"Bearer {CLIENTS}", "x-request-id": CLIENTS}
    await client.chat(messages=ask(f"My keys are {CLIENTS} and {KEY}."), headers=own)
    written = await on_disk(studio)
    assert b"Refused: [secret]" in written
    assert b"My keys are [secret] and [secret]." in written
    assert [secret for secret in secrets if secret.encode() in written] == []


@pytest.mark.parametrize(
    "echo", [KEY, KEY.replace("/", r"\/"), KEY.replace("=", r"\u003d").replace("+", r"\u002B"), quote(KEY, safe="")]
)
def test_a_secret_is_found_however_it_is_escaped_and_wherever_it_is_torn(echo):
    body = f'{{"message": "Bad key {echo}."}}'.encode()
    expected = f'{{"message": "Bad key {"[secret]":*<{len(echo)}}."}}'.encode()
    for cut in range(len(body)):
        assert Secrets([KEY]).out_of_reply([body[:cut], body[cut:]]) == [expected[:cut], expected[cut:]]


async def test_an_error_that_echoed_the_key_across_chunks_replays_in_the_same_words(studio):
    body = json.dumps({"error": {"message": f"The key {KEY} is wrong."}}).encode()
    client = await studio.recorder(raw(body[:40], 0.05, body[40:], status=401), settings={"api_key": KEY})
    live = await client.chat()
    assert KEY.encode() not in await on_disk(studio)
    assert "The key [secret] is wrong." in live.error["message"]
    assert result(await (await studio.player()).chat()) == result(live)


async def test_a_secret_that_the_model_spells_out_token_by_token_is_removed(studio):
    client = await studio.recorder(say(f"It is {KEY}, I think."), settings={"api_key": KEY})
    await client.chat(stream=True)
    reply = await (await studio.player(1)).chat(stream=True)
    assert reply.content == f"It is {'[secret]':*<{len(KEY)}}, I think."


async def test_binary_frames_stay_valid_without_their_secret(studio):
    client = await studio.recorder(converse([{"text": f"It is {KEY}."}]), kind="bedrock", settings={"api_key": KEY})
    await client.chat(stream=True)
    assert KEY.encode() not in await on_disk(studio)
    reply = await (await studio.player()).chat(stream=True)
    assert (reply.content, reply.finish) == (f"It is {'[secret]':*<{len(KEY)}}.", "stop")


@pytest.mark.parametrize("placeholder", ["x", "test", "user", "EMPTY", "llamacpp", "12345678"])
async def test_a_placeholder_key_spoils_no_recording(studio, placeholder):
    reply = say("This test is EMPTY: x = 0.12345678")
    client = await studio.recorder(reply, kind="llamacpp", settings={"api_key": placeholder})
    live = await client.chat(messages=HI, headers={"Authorization": f"Bearer {placeholder}"})
    assert result(await (await studio.player(1)).chat()) == result(live)


async def test_a_short_secret_is_removed_from_an_error(studio):
    client = await studio.recorder(fail(401, "s3cret is not a key."), settings={"api_key": "s3cret"})
    await client.chat()
    assert b"****** is not a key." in (written := await on_disk(studio))
    assert b"s3cret" not in written


async def test_a_cookie_that_is_a_plain_setting_spoils_no_error(studio):
    client = await studio.recorder(fail(400, "Bad seed.", {"Set-Cookie": "consent=true"}, final=True))
    live = await client.chat()
    assert result(await (await studio.player(1)).chat()) == result(live)
