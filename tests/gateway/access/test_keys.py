"""Keys, their limits and budgets, and web pages."""

import asyncio
import re
import subprocess
from datetime import UTC, datetime

import openai
import pytest
import yaml

from gateway.access.meter import period
from gateway.config import load
from gateway.config.schema import Budget
from gateway.config.source import ConfigError
from gateway.config.values import hashed
from tests.gateway.store.servers import KEY, keys
from tests.harness import HANG, HI, answer, chunk, fail, raw, say
from tests.processes import WEIR


async def statuses(weir, count, **body):
    return [(await weir.chat(headers=KEY, **body)).status for _ in range(count)]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (KEY, 200),
        ({"Authorization": "bearer  secret"}, 200),
        ({"x-api-key": "secret"}, 200),
        ({}, 401),
        ({"Authorization": "Bearer sécret"}, 401),
        ({"Authorization": "Basic secret"}, 401),
        ({"Authorization": f"Bearer {hashed('secret')}"}, 401),
    ],
)
async def test_only_a_known_key_gets_in(rig, log, headers, status):
    weir = await rig.weir(keys=keys())
    assert (
        (await weir.chat(headers=headers)).status
        == (await weir.send("GET", "/v1/models", headers=headers)).status
        == status
    )
    assert (log[-1].get("key"), "cret" in str(log)) == ("app" if status == 200 else None, False)
    assert (await weir.send("GET", "/healthz")).status == 200


@pytest.mark.slow
async def test_a_new_key_works_with_the_config_that_comes_with_it(rig):
    printed = await asyncio.to_thread(subprocess.check_output, [*WEIR, "keys", "new", "a: b"], text=True)
    key, section = re.search(r"weir-\S{43}", printed)[0], printed.partition("config:\n")[2]
    weir = await rig.weir(**yaml.safe_load(section))
    assert (key in section, (await weir.chat(headers={"x-api-key": key})).status) == (False, 200)


async def test_a_key_sees_only_its_models(rig):
    models = {name: {"targets": [{"backend": "b"}]} for name in ("m", "hidden", "gpu/*")}
    weir = await rig.weir(
        models=models, keys=keys(models=["m", "gpu/a*"]), probes={"/v1/models": {"data": [{"id": "a1"}, {"id": "b1"}]}}
    )
    replies = [await weir.chat(headers=KEY, model=name) for name in ("m", "gpu/a1", "gpu/b1", "hidden", "hiden")]
    assert [reply.status for reply in replies] == [200, 200, 404, 404, 404]
    assert "hidden" not in replies[-1].text
    assert [each["id"] for each in (await weir.send("GET", "/v1/models", headers=KEY)).json["data"]] == ["m", "gpu/a1"]


async def test_a_blank_list_of_models_allows_none(rig):
    assert await statuses(await rig.weir(keys=keys(models=None)), 1) == [404]


async def test_requests_a_minute(rig, store, stream):
    weir = await rig.weir(store=store, keys=keys(requests_per_minute=2))
    replies = [await weir.chat(headers=KEY, stream=stream) for _ in range(3)]
    assert [(each.status, each.headers["x-ratelimit-remaining-requests"]) for each in replies] == [
        (200, "1"),
        (200, "0"),
        (429, "0"),
    ]
    assert (replies[2].error["code"], replies[2].headers["x-ratelimit-limit-requests"]) == ("rate_limit_exceeded", "2")
    assert 30 < int(replies[2].headers["Retry-After"]) <= 60
    assert len(weir.backend.requests) == 2


async def test_tokens_a_minute_go_by_the_backends_count(rig, store):
    weir = await rig.weir(store=store, keys=keys(tokens_per_minute=36))
    assert await statuses(weir, 3, max_tokens=10**30) == [200, 200, 429]
    assert "36 tokens a minute" in (await weir.chat(headers=KEY)).error["message"]


async def test_requests_at_once(rig, store):
    go_on = asyncio.Event()
    weir = await rig.weir(raw(go_on, chunk("stop")), store=store, keys=keys(concurrency=1))
    first = asyncio.create_task(weir.chat(headers=KEY))
    await weir.backend.called.wait()
    assert await statuses(weir, 1) == [429]
    go_on.set()
    assert [(await first).status, *await statuses(weir, 5)] == [200] * 6


async def test_a_long_request_keeps_its_lease(rig, store):
    weir = await rig.weir(raw(HANG), store=store | {"lease": 1}, keys=keys(concurrency=1))
    rig.callback(asyncio.create_task(weir.chat(headers=KEY)).cancel)
    await asyncio.sleep(1.5)
    assert await statuses(weir, 1) == [429]


async def test_a_spent_budget_is_not_retried_by_the_sdk(rig, store, log):
    weir = await rig.weir(store=store, keys=keys(budget={"tokens": 30, "per": "month"}))
    assert await statuses(weir, 2) == [200, 200]
    async with openai.AsyncOpenAI(base_url=weir.url, api_key="secret") as client:
        with pytest.raises(openai.RateLimitError, match="budget for the month") as refusal:
            await client.chat.completions.create(model="m", messages=HI)
    assert (refusal.value.code, len(log)) == ("insufficient_quota", 3)


