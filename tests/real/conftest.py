import openai
import pytest

from tests.processes import weir
from tests.real import servers


@pytest.fixture(scope="package")
def llama_server():
    with servers.llama_server() as server:
        yield server


@pytest.fixture(scope="package")
def ollama():
    with servers.ollama() as server:
        yield server


@pytest.fixture(scope="package")
def before_llama_server(llama_server):
    with weir("--backend", llama_server.url) as gateway:
        yield gateway


@pytest.fixture(scope="package")
def before_ollama(ollama):
    with weir("--backend", ollama.url) as gateway:
        yield gateway


@pytest.fixture(params=["llama_server", "ollama"])
def gateway(request):
    return request.getfixturevalue(f"before_{request.param}")


@pytest.fixture
def client(gateway):
    with openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="unused", max_retries=0) as client:
        yield client
