import pytest

from tests.fixtures import log, rig, stream  # noqa: F401
from tests.sharing.servers import Redis


@pytest.fixture(scope="package")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="package")
def cluster():
    with Redis(cluster=True) as server:
        yield server


@pytest.fixture
def own_redis():
    """For a test that stops it."""
    with Redis() as server:
        yield server


@pytest.fixture(params=["memory", "redis", "cluster"])
def store(request):
    """The config's section, for each kind of store."""
    return {} if request.param == "memory" else request.getfixturevalue(request.param).section()