async def test_a_budget_in_money(rig, store, log):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 400}}
    models = {"m": {"targets": [{"backend": "b", "price": {"input": 2, "cached_input": 0.5, "output": 10}}]}}
    backend = answer({"choices": [{"message": {"content": "a"}}], "usage": usage})
    weir = await rig.weir(backend, store=store, models=models, keys=keys(budget={"money": 0.0072, "per": "day"}))
    assert await statuses(weir, 4) == [200, 200, 200, 429]
    assert log[0]["cost"] == 0.0024


async def test_a_failure_costs_nothing(rig, store):
    weir = await rig.weir(fail(400, "No."), store=store, keys=keys(budget={"tokens": 1, "per": "day"}, concurrency=1))
    assert await statuses(weir, 3) == [400] * 3


async def test_a_client_that_leaves_pays_for_what_was_generated(rig, store, log, stream):
    weir = await rig.weir(
        raw(chunk(content="x" * 4000), HANG), say("a"), store=store, keys=keys(tokens_per_minute=2000, concurrency=1)
    )
    asking = asyncio.create_task(weir.chat(headers=KEY, stream=stream))
    await weir.backend.called.wait()
    await asyncio.sleep(0.3)
    asking.cancel()
    assert weir.backend.body["stream"]
    await weir.backend.hung_up.wait()
    await asyncio.sleep(0.2)
    reply = await weir.chat(headers=KEY, max_tokens=10)
    assert (log[0]["status"], log[0]["prompt_tokens"], log[0]["completion_tokens"]) == (499, 5, 1000)
    assert reply.headers["x-ratelimit-remaining-tokens"] == str(2000 - 1005 - 15)


@pytest.mark.parametrize(
    ("per", "name", "ends"),
    [
        ("day", "tokens:2027-12-31", datetime(2028, 1, 1, tzinfo=UTC)),
        ("month", "tokens:2027-12", datetime(2028, 1, 1, tzinfo=UTC)),
    ],
)
def test_periods_follow_the_calendar(per, name, ends):
    assert period(Budget(tokens=1, per=per), datetime(2027, 12, 31, 23, 59, tzinfo=UTC)) == (name, ends)


@pytest.mark.parametrize("origin", ["https://evil.example", "null"])
async def test_without_keys_a_page_is_kept_out(rig, origin):
    weir = await rig.weir(cors_origins=["https://app.example"])
    reply = await weir.chat(headers={"Origin": origin})
    assert (reply.status, "Access-Control-Allow-Origin" in reply.headers, weir.backend.requests) == (403, False, [])


async def test_a_listed_page_may_ask_and_read(rig, stream):
    weir, origin = await rig.weir(keys=keys(), cors_origins=["https://App.example/"]), {"Origin": "https://app.example"}
    asks = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    async with weir.http.options(f"{weir.url}/v1/chat/completions", headers=origin | asks) as preflight:
        assert (preflight.status, "Authorization" in preflight.headers["Access-Control-Allow-Headers"]) == (204, True)
    for headers in (origin, origin | KEY):
        assert (await weir.chat(headers=headers, stream=stream)).headers["Access-Control-Allow-Origin"] == origin[
            "Origin"
        ]
    assert "Access-Control-Allow-Origin" not in (await weir.chat(headers=KEY | {"Origin": "https://b.example"})).headers


def configured(**sections):
    return load.from_data(
        {"backends": {"b": {"url": "127.0.0.1:1"}}, "models": {"m": {"targets": [{"backend": "b"}]}}} | sections
    )


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"listen": "0.0.0.0:1"}, "`listen` reaches beyond this machine"),
        ({"listen": "[::]:1"}, "allow_anonymous"),
        ({"listen": "gateway.example:1"}, "allow_anonymous"),
        (
            {"keys": {"a": {"hash": "weir-plain"}}},
            "`keys.a.hash` must be sha256: and 64 hex digits, not the key itself",
        ),
        ({"keys": keys() | {"b": keys()["app"]}}, "`keys.b.hash` is also the hash of 'app'"),
        ({"keys": keys(models=["n"])}, "`keys.app.models[0]` names 'n'"),
        ({"keys": keys(budget={"per": "day"})}, "must have either `tokens` or `money`"),
        ({"keys": keys(budget={"per": "day", "money": 5})}, "a target of the model 'm' has no `price`"),
        ({"store": {"redis": "localhost:6379"}}, "`store.redis` must be a Redis URL"),
        ({"cors_origins": ["https://a.example/app"]}, "must be an origin with no path"),
        ({"models": {"m": {"targets": [{"backend": "b"}], "on_overflow": "m"}}}, "leads back to this model"),
        ({"models": {"m": {"targets": [{"backend": "b"}], "on_overflow": "big"}}}, "names 'big'"),
    ],
)
def test_an_unsafe_or_inconsistent_config_is_refused(sections, words):
    with pytest.raises(ConfigError, match=re.escape(words)):
        configured(**sections)


@pytest.mark.parametrize("sections", [{"keys": keys()}, {"allow_anonymous": True}])
def test_keys_or_consent_allow_any_address(sections):
    assert configured(listen="0.0.0.0:1", **sections).listen == "0.0.0.0:1"
