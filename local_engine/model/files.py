"""Finds a model's folder, downloading it if need be. A model that is already whole needs no network."""

import json
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub
from huggingface_hub import errors as hub_errors
from huggingface_hub.utils.tqdm import tqdm

from local_engine.errors import SetupError, brief
from local_engine.model.task import Task, task_of

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
MODULES = "modules.json"
FOR_GENERATING = ("generation_config.json", "chat_template.jinja", "chat_template.json")
FOR_ENCODING = ("sentence_bert_config.json", "config_sentence_transformers.json", "special_tokens_map.json")
USE_GGUF = "serve it with llama.cpp or Ollama and give weir that server as its backend, or choose the safetensors model"

T = TypeVar("T")

log = logging.getLogger(__name__)


class _Progress(tqdm):
    """Shown even though standard error is a pipe, which the gateway passes on to its own."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": False, "mininterval": 1})  # type: ignore[no-untyped-call]


def locate(model: str) -> Path:
    folder = Path(model).expanduser()
    if folder.is_dir():
        _refuse_other_formats(folder)
        return folder
    # A name such as `bartowski/Llama-3.2-1B-GGUF:Q4_K_M` is how llama.cpp and Ollama ask for one.
    if folder.suffix.lower() == ".gguf" or "-gguf:" in model.lower() or _is_gguf(folder):
        raise _gguf(model)
    if folder.exists() or model.startswith(("/", ".", "~")):
        raise SetupError(f"{model} is not a folder: give the folder that holds config.json, or a Hugging Face name.")
    return _downloaded(model) or _download(model)


def task_in(folder: Path) -> Task:
    return task_of(read_json(folder / "config.json"), has_modules=(folder / MODULES).exists())


def _refuse_other_formats(folder: Path) -> None:
    if not any(folder.glob("*.safetensors")) and any(folder.glob("*.[gG][gG][uU][fF]")):
        raise _gguf(str(folder))
    if (folder / "adapter_config.json").exists():
        raise SetupError(
            f"{folder} holds an adapter, which the bundled engine does not apply: merge it into its model."
        )


def _is_gguf(path: Path) -> bool:
    """Ollama's files have no suffix."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"GGUF"


def _gguf(model: str) -> SetupError:
    return SetupError(f"{model} is in GGUF format, which the bundled engine does not read: {USE_GGUF}.")


def read_json(path: Path, *, optional: bool = False) -> dict[str, Any]:
    if optional and not path.exists():
        return {}
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from error
    if not isinstance(content, dict):
        raise unreadable(path, ValueError("not a JSON object"))
    return content


def unreadable(path: Path, error: Exception) -> SetupError:
    if not path.exists():
        return SetupError(f"{path} is missing: download the model again, in Hugging Face's safetensors format.")
    return SetupError(f"{path.resolve()} is cut off or damaged ({brief(error)}): delete it and download it again.")


def weight_files(folder: Path) -> list[str]:
    if (folder / WEIGHTS).exists() or not (folder / INDEX).exists():
        return [WEIGHTS]
    shards = read_json(folder / INDEX).get("weight_map")
    if not isinstance(shards, dict) or not all(isinstance(name, str) for name in shards.values()):
        raise unreadable(folder / INDEX, ValueError("it has no weight_map"))
    return sorted(set(shards.values()))


def read_modules(folder: Path) -> list[tuple[str, str]]:
    """The class and the subfolder of each step of a sentence-transformers model."""
    path = folder / MODULES
    if not path.exists():
        return []
    try:
        modules = [(entry["type"], entry["path"]) for entry in json.loads(path.read_bytes())]
        if not all(isinstance(kind, str) and re.fullmatch(r"[\w-]*", name) for kind, name in modules):
            raise ValueError("a module is not in a subfolder")
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise unreadable(path, error) from error
    return modules


def _module_files(folder: Path) -> list[str]:
    files = []
    for kind, name in read_modules(folder):
        if kind.endswith((".Pooling", ".Dense")):
            files.append(f"{name}/config.json")
        if kind.endswith(".Dense"):
            files.append(f"{name}/{WEIGHTS}")
    return files


def _downloaded(name: str) -> Path | None:
    try:
        config = huggingface_hub.try_to_load_from_cache(name, "config.json")
    except hub_errors.HFValidationError as error:
        raise SetupError(f"{name!r} is neither a folder nor a Hugging Face name: check its spelling.") from error
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    needed = ("tokenizer.json", "tokenizer_config.json", *weight_files(folder), *_module_files(folder))
    if not all((folder / file).exists() for file in needed):
        return None
    try:
        task_in(folder)
    except SetupError:  # Another program may have fetched an embedding model without its modules.
        return None
    return folder


def _download(name: str) -> Path:
    # A download retries for a long time, so one plain request first finds out whether there is a network.
    _ask_hub(
        name, lambda: huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, "config.json"), timeout=20)
    )
    config = _fetch(name, "config.json", None)
    if config is None:
        raise _lacking(name, f"Hugging Face has no model {name} that you may read: check the name, or set HF_TOKEN.")
    folder, commit = config.parent, config.parent.name
    _fetch(name, MODULES, commit)
    task = task_in(folder)  # Refuse a model before fetching gigabytes of it.
    log.info("Downloading %s.", name)
    extras = FOR_GENERATING if task == Task.GENERATE else (*FOR_ENCODING, *_module_files(folder))
    # The weights come last, so that having them means having everything.
    for file in ("tokenizer.json", "tokenizer_config.json", *extras):
        _fetch(name, file, commit)
    if _fetch(name, WEIGHTS, commit) is None:
        if _fetch(name, INDEX, commit) is None:
            raise _lacking(name, f"{name} has no safetensors weights: choose a model that does.")
        for file in weight_files(folder):
            _fetch(name, file, commit)
    return folder


def _lacking(name: str, message: str) -> SetupError:
    return _gguf(name) if "gguf" in name.lower() else SetupError(message)


def _fetch(name: str, file: str, commit: str | None) -> Path | None:
    path = _ask_hub(name, lambda: huggingface_hub.hf_hub_download(name, file, revision=commit, tqdm_class=_Progress))
    return Path(path) if path else None


def _ask_hub(name: str, request: Callable[[], T]) -> T | None:
    """`None` if the hub says that there is no such file."""
    try:
        return request()
    except hub_errors.GatedRepoError as error:
        raise SetupError(f"{name} is gated: accept its terms on Hugging Face and set HF_TOKEN.") from error
    except Exception as error:  # The hub passes on the errors of whichever transport it uses.
        # Behind a mirror, a missing file looks like being offline, with the 404 as its cause.
        responses = (getattr(cause, "response", None) for cause in (error, error.__cause__))
        if any(getattr(response, "status_code", None) in (401, 403, 404) for response in responses):
            return None
        raise SetupError(
            f"Cannot download {name} ({brief(error.__cause__ or error)}): "
            "check the network and the free disk space, or give a folder that holds the model."
        ) from error
