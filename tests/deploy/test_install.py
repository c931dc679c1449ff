"""weir works when it is installed with no lock and no test tools, away from the checkout."""

import asyncio
import json
import shutil
import subprocess
import sys
import tomllib
import urllib.request
import zipfile

import pytest
from packaging.requirements import Requirement

from tests.harness import HI
from tests.processes import ROOT, weir

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("git") or not (ROOT / ".git").exists(), reason="needs git, and a clone by it"),
]


def call(*words, cwd=None):
    return subprocess.run(list(map(str, words)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


class Environment:
    """A virtual environment of its own."""

    def __init__(self, folder):
        call(sys.executable, "-m", "venv", "--without-pip", folder / "env")
        self.folder, self.command = folder, [folder / "env/bin/weir"]

    def pip(self, *words):
        call(sys.executable, "-m", "pip", "--quiet", "--python", self.folder / "env/bin/python", *words)

    def install(self, *requirements):
        self.pip("install", "--no-compile", *requirements)

    def answer(self, *options):
        body = {"model": "m", "messages": HI, "max_tokens": 8, "response_format": {"type": "json_object"}}
        with weir(*options, command=self.command, cwd=self.folder, seconds=600) as gateway:
            request = urllib.request.Request(f"{gateway.url}/v1/chat/completions", json.dumps(body).encode())
            with urllib.request.urlopen(request, timeout=120) as response:
                return json.load(response)["choices"][0]["message"]["content"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Each test leaves its packages to the next, which saves minutes. They run in their order."""
    folder = tmp_path_factory.mktemp("install")
    yield Environment(folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    from tests.local_engine.models import write_model  # torch is slow to load.

    return write_model(tmp_path_factory.mktemp("model"))


def oldest_allowed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = map(Requirement, [*project["dependencies"], *project["optional-dependencies"]["local"]])
    return [
        f"{requirement.name}=={bound.version}"
        for requirement in requirements
        for bound in requirement.specifier
        if bound.operator == ">="
    ]


def test_the_wheel_has_every_file(wheel):
    tracked = call("git", "ls-files", "adapters", "gateway", "local_engine", "normalizers", cwd=ROOT).split()
    assert {name for name in tracked if (ROOT / name).exists()} <= set(zipfile.ZipFile(wheel).namelist())


async def test_the_gateway_alone_serves_and_says_how_to_get_the_engine(rig, environment, wheel):
    environment.install(wheel)
    backend = await rig.backend()
    assert await asyncio.to_thread(environment.answer, "--backend", backend.url) == "Hello."
    command = [*environment.command, "serve", "--listen", "127.0.0.1:0"]
    result = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, cwd=environment.folder)
    (sentence,) = result.stderr.splitlines()
    assert (result.returncode, "[local]" in sentence) == (1, True)


def test_the_engine_answers_with_the_newest_libraries(environment, wheel, model):
    environment.install(f"{wheel}[local]")
    assert environment.answer("--local", model).startswith("{")


def test_the_engine_answers_from_a_git_url_with_the_oldest_libraries(environment, model):
    environment.pip("uninstall", "--yes", "weir-gateway")
    environment.install(f"weir-gateway[local] @ git+file://localhost{ROOT.resolve()}", *oldest_allowed())
    assert environment.answer("--local", model).startswith("{")
