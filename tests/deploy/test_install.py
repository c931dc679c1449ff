"""weir works when it is installed, away from the checkout."""

import asyncio
import shutil
import subprocess
import sys
import zipfile

import aiohttp
import pytest

from tests.harness import HI
from tests.processes import ROOT, weir


def call(*words, cwd=None):
    return subprocess.run(list(map(str, words)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def wheel(folder):
    call(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    tracked = call("git", "ls-files", "adapters", "gateway", "local_engine", "normalizers", cwd=ROOT).split()
    assert {name for name in tracked if (ROOT / name).exists()} <= set(zipfile.ZipFile(built).namelist())
    return built


def git_url(folder):
    return f"git+{ROOT.resolve().as_uri()}"


@pytest.mark.skipif(not shutil.which("git") or not (ROOT / ".git").exists(), reason="needs git, and a clone made by it")
@pytest.mark.parametrize("source", [wheel, git_url])
async def test_a_fresh_environment_serves_a_request(rig, tmp_path, source):
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python", "install", "--quiet", "--no-compile"]
    call(*pip, "--constraint", ROOT / "constraints.txt", source(tmp_path))
    backend, command = await rig.backend(), [tmp_path / "env/bin/weir"]
    with weir("--backend", backend.url, command=command, cwd=tmp_path) as gateway:
        async with aiohttp.request(
            "POST", f"{gateway.url}/v1/chat/completions", json={"model": "m", "messages": HI}
        ) as response:
            assert (await response.json())["choices"][0]["message"]["content"] == "Hello."

    without_torch = await asyncio.create_subprocess_exec(
        *command, "serve", "--listen", "127.0.0.1:0", stderr=subprocess.PIPE
    )
    (sentence,) = (await without_torch.communicate())[1].decode().splitlines()
    assert (without_torch.returncode, "[local]" in sentence) == (1, True)
