"""Chooses a general route. Each candidate must match the model's own forward pass before it serves."""

import gc
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from local_engine.errors import SetupError, brief
from local_engine.machine import free_memory
from local_engine.model.batch import BLOCK
from local_engine.model.checkpoint import Checkpoint
from local_engine.model.pretrained import load_causal_model, load_config
from local_engine.routes import on_cpu, on_cuda
from local_engine.routes.attention import torch_attention
from local_engine.routes.check import MAX_DIVERGENCE, MAX_MISMATCH, Probe
from local_engine.routes.cpu.layers import KernelAttention
from local_engine.routes.cpu.library import load_library
from local_engine.routes.cpu.program import PANEL
from local_engine.routes.cuda.device import Gpu
from local_engine.routes.general.int8 import modules_called, quantize
from local_engine.routes.general.paged import LayerAttention, PagedModel, stored_in_torch
from local_engine.routes.general.plain import Feeding, PlainModel
from local_engine.routes.route import CacheRoom, Limits, Route, RouteUnavailableError, require_memory

UNSTATED_CONTEXT = 8192  # For a model with no position embedding, such as Mamba.

log = logging.getLogger(__name__)


class GeneralModel:
    """A model that transformers will run, before its weights are loaded."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._parameters = Checkpoint(folder).parameters
        self._text = load_config(folder).get_text_config()
        self.vocabulary: int = self._text.vocab_size
        self.max_context = _context_of(self._text)

    def cpu_route(self, limits: Limits, dtype_name: str, probe: Probe) -> Route:
        if dtype_name in ("auto", "int8"):
            try:
                return self._int8_route(limits, probe)
            except RouteUnavailableError as error:
                if dtype_name == "int8":
                    raise on_cpu.cannot_serve(dtype_name, error) from error
                log.warning("Not using int8, because %s.", str(error))
            gc.collect()
            dtype_name = self._widest_that_fits()
        return self._on_cpu(limits, dtype_name, probe).first_correct()

    def cuda_route(self, limits: Limits, gpu: Gpu, probe: Probe) -> Route:
        # Feed-forward layers have no common name for their width, and are seldom more than 8 times the model's.
        working = on_cuda.working_memory(9 * self._text.hidden_size, self.vocabulary, limits.max_batch)
        gpu.require_memory(self._parameters * gpu.dtype.itemsize + working)
        model = self._load(gpu.dtype, gpu.device)
        expected = _own_logits(model, probe)
        with gpu.cache_room(working) as room:
            trial = _Trial(model, limits, probe, expected, room, f"cuda {gpu.dtype_name}", on_cuda.STEP_TOKENS)
            route = trial.first_correct()
        if route.release or gpu.dtype == torch.float32:
            return route
        try:
            from local_engine.routes.cuda.ops import TritonAttention  # Triton may be missing.

            attend = stored_in_torch(TritonAttention(gpu.card))
            run = PagedModel(model, limits.max_context).runner(route.cache, attend, limits.block_tables(gpu.device))
            route.cache.zero_()
            return trial.checked(replace(route, name=f"{route.name} triton", run=run))
        except Exception as error:  # noqa: BLE001 - Compilers and drivers fail in many ways, and torch can serve.
            log.warning("Not using Triton for attention: %s.", brief(error))
        return trial.checked(route)  # A kernel's fault can leave the whole context dead.

    def _int8_route(self, limits: Limits, probe: Probe) -> Route:
        """The route is chosen in floats, where a match can be told from a near miss, and quantized afterwards."""
        library = load_library()
        trial = self._on_cpu(limits, self._widest_that_fits(), probe)
        with modules_called(trial.model) as called:
            route = trial.first_correct()
        limit = MAX_DIVERGENCE if trial.model.dtype == torch.float32 else MAX_MISMATCH
        try:
            quantize(trial.model, called, library, limits.threads)
            trial.room = on_cpu.cache_room(free_memory() - on_cpu.WORKING_MEMORY)
            route = replace(route, name=route.name.replace(trial.prefix, "cpu int8"))
            trial.prefix = "cpu int8"
            if not route.release:
                paged = PagedModel(trial.model, limits.max_context)
                if all(layer.key_dim == layer.value_dim and not layer.key_dim % PANEL for layer in paged.layers):
                    route = trial.paged_route(paged, KernelAttention(library, limits.threads), torch.float16)
                    torch.set_num_threads(1)  # What is left to torch is small, and its threads would spin.
            probe.check(route.run, trial.expected, limit)
        except (IndexError, RuntimeError, TypeError, ValueError, RouteUnavailableError) as error:
            torch.set_num_threads(limits.threads)
            raise RouteUnavailableError(brief(error)) from error
        return route

    def _on_cpu(self, limits: Limits, dtype_name: str, probe: Probe) -> "_Trial":
        dtype: torch.dtype = getattr(torch, dtype_name)
        needed, free = self._parameters * dtype.itemsize + on_cpu.WORKING_MEMORY, free_memory()
        require_memory(needed, free, "memory")
        model = self._load(dtype, "cpu")
        room = on_cpu.cache_room(free - needed)
        return _Trial(model, limits, probe, _own_logits(model, probe), room, f"cpu {dtype_name}", on_cpu.STEP_TOKENS)

    def _widest_that_fits(self) -> str:
        """With a byte to spare for each weight, for the cache or for the weight's int8 copy."""
        return "float32" if 5 * self._parameters + on_cpu.WORKING_MEMORY < free_memory() else "bfloat16"

    def _load(self, dtype: torch.dtype, device: str) -> Any:
        return load_causal_model(self._folder, load_config(self._folder), dtype, device)


