"""An agent on servers whose stock templates know nothing of tools."""

from typing import Literal

import pytest

from tests.processes import weir
from tests.real import servers
from tests.real.agent import run_agent

pytestmark = pytest.mark.real


@pytest.fixture(scope="module", params=[servers.llama_server, servers.ollama], ids=["llama_server", "ollama"])
def gateway(request):
    """The smallest model only repeats its call."""
    with request.param(model=servers.MEDIUM) as server, weir("--backend", server.url) as gateway:
        yield gateway


def test_an_agent_calls_a_tool_and_answers_from_its_result(gateway, stream):
    asked = []

    def get_temperature(city: Literal["Oslo", "Lima"]) -> str:
        """The temperature in a city."""
        asked.append(city)
        return f"The temperature in {city} is 23 degrees."

    question = "What is the temperature in Oslo?"
    messages, chunks = run_agent(gateway.url, [get_temperature], question, stream=stream, choices=("required", "auto"))
    assert asked == ["Oslo"]
    assert [message.type for message in messages] == ["human", "ai", "tool", "ai"]
    assert "23 degrees" in messages[-1].content
    assert bool(chunks) == stream
