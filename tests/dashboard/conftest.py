from tests.fixtures import log, rig, stream  # noqa: F401
