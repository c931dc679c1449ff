import openai
import pytest

from tests.processes import free_port, running, weir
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
def vllm():
    """Real weights, a template that knows tools, and no parser. The smallest model only repeats its call."""
    options = ["--served-model-name", "smollm2", "--chat-template", servers.VLLM_SCRIPTS / "smollm2-tools.jinja"]
    with servers.vllm("WEIR_TEST_VLLM", servers.MEDIUM, *options) as server:
        yield server


@pytest.fixture(scope="package")
def vllm_thinker():
    parsers = ["--tool-call-parser", "hermes", "--reasoning-parser", "qwen3"]
    with servers.vllm_thinker("WEIR_TEST_VLLM_THINKER", *parsers) as server:
        yield server


@pytest.fixture(scope="package")
def vllm_wrong_parser():
    """Another family's tool parser, and no reasoning parser."""
    with servers.vllm_thinker("WEIR_TEST_VLLM_WRONG_PARSER", "--tool-call-parser", "llama3_json") as server:
        yield server


@pytest.fixture(scope="package")
def before_vllm(vllm):
    """Started as the README says."""
    port = free_port()
    command = ["make", "run", f"BACKEND={vllm.url}", f"ARGS=--listen 127.0.0.1:{port}"]
    with running(command, port, "/readyz") as gateway:
        yield gateway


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
