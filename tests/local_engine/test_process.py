"""The engine as a child process, with a stand-in for the hub on loopback."""

import hashlib
import http.client
import http.server
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from tests.local_engine.models import write_model

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


class Hub(http.server.ThreadingHTTPServer):
    """Serves one folder as `test/model`."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.folder, self.asked, self.stall = folder, [], None
        self.stalled, self.finished = threading.Event(), threading.Event()


class HubHandler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        path = self.server.folder / self.path.rpartition("/")[2]
        found = self.path.startswith("/test/model/resolve/") and path.is_file()
        body = path.read_bytes() if found else b""
        self.server.asked.append(path.name)
        self.send_response(200 if found else 404)
        self.send_header("X-Repo-Commit", "c" * 40)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        if not found:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD()
        if self.server.asked[-1] == self.server.stall:
            self.server.stalled.set()
            self.server.finished.wait(60)
        else:
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with Hub(write_model(tmp_path / "hub")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.finished.set()
        server.shutdown()


@pytest.fixture
def address():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder) / "socket"


@pytest.fixture
def start(tmp_path, hub, address):
    children = []

    def start(model, *options, endpoint=hub.server_port):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
            "PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_ENDPOINT": f"http://127.0.0.1:{endpoint}",
            "NO_PROXY": "127.0.0.1",
        }
        command = [sys.executable, "-P", "-m", "local_engine", "--model", model, "--socket", address, "--device", "cpu"]
        pipe = subprocess.PIPE
        children.append(subprocess.Popen([*command, *options], stdin=pipe, stderr=pipe, text=True, env=environment))
        return children[-1]

    yield start
    for child in children:
        with child:
            child.kill()


def completion(child, address):
    deadline = time.monotonic() + 90
    with socket.socket(socket.AF_UNIX) as stream:
        while stream.connect_ex(str(address)):
            assert child.poll() is None, child.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.05)
        connection = http.client.HTTPConnection("engine")
        connection.sock = stream
        connection.request("POST", "/v1/completions", json.dumps({"prompt": "a", "temperature": 0}))
        return json.load(connection.getresponse())["choices"][0]["text"]


def last_words(child):
    assert child.wait(90) == 2
    output = child.stderr.read()
    assert "Traceback" not in output
    return output.splitlines()[-1]


def shard(folder):
    weights = load_file(folder / "model.safetensors")
    files = {name: f"part-{at % 2}.safetensors" for at, name in enumerate(weights)}
    for file in set(files.values()):
        save_file({name: weights[name] for name in files if files[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    (folder / "model.safetensors").unlink()


def test_it_downloads_once_serves_and_leaves_when_told(start, hub, address, tmp_path):
    for banned in ("pydantic", "msgspec", "structlog", "transformers"):
        (tmp_path / f"{banned}.py").write_text("raise ImportError('the engine must do without this')")
    shard(hub.folder)
    first = start("test/model")
    text = completion(first, address)
    first.stdin.close()
    assert (first.wait(10), address.exists()) == (0, False)
    assert "part-1.safetensors: 100%" in first.stderr.read()

    hub.asked.clear()
    second = start("test/model")
    assert (completion(second, address), hub.asked) == (text, [])
    second.send_signal(signal.SIGTERM)
    assert second.wait(10) == 0


def test_it_leaves_in_the_middle_of_a_download(start, hub):
    hub.stall = "model.safetensors"
    child = start("test/model")
    assert hub.stalled.wait(60)
    child.stdin.close()
    assert child.wait(10) == 0


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(start, hub):
    (hub.folder / "config.json").write_text('{"model_type": "llama", "is_causal": false}')
    assert "both directions" in last_words(start("test/model"))
    assert "model.safetensors" not in hub.asked


def test_an_unknown_name(start):
    assert "has no model test/other" in last_words(start("test/other"))


def test_a_repository_of_gguf_files(start):
    assert "llama.cpp or Ollama" in last_words(start("test/model-GGUF"))


def test_no_network(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "check the network" in last_words(start("test/model", endpoint=closed.getsockname()[1]))


def test_no_torch(start, tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(\"No module named 'torch'\")")
    assert "(No module named 'torch'): run `pip install" in last_words(start("test/model"))


def test_a_bad_option(start):
    assert "--max-batch: expected a whole number" in last_words(start("test/model", "--max-batch", "0"))
