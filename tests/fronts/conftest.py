from tests.fixtures import log, rig, stream  # noqa: F401
from tests.hosted.conftest import offline  # noqa: F401
