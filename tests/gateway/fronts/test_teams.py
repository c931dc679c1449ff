"""What teams that share a gateway get: their own usage, and their own headers at the backend."""

import asyncio

import pytest

from gateway.config import load
from gateway.config.source import ConfigError
from tests.harness import answer

APP, OTHER = {"Authorization": "Bearer sk-app"}, {"Authorization": "Bearer sk-other"}
PRICED = {"m": {"targets": [{"backend": "b", "price": {"input": 1000, "output": 2000}}]}}
KEYS = {"app": {"secret": "sk-app", "budget": {"money": 0.05, "per": "day"}}, "other": {"secret": "sk-other"}}


async def usage(weir, headers, requests):
    """Once it shows so many."""
    async with asyncio.timeout(30):
        while True:
            reply = await weir.send("GET", "/v1/usage", headers=headers)
            if reply.status == 200 and reply.json["month"]["requests"] >= requests:
                return reply.json
            await asyncio.sleep(0.05)


async def test_a_key_reads_its_own_usage_even_when_it_is_spent(rig):
    weir = await rig.weir(models=PRICED, keys=KEYS)
    assert [(await weir.chat(headers=key)).status for key in (APP, APP, APP, OTHER)] == [200, 200, 429, 200]
    own = (await weir.send("GET", "/v1/usage", headers=APP)).json
    totals = {"requests": 2, "prompt_tokens": 22, "completion_tokens": 14, "total_tokens": 36, "cost": 0.05}
    assert own["month"].items() >= totals.items() and own["days"][-1].items() >= totals.items()
    assert (own["budget"]["spent"], own["budget"]["remaining"]) == (0.05, 0)
    other = (await weir.send("GET", "/v1/usage", headers=OTHER)).json
    assert (other["month"]["requests"], other["budget"]) == (1, None)


@pytest.mark.slow
async def test_replicas_add_up_and_an_outage_loses_nothing(rig, own_redis):
    config = {"models": PRICED, "keys": KEYS, "store": own_redis.section()}
    first, second = await rig.weir(**config), await rig.weir(**config)
    await first.chat(headers=OTHER)
    await second.chat(headers=OTHER)
    assert (await usage(first, OTHER, 2))["month"]["total_tokens"] == 36
    own_redis.stop()
    await first.chat(headers=OTHER)
    await second.chat(headers=OTHER)
    assert (await second.send("GET", "/v1/usage", headers=OTHER)).status == 503
    own_redis.start()
    assert (await usage(first, OTHER, 4))["month"]["total_tokens"] == 72


async def test_one_teams_cached_reply_is_not_anothers(rig):
    models = {"m": {"targets": [{"backend": "b"}], "cache_ttl": 60}}
    weir = await rig.weir(models=models, settings={"forward_headers": ["x-team"]})
    replies = [await weir.chat(headers={"x-team": team}) for team in "aab"]
    assert [reply.headers["x-weir-cache"] for reply in replies] == ["miss", "hit", "miss"]


@pytest.mark.parametrize(("header", "words"), [("Content-Length", "own connection"), ("authorization", "already sets")])
def test_a_header_that_would_break_the_request_cannot_be_forwarded(header, words):
    backend = {"url": "localhost", "api_key": "k", "forward_headers": [header]}
    with pytest.raises(ConfigError, match=words):
        load.from_data({"backends": {"b": backend}, "models": PRICED})


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/responses", {"input": "Hi", "user": "a\nb"}),
        ("/v1/messages", {"messages": [{"role": "user", "content": "Hi"}], "metadata": {"user_id": "a\nb"}}),
    ],
)
async def test_the_log_has_the_user_on_every_front(rig, log, path, body):
    weir = await rig.weir()
    await weir.post(path, **body)
    await weir.send("GET", "/healthz")
    assert log[-1]["user"] == "a\nb"


async def test_a_backend_gets_only_the_headers_that_it_lists(rig):
    weir = await rig.weir(answer({"data": [{"embedding": [1.0]}]}), settings={"forward_headers": ["x-Team"]})
    await weir.post("/v1/embeddings", {"X-TEAM": "search", "X-Other": "1", **APP}, input="a")
    sent = weir.backend.requests[0].headers
    assert [sent.get(name) for name in ("x-team", "x-other", "authorization")] == ["search", None, None]


async def test_a_token_limit_asks_for_no_stream_that_the_server_would_refuse(rig):
    weir = await rig.weir(keys={"app": {"secret": "sk-app", "tokens_per_minute": 1000}})
    await weir.chat(headers=APP)
    await weir.chat(headers=APP, prompt_logprobs=0)
    assert [bool(seen.body.get("stream")) for seen in weir.backend.requests] == [True, False]


async def test_litellms_clients_read_their_own_key_and_models(rig):
    listed = {"/v1/models": {"data": [{"id": "m", "max_model_len": 99}]}}
    keys = KEYS | {"other": KEYS["other"] | {"models": ["n"]}}
    weir = await rig.weir(
        models=PRICED | {"n": {"targets": [{"backend": "b", "price": {"input": 0}}]}}, keys=keys, probes=listed
    )
    await weir.chat(headers=APP)
    info = (await weir.send("GET", "/key/info?key=sk-app", headers=APP)).json["info"]
    assert info.items() >= {"key_alias": "app", "spend": 0.025, "max_budget": 0.05, "budget_duration": "1d"}.items()
    assert (await weir.send("GET", "/key/info", headers=OTHER)).json["info"]["max_budget"] is None
    assert (await weir.send("GET", "/key/info?key=sk-app", headers=OTHER)).status == 403
    first, _ = (await weir.send("GET", "/model/info", headers=APP)).json["data"]
    facts = {"id": "m", "max_input_tokens": 99, "input_cost_per_token": 0.001, "output_cost_per_token": 0.002}
    assert first == {"model_name": "m", "litellm_params": {"model": "m"}, "model_info": facts}
    others = (await weir.send("GET", "/v1/model/info", headers=OTHER)).json["data"]
    assert [each["model_name"] for each in others] == ["n"]
