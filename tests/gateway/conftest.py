import pytest

from tests.gateway.recording.studio import Studio
from tests.gateway.store.servers import Redis


@pytest.fixture(scope="session")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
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


@pytest.fixture
def studio(rig, tmp_path):
    return Studio(rig, tmp_path / "recordings")
