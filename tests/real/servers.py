"""llama-server, Ollama and vLLM, with a small model."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

from tests.processes import Running, free_port, require, running
from tests.real.gguf_convert import convert

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MEDIUM = "HuggingFaceTB/SmolLM2-360M-Instruct"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weir"
VLLM = CACHE / "vllm"
VLLM_SCRIPTS = Path(__file__).with_name("vllm_cpu")


def download(model):
    names = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
    try:
        return [Path(hf_hub_download(model, name)) for name in names][-1].parent
    except EntryNotFoundError:
        pytest.skip(f"{model} is not cached and cannot be downloaded. Run `hf download {model}` with a network.")


def gguf_of(model, precision="q8_0"):
    path = CACHE / f"{Path(model).name}-{precision}.gguf"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            convert(download(model), Path(folder, path.name), precision)
            Path(folder, path.name).replace(path)
    return path


def llama_server(*options, model=SMALL, threads=1, precision="q8_0"):
    require("llama-server", "llama.cpp")
    port = free_port()
    weights = gguf_of(model, precision)
    command = ["llama-server", "-m", weights, "--alias", "smollm2", "--host", "127.0.0.1", "--port", port]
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


@contextmanager
def vllm(variable, model, *options):
    """A start takes most of a minute, so the environment's `variable` may hold the URL of one that is running."""
    if url := os.environ.get(variable):
        yield Running(None, url, None)
        return
    if not (VLLM / "installed").exists():
        pytest.skip(f"vLLM is not installed. Get it with `{VLLM_SCRIPTS / 'install'} {VLLM}`.")
    port = free_port()
    command = [VLLM_SCRIPTS / "serve", VLLM, model, *options, "--port", port]
    with running(command, port, "/health", seconds=900) as server:
        yield server


def vllm_thinker(variable, *parsers):
    """A model with no weights, whose template knows tools and reasoning. Requests dictate what it says."""
    options = ["--hollow", "--served-model-name", "thinker", "--enable-auto-tool-choice", *parsers]
    return vllm(variable, VLLM / "thinker", *options)


@contextmanager
def llama_router(*options):
    """It has one model, `small`, which it has not loaded."""
    require("llama-server", "llama.cpp")
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "small.gguf").symlink_to(gguf_of(SMALL))
        command = ["llama-server", "--models-dir", folder, "--host", "127.0.0.1", "--port", port, "--offline"]
        with running([*command, "-c", 1024, "-t", 1, *options], port, "/health", {"LLAMA_CACHE": folder}) as server:
            yield server