@dataclass
class _Trial:
    """A loaded model, the logits that it gives by itself, and what it takes to build a route on it."""

    model: Any
    limits: Limits
    probe: Probe
    expected: Tensor
    room: CacheRoom
    prefix: str
    step_tokens: int

    def first_correct(self) -> Route:
        for name, build in self._candidates():
            try:
                route = self.checked(build())
            except (SetupError, torch.OutOfMemoryError):
                raise
            except Exception as error:  # noqa: BLE001 - An architecture can fail in any way on what it does not expect.
                reason = brief(error)
                log.info("Not using the route '%s', because %s.", name, reason)
            else:
                if route.release:
                    log.warning("This model runs one sequence at a time, so requests gain nothing from batching.")
                return route
        raise SetupError(f"No route matches this model's own forward pass ({reason}): serve it from another backend.")

    def checked(self, route: Route) -> Route:
        if self.model.dtype == torch.float32:
            self.probe.check_exact(route.run, self.expected)
        else:
            self.probe.check(route.run, self.expected, MAX_MISMATCH)
        return route

    def paged_route(self, paged: PagedModel, attend: LayerAttention, dtype: torch.dtype) -> Route:
        blocks = self.limits.cache_blocks(paged.block_width * dtype.itemsize, self.room)
        cache = torch.empty(1, 1, blocks, paged.block_width, dtype=dtype, device=self.model.device)
        return Route(f"{self.prefix} paged", paged.runner(cache, attend), cache, self.step_tokens)

    def _candidates(self) -> Iterator[tuple[str, Callable[[], Route]]]:
        yield "paged", self._paged_in_torch
        for feeding in Feeding:
            yield feeding.value, partial(self._plain, feeding)

    def _paged_in_torch(self) -> Route:
        paged = PagedModel(self.model, self.limits.max_context)
        return self.paged_route(paged, stored_in_torch(torch_attention), self.model.dtype)

    def _plain(self, feeding: Feeding) -> Route:
        self.model.set_attn_implementation("eager")
        plain = PlainModel(self.model, feeding)
        block_bytes = max(plain.cache_bytes(2 * BLOCK) - plain.cache_bytes(BLOCK), 1)
        # The blocks only count what transformers' caches take, so they need no memory of their own.
        blocks = min(self.limits.cache_blocks(block_bytes, self.room), self.limits.useful_blocks)
        cache = torch.empty(1, 1, blocks, block_bytes, dtype=torch.uint8, device="meta")
        return Route(f"{self.prefix} {feeding.value}", plain, cache, self.step_tokens, plain.release)


@torch.no_grad()
def _own_logits(model: Any, probe: Probe) -> Tensor:
    def forward(tokens: list[int]) -> Tensor:
        logits: Tensor = model(input_ids=torch.tensor([tokens], device=model.device), use_cache=False).logits[0]
        return logits

    try:
        return probe.each_alone(forward)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # As above.
        raise SetupError(
            f"transformers cannot run this model on text alone ({brief(error)}): serve it from another backend."
        ) from error


def _context_of(config: Any) -> int:
    for name in ("max_position_embeddings", "max_seq_len", "seq_length"):
        length = getattr(config, name, None)
        if isinstance(length, int) and length > 0:
            return length
    return UNSTATED_CONTEXT
