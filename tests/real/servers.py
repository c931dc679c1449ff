"""llama-server and Ollama, with a small model and their stock templates."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

from tests.processes import free_port, require, running
from tests.real.gguf_convert import convert

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MEDIUM = "HuggingFaceTB/SmolLM2-360M-Instruct"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weir"


def download(model):
    names = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
    try:
        return [Path(hf_hub_download(model, name)) for name in names][-1].parent
    except EntryNotFoundError:
        pytest.skip(f"{model} is not cached and cannot be downloaded. Run `hf download {model}` with a network.")


def gguf_of(model):
    path = CACHE / f"{Path(model).name}-q8_0.gguf"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            convert(download(model), Path(folder, path.name))
            Path(folder, path.name).replace(path)
    return path


def llama_server(*options, model=SMALL, threads=1):
    require("llama-server", "llama.cpp")
    port = free_port()
    command = ["llama-server", "-m", gguf_of(model), "--alias", "smollm2", "--host", "127.0.0.1", "--port", port]
    return running(
        [*command, "-c", 2048, "-np", 2, "-t", threads, "--offline", "--no-webui", *options], port, "/health"
    )


@contextmanager
def ollama(model=SMALL, threads=1):
    require("ollama", "ollama")
    port = free_port()
    with tempfile.TemporaryDirectory() as home:
        env = {
            "HOME": home,
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_HOST": f"127.0.0.1:{port}",
            "OLLAMA_CONTEXT_LENGTH": "1024",
        }
        modelfile = Path(home, "Modelfile")
        modelfile.write_text(f"FROM {gguf_of(model)}\nPARAMETER num_thread {threads}\n")
        with running(["ollama", "serve"], port, "/api/version", env) as server:
            create = ["ollama", "create", "smollm2", "-f", modelfile]
            subprocess.run(create, env=os.environ | env, check=True, capture_output=True)
            yield server
