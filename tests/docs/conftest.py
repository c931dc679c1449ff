import pytest

from tests.deploy.conftest import folder  # noqa: F401
from tests.real import servers


@pytest.fixture(scope="package")
def llama_server():
    with servers.llama_server() as server:
        yield server


@pytest.fixture(scope="package")
def ollama():
    """The smallest model does not use a tool's result."""
    with servers.ollama(model=servers.MEDIUM) as server:
        yield server
