"""An engine that crashes before it serves. A broken library on its path stands in for a bad install."""

import json
import subprocess
import urllib.error
import urllib.request

import pytest

from tests.harness import HI
from tests.processes import ROOT, WEIR, eventually, weir

pytestmark = pytest.mark.slow

CRASHES = {
    "raise AttributeError('Tokenizer has no token_to_id')": "AttributeError: Tokenizer has no token_to_id",
    "import os; os.kill(os.getpid(), 9)": "memory ran out",
}


def broken_install(folder, fault):
    (folder / "torch.py").write_text(fault)
    return {"PYTHONPATH": f"{folder}:{ROOT}"}


def body_of(url, data=None):
    try:
        response = urllib.request.urlopen(url, data and json.dumps(data).encode(), timeout=120)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


@pytest.mark.parametrize(("fault", "cause"), CRASHES.items())
def test_a_gateway_with_no_other_backend_ends_and_names_the_cause(tmp_path, monkeypatch, fault, cause):
    monkeypatch.setenv("PYTHONPATH", broken_install(tmp_path, fault)["PYTHONPATH"])
    command = [*WEIR, "serve", "--local", "a/b", "--listen", "127.0.0.1:0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 1
    assert "a/b cannot start" in result.stderr.splitlines()[-1]
    assert cause in result.stderr.splitlines()[-1]


def test_the_client_and_the_readiness_probe_are_told_the_cause(tmp_path):
    fault, cause = next(iter(CRASHES.items()))
    config = {
        "backends": {"own": {"type": "local"}, "other": {"type": "openai", "url": "http://127.0.0.1:9/v1"}},
        "models": {name: {"targets": [{"backend": name, "model": "a/b"}]} for name in ("own", "other")},
    }
    (tmp_path / "weir.yaml").write_text(json.dumps(config))
    with weir("--config", tmp_path / "weir.yaml", health="/healthz", env=broken_install(tmp_path, fault)) as gateway:
        status, error = body_of(f"{gateway.url}/v1/chat/completions", {"model": "own", "messages": HI})
        assert (status, cause in error) == (503, True)
        eventually(lambda: body_of(f"{gateway.url}/readyz")[0] == 200)
        assert cause in body_of(f"{gateway.url}/readyz")[1]
        assert len(gateway.events("engine stopped")) == 2
        assert len(gateway.events("engine cannot start")) == 1
