"""weir accepts every config in the docs, and starts on it. A block marked `yml` is some other program's."""

import re

import pytest
import yaml

from tests.deploy import images
from tests.deploy.containers import Container
from tests.docs.pages import PAGES, blocks, name_of
from tests.processes import eventually

pytestmark = pytest.mark.slow

EXAMPLES = {
    f"{name_of(page)}-{number}": block.text
    for page in PAGES
    for number, block in enumerate(blocks(page), 1)
    if block.language == "yaml"
}


def completed(example):
    """A fragment gets the sections that it lacks."""
    data = yaml.safe_load(example)
    backends = data.setdefault("backends", {"gpu": {"type": "vllm", "url": "http://gpu:8000"}})
    data.setdefault("models", {"chat": {"targets": [{"backend": next(iter(backends))}]}})
    return data


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_weir_starts_and_stops_cleanly(example, folder):
    data = completed(example)
    env = {name: name.lower() for name in re.findall(r"\$\{(\w+)\}", example)}
    env |= {"WEIR_CONFIG": "/etc/weir/weir.yaml", "WEIR_ALLOW_ANONYMOUS": "true"}
    secrets = {f"/etc/weir/{name}": name for name in re.findall(r"\$\{file:([^}]+)\}", example)}
    files = {"/etc/weir/weir.yaml": yaml.safe_dump(data), **secrets}
    with Container(images.borrow("gateway", folder), folder, env, files).running() as gateway:
        (listening,) = eventually(lambda: gateway.events("listening"), 10)
        assert listening["models"] == sorted(data["models"])
    assert gateway.process.returncode == 0
