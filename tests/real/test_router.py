"""llama-server as a router, which loads a model when it is first asked for."""

import pytest

from tests.harness import WEATHER
from tests.real import servers

pytestmark = [pytest.mark.real, pytest.mark.slow]


def config(url, *models):
    targets = [{"backend": "b", "model": model} for model in models]
    return {"backends": {"b": {"type": "llamacpp", "url": url}}, "models": {"m": {"targets": targets}}}


async def test_the_first_request_keeps_its_tools_and_passes_a_missing_model(rig):
    with servers.llama_router() as router:
        weir = await rig.gateway(**config(router.url, "absent", "small"))
        first, second = [await weir.chat(tools=[WEATHER], max_tokens=1) for _ in range(2)]
    assert "tool_prompt" in first.repairs
    assert min(first.usage["prompt_tokens"], second.usage["prompt_tokens"]) > 100


async def test_a_model_that_it_will_not_load_is_unavailable(rig):
    with servers.llama_router("--no-models-autoload") as router:
        weir = await rig.gateway(**config(router.url, "small"))
        assert (await weir.chat(tools=[WEATHER])).status == 503
