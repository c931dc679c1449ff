import pytest

from tests.fixtures import log, rig, stream  # noqa: F401
from tests.recording.studio import Studio


@pytest.fixture
def studio(rig, tmp_path):  # noqa: F811
    return Studio(rig, tmp_path / "recordings")
