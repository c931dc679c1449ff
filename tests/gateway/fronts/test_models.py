"""The list of models, the model that a request means, and what the config does to its parameters."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from gateway.config import load
from gateway.config.source import ConfigError
from tests.harness import HI, answer, fail, say

BASE = {"id": "org/base", "max_model_len": 4096, "owned_by": "vllm", "parent": None}
LORA = {"id": "sql", "parent": "org/base"}
LISTED = {"/v1/models": {"data": [BASE, LORA]}}
WILD = {"*": {"targets": [{"backend": "b"}]}}


def one(target=None, **settings):
    return {"m": {"targets": [{"backend": "b", "model": "org/base", **(target or {})}], **settings}}


async def cards(weir, **options):
    return {card["id"]: card for card in (await weir.send("GET", "/v1/models", **options)).json["data"]}


async def test_a_named_model_keeps_its_context_length_and_brings_its_adapters(rig):
    weir = await rig.weir(model="org/base", probes=LISTED)
    assert (await weir.chat(model="sql")).json["model"] == "sql"
    assert weir.backend.body["model"] == "sql"
    listed = await cards(weir)
    assert (listed["m"]["max_model_len"], listed["sql"]["parent"]) == (4096, "m")


@pytest.mark.parametrize("models", [{"other": {"targets": [{"backend": "b", "model": "sql"}]}}, {}])
async def test_an_adapter_is_closed_to_a_key_that_may_not_use_its_model(rig, models):
    """With a name of its own in the config, that name's rules hold."""
    models = models | one() | {"third": {"targets": [{"backend": "b"}]}}
    keys = {"app": {"secret": "sk-app", "models": ["m" if "other" in models else "third"]}}
    weir, headers = await rig.weir(models=models, probes=LISTED, keys=keys), {"Authorization": "Bearer sk-app"}
    assert "sql" not in await cards(weir, headers=headers)
    assert (await weir.chat(model="sql", headers=headers)).status == 404


@pytest.mark.parametrize(("models", "name"), [(one(), "m"), (WILD, "org/base")])
@pytest.mark.parametrize("given", [None, ""])
async def test_no_model_means_the_only_one(rig, models, name, given):
    weir = await rig.weir(models=models, probes=LISTED)
    assert (await weir.chat(model=given)).json["model"] == name


async def test_among_several_a_model_must_be_named(rig):
    weir = await rig.weir(models=one() | {"second": one()["m"]})
    assert "such as 'm', 'second'" in (await weir.chat(model=None)).error["message"]
    assert (await weir.post("/v1/chat/completions?model=second", model=None, messages=HI)).json["model"] == "second"


async def test_a_dead_backend_is_an_error_or_its_last_list(rig, log):
    weir = await rig.weir(models=WILD, probes=LISTED)
    weir.backend.unavailable = True
    reply = await weir.send("GET", "/v1/models")
    assert (reply.status, reply.error["message"]) == (502, "The models cannot be listed: the backend 'b' answered 503.")
    assert [line["cause"] for line in log if line["event"] == "backend lists no models"] == ["answered 503"]
    weir.backend.unavailable = False
    before = await cards(weir)
    weir.backend.unavailable = True
    assert list(before) == ["org/base", "sql"]
    assert await cards(weir) == before


async def test_a_name_is_found_without_its_default_tag(rig):
    weir = await rig.weir(kind="ollama", models=WILD, probes={"/api/tags": {"models": [{"name": "smol:latest"}]}})
    assert (await weir.send("GET", "/v1/models/smol")).json["id"] == "smol"
    probes = {"/api/tags": {"models": [{"name": "smol:latest", "size": 5}]}}
    assert (await cards(await rig.weir(kind="ollama", model="smol", probes=probes)))["m"]["size"] == 5


async def test_metrics_name_only_listed_models_and_only_so_many(rig, monkeypatch):
    monkeypatch.setattr("gateway.backends.catalog._MOST_LABELS", 2)
    weir = await rig.weir(models=WILD, probes={"/v1/models": {"data": [{"id": name} for name in "abc"]}})
    await cards(weir)
    for name in ("made-up", "a", "b", "c"):
        await weir.chat(model=name)
    await asyncio.sleep(0)
    assert {labels[0] for labels in weir.service.telemetry.metrics.tokens.values} == {"*", "a", "b"}


async def test_defaults_fill_gaps_overrides_win_and_drop_removes(rig):
    defaults = {"temperature": 0.6, "max_tokens": 99, "chat_template_kwargs": {"a": 1, "b": 1}}
    weir = await rig.weir(models=one(defaults=defaults, overrides={"repetition_penalty": 1.1}, drop=["seed"]))
    await weir.chat(temperature=None)
    assert weir.backend.body.items() >= defaults.items()
    await weir.chat(temperature=0, max_completion_tokens=8, chat_template_kwargs={"b": 2}, repeat_penalty=2, seed=1)
    sent = weir.backend.body
    assert (sent["temperature"], sent["chat_template_kwargs"], sent["repetition_penalty"]) == (0, {"a": 1, "b": 2}, 1.1)
    assert sent.get("max_tokens", 8) == sent.get("max_completion_tokens", 8) == 8
    assert not {"seed", "repeat_penalty"} & sent.keys()


