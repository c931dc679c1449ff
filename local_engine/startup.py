"""From options to a model that is loaded, checked and warm."""

import contextlib
import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Protocol

import torch

from local_engine.encoders.encoder import Encoder
from local_engine.errors import DeviceError, SetupError
from local_engine.machine import MIB, usable_cores
from local_engine.model.batch import BLOCK
from local_engine.model.checkpoint import Checkpoint
from local_engine.model.config import ModelConfig, is_native
from local_engine.model.files import locate, read_json, task_in
from local_engine.model.generation import GenerationDefaults
from local_engine.model.task import Task
from local_engine.model.transformer import fit_to_weights
from local_engine.options import Options
from local_engine.routes.check import TEXT, Probe
from local_engine.routes.cuda.device import Gpu, opened_gpu, wants_gpu
from local_engine.routes.on_cpu import cpu_route
from local_engine.routes.on_cuda import cuda_route
from local_engine.routes.route import Limits, Route, RouteSpec
from local_engine.text.template import ChatTemplate, named_tokens
from local_engine.text.tokenizer import Tokenizer

CPU_BATCH = 32

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedModel:
    """A language model, and all that it takes to answer a request with it."""

    name: str
    route: Route
    tokenizer: Tokenizer
    template: ChatTemplate
    defaults: GenerationDefaults
    max_context: int
    max_batch: int


class LanguageModel(Protocol):
    """A language model's files, from which a route for either device can be built."""

    vocabulary: int
    max_context: int

    def cpu_route(self, limits: Limits, dtype_name: str, probe: Probe) -> Route: ...

    def cuda_route(self, limits: Limits, gpu: Gpu, probe: Probe) -> Route: ...


class NativeModel:
    """A model that the engine's own definition runs."""

    def __init__(self, folder: Path) -> None:
        config = ModelConfig.parse(read_json(folder / "config.json"))
        self._checkpoint = Checkpoint(folder)
        self._config = fit_to_weights(config, self._checkpoint)
        self.vocabulary, self.max_context = config.vocabulary, config.max_context

    def cpu_route(self, limits: Limits, dtype_name: str, probe: Probe) -> Route:
        return cpu_route(self.spec(limits), dtype_name, probe)

    def cuda_route(self, limits: Limits, gpu: Gpu, probe: Probe) -> Route:
        return cuda_route(self.spec(limits), gpu, probe)

    def spec(self, limits: Limits) -> RouteSpec:
        return RouteSpec(**asdict(limits), config=self._config, checkpoint=self._checkpoint)


def load(options: Options) -> LoadedModel | Encoder:
    """Falls back to the CPU if the GPU cannot serve and the user did not insist on it."""
    if wants_gpu(options.device, options.dtype):
        try:
            with opened_gpu(options.dtype) as gpu:  # Before any download, so that other engines leave this one room.
                return _load_on(gpu, options)
        except DeviceError as error:
            if options.device != "auto":
                raise
            log.warning("Using the CPU instead of the GPU. %s", str(error))  # The error itself would keep the weights.
        with contextlib.suppress(RuntimeError):
            torch.cuda.empty_cache()
    return _load_on(None, options)


def _load_on(gpu: Gpu | None, options: Options) -> LoadedModel | Encoder:
    threads = options.threads or usable_cores()
    torch.set_num_threads(threads)
    folder = locate(options.model)
    task = task_in(folder)
    if task == Task.GENERATE:
        return _load_generator(folder, options, threads, gpu)
    from local_engine.encoders.loading import load_encoder  # It imports transformers.

    return load_encoder(folder, task, options, gpu)


def _load_generator(folder: Path, options: Options, threads: int, gpu: Gpu | None) -> LoadedModel:
    model = _open(folder, options)
    if options.max_context and options.max_context > model.max_context:
        raise SetupError(f"{options.model} has a context of {model.max_context} tokens: ask for no more than that.")
    tokenizer, template = load_text(folder, model.vocabulary)
    defaults = GenerationDefaults.read(folder, model.vocabulary)
    probe = Probe(tokenizer.encode(TEXT, add_start=True))
    default_batch = gpu.card.default_batch if gpu else CPU_BATCH
    limits = Limits(
        options.max_context or model.max_context, options.max_batch or default_batch, threads, options.cache_mib
    )
    route = model.cuda_route(limits, gpu, probe) if gpu else model.cpu_route(limits, options.dtype, probe)
    capacity = (route.cache.shape[2] - 1) * BLOCK
    if options.max_context and options.max_context > capacity:
        raise SetupError(f"The KV cache holds {capacity} tokens: make it larger, or the context no longer than that.")
    context = min(limits.max_context, capacity)
    log.info(
        "Loaded %s: %s, a context of %d tokens, %d MiB of cache.",
        *(options.model, route.name, context, route.cache.nbytes // MIB),
    )
    return LoadedModel(options.model, route, tokenizer, template, defaults, context, limits.max_batch)


def _open(folder: Path, options: Options) -> LanguageModel:
    if options.model_impl == "auto" and is_native(read_json(folder / "config.json")):
        return NativeModel(folder)
    from local_engine.routes.general.choose import GeneralModel  # It imports transformers.

    return GeneralModel(folder)


def load_text(folder: Path, vocabulary: int) -> tuple[Tokenizer, ChatTemplate]:
    settings = read_json(folder / "tokenizer_config.json", optional=True)
    end_text = named_tokens(settings).get("eos_token")
    tokenizer = Tokenizer(folder / "tokenizer.json", vocabulary, _end_tokens(folder), end_text)
    return tokenizer, ChatTemplate(folder, settings, tokenizer)


def _end_tokens(folder: Path) -> list[int]:
    config = read_json(folder / "config.json")
    generation_config = read_json(folder / "generation_config.json", optional=True)
    end_tokens: list[int] = []
    for source in (config, config.get("text_config") or {}, generation_config):
        match source.get("eos_token_id"):
            case int(token):
                end_tokens.append(token)
            case list(tokens):
                end_tokens += [token for token in tokens if isinstance(token, int)]
    return end_tokens
