"""Stored responses, translated and relayed."""

import asyncio
import json

import openai
import pytest

from tests.adapters.hosted.vendors import claude_event
from tests.gateway.fronts.apis import FUNCTION, as_text, ask, openai_sdk, send
from tests.gateway.fronts.vendors import ANN, BOB, KEYS, SECRET, mixed, responds, response, response_frames
from tests.gateway.store.servers import Redis
from tests.harness import HI, RESET, answer, fail, raw, say


def create(weir, key=None, **body):
    return send(weir, "/v1/responses", {"model": "m", "input": "Hi.", **body}, key)


def said(backend):
    return [message["content"] for message in backend.body["messages"]]


async def test_the_sdk_continues_retrieves_and_deletes(rig, stream):
    weir = await rig.weir(say(as_text("get_weather", city="Oslo")), say("Sleet, then."))
    first = (await ask(weir, "responses", instructions="Be brief.", tools=[FUNCTION], stream=stream)).body
    output = {"type": "function_call_output", "call_id": first["output"][0]["call_id"], "output": "Sleet."}
    async with openai_sdk(weir) as client:
        second = await client.responses.create(model="m", previous_response_id=first["id"], input=[output])
        assert [m["role"] for m in weir.backend.body["messages"]] == ["user", "assistant", "tool"]
        assert (await client.responses.retrieve(first["id"])).to_dict() == first
        await client.responses.delete(first["id"])
        with pytest.raises(openai.NotFoundError):
            await client.responses.retrieve(first["id"])
        with pytest.raises(openai.BadRequestError, match=f"{first['id']}.*earlier turn"):
            await client.responses.create(model="m", previous_response_id=second.id, input="And?")
    assert len(weir.backend.requests) == 2


@pytest.mark.parametrize("model", ["open", "m"])
async def test_a_response_is_only_its_keys(rig, model):
    weir, vendor, other = await mixed(rig, "responses", keys=KEYS)
    made = (await create(weir, ANN, model=model)).body
    name, item = made["id"], made["output"][-1]["id"]
    for fields in (
        {"previous_response_id": name},
        {"input": [{"id": item}]},
        {"prompt_cache_options": {"comparison_response_id": name}},
    ):
        assert (await create(weir, BOB, **fields)).status == 400
    assert len(vendor.requests + other.requests) == 1
    vendor.replies = [answer({})]
    statuses = [
        (await send(weir, f"/v1/responses/{name}", None, key, method)).status
        for key in (BOB, ANN)
        for method in ("GET", "DELETE")
    ]
    assert (statuses, len(vendor.requests)) == ([404, 404, 200, 200], 2 if model == "m" else 0)


@pytest.mark.parametrize("store", [True, False])
async def test_the_vendor_is_not_made_to_look_up_another_keys_item(rig, store):
    weir, vendor, _ = await mixed(rig, "responses", responds("1"), responds("2"), keys=KEYS)
    thought, message = (await create(weir, ANN, store=store)).body["output"]
    await create(weir, ANN, input=[*HI, thought, message])
    assert vendor.body["input"] == [*HI, thought, message]
    await create(weir, BOB, input=[*HI, thought, thought | {"encrypted_content": "a"}, message])
    assert len(vendor.body["input"]) == 3 and not any("id" in item for item in vendor.body["input"])


async def test_a_conversation_moves_between_the_vendor_and_an_open_model(rig, stream):
    weir, vendor, other = await mixed(rig, "responses", *map(responds, "123"), others=[say("<think>Hm.</think>So.")])
    await create(weir, input="One.", stream=stream)
    assert (await send(weir, "/v1/responses/resp_1", None, method="GET")).body == response("1")
    await create(weir, input="Two.", previous_response_id="resp_1", stream=stream)
    assert (vendor.body["previous_response_id"], vendor.body["input"]) == ("resp_1", "Two.")
    third = await create(weir, model="open", input="Three.", previous_response_id="resp_2")
    assert said(other) == ["One.", "Hello.", "Two.", "Hello.", "Three."]
    await create(weir, input="Four.", previous_response_id=third.body["id"])
    items = vendor.body["input"]
    assert [item.get("id") for item in items] == [None, "rs_1", "msg_1", None, "rs_2", "msg_2", None, None, None]
    assert (items[-2]["content"][0]["text"], items[-1]["content"]) == ("So.", "Four.")
    assert "previous_response_id" not in vendor.body


