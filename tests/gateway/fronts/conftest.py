from tests.adapters.hosted.conftest import offline  # noqa: F401