async def test_a_targets_word_wins_over_its_models_and_is_its_own(rig):
    first, second = await rig.backend(fail(503, "Busy.")), await rig.backend()
    own = {"defaults": {"temperature": 0.1}, "overrides": {"min_p": 0.2}, "drop": ["top_k"]}
    targets = [{"backend": "a", **own}, {"backend": "b"}]
    model = {"targets": targets, "defaults": {"temperature": 0.6}, "overrides": {"top_k": 20}}
    backends = {"a": {"type": "vllm", "url": first.url}, "b": {"type": "vllm", "url": second.url}}
    await (await rig.gateway(backends=backends, models={"m": model})).chat(min_p=0.5)
    sent = [[each.body.get(name) for name in ("temperature", "min_p", "top_k")] for each in (first, second)]
    assert sent == [[0.1, 0.2, None], [0.6, 0.5, 20]]


async def test_after_an_overflow_the_larger_models_parameters_hold(rig):
    models = one(on_overflow="large", overrides={"top_k": 1}) | {"large": one(defaults={"seed": 7})["m"]}
    weir = await rig.weir(fail(400, "prompt is too long"), say("Hello."), models=models)
    await weir.chat(top_k=5)
    assert [(seen.body["top_k"], seen.body.get("seed")) for seen in weir.backend.requests] == [(1, None), (5, 7)]


async def test_sampling_parameters_stay_out_of_embeddings(rig):
    models = one(defaults={"temperature": 0.6, "dimensions": 1})
    weir = await rig.weir(answer({"data": [{"embedding": [1.0]}]}), models=models)
    await weir.post("/v1/embeddings", input="a")
    assert (weir.backend.body["dimensions"], "temperature" in weir.backend.body) == (1, False)


async def test_a_relayed_request_gets_them_in_its_own_apis_words(rig):
    models = one(defaults={"max_tokens": 99, "reasoning_effort": "low", "top_k": 5}, drop=["temperature"])
    weir = await rig.weir(fail(400, "No."), kind="openai", settings={"relay": True}, models=models)
    await weir.post("/v1/responses", input="Hi", temperature=1, reasoning={"summary": "auto"})
    sent = weir.backend.body
    assert (sent["max_output_tokens"], sent["reasoning"]) == (99, {"effort": "low", "summary": "auto"})
    assert not {"temperature", "top_k", "max_tokens"} & sent.keys()


def from_text(tmp_path, model="", more=""):
    text = f"backends: {{b: {{url: localhost}}}}\nmodels:\n  m:\n    targets: [{{backend: b}}]\n    {model}\n{more}"
    (tmp_path / "weir.yaml").write_text(text)
    return load.from_file(tmp_path / "weir.yaml")


def test_a_parameter_has_the_type_that_it_is_written_in(tmp_path):
    config = from_text(
        tmp_path, 'defaults: {a: .5, b: 20, c: False, d: "20", e: no, f: [1e-5, "007"], g: {h: true}, i: }'
    )
    wanted = {"a": 0.5, "b": 20, "c": False, "d": "20", "e": "no", "f": [1e-5, "007"], "g": {"h": True}}
    assert config.models["m"].defaults == wanted
    (tmp_path / "shown.yaml").write_text(load.show(config))
    assert load.from_file(tmp_path / "shown.yaml").models["m"].defaults == wanted


def test_quotes_round_a_known_number_or_switch_change_nothing(tmp_path):
    config = from_text(tmp_path, 'defaults: {top_p: "0.9", a: "7", chat_template_kwargs: {enable_thinking: "false"}}')
    assert config.models["m"].defaults == {
        "top_p": 0.9,
        "a": "7",
        "chat_template_kwargs": {"enable_thinking": False},
    }


@pytest.mark.parametrize(
    ("line", "words"),
    [("overrides: {stream: true}", "only the client can set"), ("defaults: {max_tokens: many}", "not valid in a req")],
)
def test_a_parameter_that_would_break_every_request_is_a_mistake_in_the_config(tmp_path, line, words):
    with pytest.raises(ConfigError, match=f"weir.yaml:5: .*{words}"):
        from_text(tmp_path, line)


@pytest.mark.parametrize(("days", "status"), [(0, 200), (-1, 401)])
async def test_a_key_works_to_the_end_of_its_last_day(rig, days, status):
    last_day = (datetime.now(UTC) + timedelta(days=days, minutes=5 if status == 200 else 0)).date()
    weir = await rig.weir(keys={"app": {"secret": "sk-app", "expires": str(last_day)}})
    reply = await weir.chat(headers={"Authorization": "Bearer sk-app"})
    assert reply.status == status
    assert status == 200 or f"expired on {last_day}" in reply.error["message"]


def test_a_date_that_could_be_read_two_ways_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="such as 2027-01-31"):
        from_text(tmp_path, more="keys: {app: {secret: s, expires: 01/02/2027}}")
