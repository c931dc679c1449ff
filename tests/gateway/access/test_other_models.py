"""No field of a body reaches a model that the key may not use."""

import pytest

from tests.gateway.store.servers import KEY, keys
from tests.harness import HI

MODELS = {
    "m": {"targets": [{"backend": "b", "model": "acme/small"}]},
    "costly": {"targets": [{"backend": "b", "model": "acme/large"}]},
    "any/*": {"targets": [{"backend": "b"}]},
}


def naming(name):
    return [
        {"models": ["acme/small", name]},
        {"fallbacks": [{"model": name, "temperature": 0}]},
        {"fallbacks": [{"acme/small": [name]}]},
        {"MODEL": name},
        {"extra_body": {"model": name}},
        {"providerOptions": {"gateway": {"models": [name]}}},
        {"tools": [{"type": "advisor", "name": "advisor", "model": name}]},
        {"plugins": [{"id": "panel", "parameters": {"analysis_models": [name]}}]},
    ]


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages", "/v1/responses", "/v1/rerank"])
async def test_a_model_that_the_key_may_not_use_is_refused_in_any_field(rig, path):
    weir = await rig.weir(models=MODELS, keys=keys(models=["m", "any/free*"]))
    for fields in naming("acme/large"):
        reply = await weir.post(path, KEY, messages=HI, max_tokens=9, **fields)
        assert reply.status == 403
        assert f"`{next(iter(fields))}` names the model 'acme/large'" in reply.error["message"]
    assert weir.backend.requests == []


@pytest.mark.parametrize(
    ("allowed", "name"), [(["m", "any/free*"], "free-7b"), (["m", "costly"], "acme/large"), (["*"], "x")]
)
async def test_a_model_that_it_may_use_passes(rig, allowed, name):
    weir = await rig.weir(models=MODELS, keys=keys(models=allowed))
    assert (await weir.chat(headers=KEY, models=["acme/small", name])).status == 200
    assert weir.backend.body["models"] == ["acme/small", name]


async def test_a_list_of_models_that_would_take_long_to_check_is_refused(rig):
    weir = await rig.weir(models=MODELS, keys=keys(models=["m", "any/free*"]))
    assert (await weir.chat(headers=KEY, models=["acme/small"] * 1000)).status == 200
    assert (await weir.chat(headers=KEY, models=[f"free-{at}" for at in range(1000)])).status == 400


async def test_a_clients_own_note_may_name_any_model(rig):
    weir = await rig.weir(models=MODELS, keys=keys(models=["m"]))
    assert (await weir.chat(headers=KEY, metadata={"model": "acme/large"})).status == 200


async def test_a_functions_argument_may_be_called_model(rig):
    weir = await rig.weir(models=MODELS, keys=keys(models=["m"]))
    tool = {"type": "function", "name": "car", "parameters": {"type": "object", "model": "Beetle"}}
    assert (await weir.post("/v1/responses", KEY, input="Hi.", tools=[tool])).status == 200
