"""The fuzzer's targets on a few inputs, so that they keep working between runs of the fuzzer."""

import random

import pytest

from tests.fuzz import requests, targets

TARGETS = requests.TARGETS | targets.TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_holds_for_random_bytes(name):
    chance = random.Random(name)
    for length in range(4, 24):
        TARGETS[name](chance.randbytes(length))
