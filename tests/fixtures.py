"""Fixtures for the tests that run a gateway."""

import pytest
import structlog

from tests.harness import Rig


@pytest.fixture
def log():
    with structlog.testing.capture_logs() as lines:
        yield lines


@pytest.fixture
async def rig(log):
    async with Rig() as rig:
        yield rig
    assert [line for line in log if line["event"] == "bug"] == []


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
