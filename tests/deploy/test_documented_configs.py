"""weir starts on every config in the docs."""

import re

import pytest
import yaml

from tests.deploy import images
from tests.deploy.containers import Container
from tests.processes import ROOT, eventually

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = {
    f"{page.stem}-{number}": example
    for page in PAGES
    for number, example in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text("utf-8"), re.DOTALL), 1)
}


def completed(example, model):
    """A fragment gets the sections that it lacks, and the engine a model that needs no download."""
    data = yaml.safe_load(example)
    backends = data.setdefault("backends", {"gpu": {"type": "vllm", "url": "http://gpu:8000"}})
    models = data.setdefault("models", {"chat": {"targets": [{"backend": next(iter(backends))}]}})
    for target in (target for each in models.values() for target in each["targets"]):
        if backends[target["backend"]].get("type") == "local":
            target["model"] = str(model())
    return data


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_weir_starts_and_stops_cleanly(example, folder, request):
    data = completed(example, lambda: request.getfixturevalue("tiny_model"))
    env = {name: name.lower() for name in re.findall(r"\$\{(\w+)\}", example)}
    env |= {"WEIR_CONFIG": "/etc/weir/weir.yaml", "WEIR_ALLOW_ANONYMOUS": "true"}
    secrets = {path: path for path in re.findall(r"\$\{file:([^}]+)\}", example)}
    files = {"/etc/weir/weir.yaml": yaml.safe_dump(data), **secrets}
    with Container(images.borrow("gateway", folder), folder, env, files).running() as gateway:
        (listening,) = eventually(lambda: gateway.events("listening"), 10)
        assert listening["models"] == sorted(data["models"])
    assert gateway.process.returncode == 0
