import functools

import pytest

from local_engine.options import Options
from local_engine.startup import load
from tests.local_engine.models import VARIANTS, write_model


@pytest.fixture(scope="session")
def variant(tmp_path_factory):
    """The folder of the tiny model with a given name."""
    return functools.cache(lambda name: write_model(tmp_path_factory.mktemp("model"), **VARIANTS[name]))


@pytest.fixture(scope="session")
def tiny(variant):
    return load(Options(str(variant("llama")), device="cpu", dtype="float32", threads=1))