async def test_one_account_is_not_sent_anothers_ids(rig):
    first, second = await rig.backend(responds("1")), await rig.backend(responds("2"))
    weir = await rig.gateway(
        backends={name: {"type": "openai", "url": b.url, "relay": True} for name, b in (("m", first), ("n", second))},
        models={name: {"targets": [{"backend": name}]} for name in "mn"},
    )
    await create(weir)
    await create(weir, model="n", previous_response_id="resp_1")
    assert "Hello." in (sent := json.dumps(second.body)) and "_1" not in sent


async def test_replicas_share_responses_through_redis(rig):
    with Redis() as redis:
        one, other = [await rig.weir(store=section) for section in [redis.section()] * 2]
        await create(other, input="And?", previous_response_id=(await create(one)).body["id"])
    assert said(other.backend) == ["Hi.", "Hello.", "And?"]


async def test_a_store_that_is_down_is_not_taken_for_an_empty_one(rig):
    with Redis() as redis:
        weir = await rig.weir(store=redis.section())
        made = (await create(weir)).body
    for got in (
        await create(weir, previous_response_id=made["id"]),
        await create(weir, input=[{"id": made["output"][0]["id"]}]),
        *[await send(weir, f"/v1/responses/{made['id']}", None, method=method) for method in ("GET", "DELETE")],
    ):
        assert (got.status, got.error["code"]) == (503, "store_unavailable")
    assert (await create(weir)).status == 200


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (answer({}), 200),
        (fail(404, "Gone."), 200),
        (fail(500, SECRET), 502),
        (fail(401, "No."), 502),
        (raw(RESET), 502),
    ],
)
async def test_deleting_reaches_the_vendor_or_can_be_tried_again(rig, reply, status):
    weir, vendor, _ = await mixed(rig, "responses", responds("1"), reply)
    await create(weir)
    got = await send(weir, "/v1/responses/resp_1", None, method="DELETE")
    seen = vendor.requests[-1]
    assert (seen.path, seen.body, seen.headers["Authorization"]) == ("/v1/responses/resp_1", None, f"Bearer {SECRET}")
    assert (got.status, SECRET in got.text) == (status, False)
    assert (await send(weir, "/v1/responses/resp_1", None, method="GET")).status == (404 if status == 200 else 200)


async def test_a_relayed_stream_without_output_is_stored_as_it_ended(rig):
    ended = response("1") | {"output": [], "status": "incomplete"}
    reply = raw(response_frames("1")[0], claude_event("response.incomplete", response=ended))
    weir, *_ = await mixed(rig, "responses", reply)
    await create(weir, stream=True)
    assert (await send(weir, "/v1/responses/resp_1", None, method="GET")).body == ended
    assert (await send(weir, "/v1/responses/resp_1/input_items", None, method="GET")).error["code"] == "unknown_url"


async def test_an_item_can_be_named_in_place_of_being_sent(rig):
    weir = await rig.weir()
    item = (await create(weir)).body["output"][0]
    await create(weir, input=[*HI, {"type": "item_reference", "id": item["id"]}, *HI])
    assert said(weir.backend) == ["Hi.", "Hello.", "Hi."]


async def test_what_is_not_stored_cannot_be_named(rig):
    weir = await rig.weir()
    made = (await create(weir, store=False)).body
    assert (await create(weir, previous_response_id=made["id"])).error["code"] == "previous_response_not_found"
    assert (await create(weir, input=[{"id": made["output"][0]["id"]}])).error["param"] == "input[0]"
    assert not weir.service.store._values


async def test_a_response_expires_but_a_living_conversation_does_not(rig):
    weir = await rig.weir(responses={"ttl": 1})
    first = last = (await create(weir)).body["id"]
    for _ in range(6):
        await asyncio.sleep(0.4)
        last = (await create(weir, previous_response_id=last)).body["id"]
    assert len(said(weir.backend)) == 13
    assert "`responses.ttl`" in (await create(weir, previous_response_id=first)).error["message"]


async def test_a_long_chain_takes_linear_space_and_keeps_its_order(rig):
    weir, last, sizes = await rig.weir(), None, []
    for turn in range(120):
        last = (await create(weir, input=f"{turn:1000}", previous_response_id=last)).body["id"]
        sizes.append(sum(len(value) for value, _ in weir.service.store._values.values()))
    assert [int(text) for text in said(weir.backend)[::2]] == list(range(120))
    assert sizes[119] - sizes[79] < 1.05 * (sizes[79] - sizes[39])


async def test_references_cannot_stand_for_more_than_a_body_may_hold(rig):
    weir = await rig.weir(say("a" * 3000), limits={"body_bytes": 10000})
    item = (await create(weir)).body["output"][0]
    assert "limits.body_bytes" in (await create(weir, input=[{"id": item["id"]}] * 4)).error["message"]
