"""An agent on servers whose stock templates know nothing of tools."""

import pytest

from tests.processes import weir
from tests.real import servers
from tests.real.agent import check_tool_loop

pytestmark = pytest.mark.real


@pytest.fixture(scope="module", params=[servers.llama_server, servers.ollama], ids=["llama_server", "ollama"])
def gateway(request):
    """The smallest model only repeats its call."""
    with request.param(model=servers.MEDIUM) as server, weir("--backend", server.url) as gateway:
        yield gateway


def test_an_agent_calls_a_tool_and_answers_from_its_result(gateway, stream):
    chunks = check_tool_loop(gateway.url, stream=stream)
    assert bool(chunks) == stream
