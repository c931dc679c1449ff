from tests.fixtures import log, rig  # noqa: F401
