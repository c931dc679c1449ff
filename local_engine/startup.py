"""From options to a model that is loaded, checked and warm."""

import contextlib
import logging
from dataclasses import dataclass
from pathlib import Path

import torch

from local_engine.errors import DeviceError, SetupError
from local_engine.machine import MIB, usable_cores
from local_engine.model.batch import BLOCK
from local_engine.model.checkpoint import Checkpoint
from local_engine.model.config import ModelConfig
from local_engine.model.files import locate, read_json
from local_engine.options import Options
from local_engine.routes.check import TEXT, Probe
from local_engine.routes.on_cpu import cpu_route
from local_engine.routes.on_cuda import cuda_route
from local_engine.routes.route import Route, RouteSpec
from local_engine.text.template import ChatTemplate, named_tokens
from local_engine.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedModel:
    name: str
    route: Route
    tokenizer: Tokenizer
    template: ChatTemplate
    max_context: int


def load(options: Options) -> LoadedModel:
    on_gpu = _use_gpu(options)
    folder = locate(options.model)
    config = ModelConfig.parse(read_json(folder / "config.json"))
    if options.max_context and options.max_context > config.max_context:
        raise SetupError(f"{options.model} has a context of {config.max_context} tokens: ask for no more than that.")
    spec = RouteSpec(
        config=config,
        checkpoint=Checkpoint(folder),
        max_context=options.max_context or config.max_context,
        max_batch=options.max_batch,
        threads=options.threads or usable_cores(),
        cache_mib=options.cache_mib,
    )
    tokenizer, template = load_text(folder, config)
    probe = Probe(tokenizer.encode(TEXT, add_start=True))
    route = _gpu_route(spec, options, probe) if on_gpu else None
    route = route or cpu_route(spec, options.dtype, probe)
    capacity = (route.cache.shape[2] - 1) * BLOCK
    if options.max_context and options.max_context > capacity:
        raise SetupError(f"The KV cache holds {capacity} tokens: make it larger, or the context no longer than that.")
    context = min(spec.max_context, capacity)
    log.info(
        "Loaded %s: %s, a context of %d tokens, %d MiB of cache.",
        *(options.model, route.name, context, route.cache.nbytes // MIB),
    )
    return LoadedModel(options.model, route, tokenizer, template, context)


def load_text(folder: Path, config: ModelConfig) -> tuple[Tokenizer, ChatTemplate]:
    settings = read_json(folder / "tokenizer_config.json", optional=True)
    end_tokens: list[int] = []
    for file in ("config.json", "generation_config.json"):
        match read_json(folder / file, optional=True).get("eos_token_id"):
            case int(token):
                end_tokens.append(token)
            case list(tokens):
                end_tokens += [token for token in tokens if isinstance(token, int)]
    end_text = named_tokens(settings).get("eos_token")
    tokenizer = Tokenizer(folder / "tokenizer.json", config.vocabulary, end_tokens, end_text)
    return tokenizer, ChatTemplate(folder, settings, tokenizer)


def _gpu_route(spec: RouteSpec, options: Options, probe: Probe) -> Route | None:
    """None if the GPU cannot serve and the user did not insist on it."""
    try:
        return cuda_route(spec, options.dtype, probe)
    except DeviceError as error:
        if options.device == "cuda":
            raise
        log.warning("Using the CPU instead of the GPU. %s", str(error))  # The error itself would keep the weights.
    with contextlib.suppress(RuntimeError):
        torch.cuda.empty_cache()
    return None


def _use_gpu(options: Options) -> bool:
    if options.device == "cuda" and not torch.cuda.is_available():
        raise SetupError("This torch sees no CUDA device: install a CUDA build and a driver, or use the CPU.")
    return options.device == "cuda" or (
        options.device == "auto" and options.dtype != "int8" and torch.cuda.is_available()
    )
