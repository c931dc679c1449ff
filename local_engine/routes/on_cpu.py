"""Chooses a native route for a CPU: the C kernel if it builds, else the torch operator that is fastest here.

Whatever is less exact than fp32 has to pass a check against it first.
"""

import ctypes
import logging
import time
from collections.abc import Callable, Iterator
from functools import cache, partial

import torch
from torch import Tensor

from local_engine.errors import SetupError, brief
from local_engine.machine import MIB, free_memory
from local_engine.model.checkpoint import Projection
from local_engine.model.transformer import cache_shape, load_transformer
from local_engine.routes.check import Probe
from local_engine.routes.cpu.library import load_library
from local_engine.routes.cpu.program import Int8Matrix, Program, WeightMemory, check_shape
from local_engine.routes.matrices import DenseMatrix, PackedHalfMatrix, StreamedMatrix, TorchMatrix
from local_engine.routes.route import FEWEST_BLOCKS, CacheRoom, Route, RouteSpec, RouteUnavailableError, require_memory
from local_engine.routes.torch_ops import TorchOps, eagerly

STEP_TOKENS = 256  # A long prompt holds up other replies for one step at a time.
DEFAULT_CACHE = 1024 * MIB
WORKING_MEMORY = 256 * MIB
BYTES_PER_WEIGHT = {"int8": 1.04, "float16": 2, "bfloat16": 2, "float32": 4}
TORCH_MATRICES: dict[str, tuple[Callable[[Projection], TorchMatrix], torch.dtype]] = {
    "float16": (PackedHalfMatrix, torch.float32),
    "bfloat16": (partial(DenseMatrix, dtype=torch.bfloat16), torch.bfloat16),
    "float32": (partial(DenseMatrix, dtype=torch.float32), torch.float32),
}

log = logging.getLogger(__name__)


def cpu_route(spec: RouteSpec, dtype: str, probe: Probe) -> Route:
    torch.set_num_threads(spec.threads)
    expected = cache(lambda: _exact_logits(spec, probe))

    def checked(dtype: str) -> Route:
        route = int8_route(spec, load_library()) if dtype == "int8" else torch_route(spec, dtype)
        if dtype != "float32":
            probe.check(route.run, expected())
        if dtype == "int8":
            torch.set_num_threads(1)  # Torch only samples now, and its threads would spin against the kernel's.
        return route

    candidates = _fastest_first(spec) if dtype == "auto" else [dtype]
    for candidate in candidates:
        try:
            return checked(candidate)
        except RouteUnavailableError as error:
            if dtype != "auto":
                raise cannot_serve(dtype, error) from error
            log.warning("Not using the %s route, because %s.", candidate, error)
    raise AssertionError("float32 is always available")


def cannot_serve(dtype: str, error: RouteUnavailableError) -> SetupError:
    return SetupError(f"The {dtype} route cannot serve ({error}): leave the dtype at auto.")


def int8_route(spec: RouteSpec, library: ctypes.CDLL) -> Route:
    check_shape(spec.config)
    kv_cache = _new_cache(spec, "int8", torch.float16)
    prepare = partial(Int8Matrix.of, library, WeightMemory())
    model = load_transformer(spec.config, spec.checkpoint, prepare, torch.float32)
    return Route("cpu int8", Program(library, spec, model, kv_cache, STEP_TOKENS), kv_cache, STEP_TOKENS)


def torch_route(spec: RouteSpec, dtype: str) -> Route:
    prepare, activations = TORCH_MATRICES[dtype]
    _sample_matrix(spec, dtype)
    kv_cache = _new_cache(spec, dtype, activations)
    model = load_transformer(spec.config, spec.checkpoint, prepare, activations)
    ops = TorchOps(spec.config, spec.rotation())
    return Route(f"cpu {dtype}", eagerly(model, ops, kv_cache), kv_cache, STEP_TOKENS)


def _needed(spec: RouteSpec, dtype: str) -> int:
    return int(spec.config.parameters * BYTES_PER_WEIGHT[dtype]) + WORKING_MEMORY


def _new_cache(spec: RouteSpec, weights: str, dtype: torch.dtype) -> Tensor:
    needed, free = _needed(spec, weights), free_memory()
    require_memory(needed, free, "memory")
    return spec.new_cache(dtype, "cpu", cache_room(free - needed))


def cache_room(free: int) -> CacheRoom:
    return CacheRoom(free, min(DEFAULT_CACHE, free // 2))


def _exact_logits(spec: RouteSpec, probe: Probe) -> Tensor:
    model = load_transformer(spec.config, spec.checkpoint, StreamedMatrix, torch.float32)
    kv_cache = torch.empty(cache_shape(spec.config, FEWEST_BLOCKS))
    return probe.at_once(eagerly(model, TorchOps(spec.config, spec.rotation()), kv_cache))


def _fastest_first(spec: RouteSpec) -> Iterator[str]:
    yield "int8"
    free = free_memory()
    yield from sorted(TORCH_MATRICES, key=lambda dtype: (_needed(spec, dtype) > free, _seconds(spec, dtype)))


def _sample_matrix(spec: RouteSpec, dtype: str) -> TorchMatrix:
    config = spec.config
    projection = Projection(spec.checkpoint, config.hidden, {"model.layers.0.mlp.up_proj": config.intermediate})
    try:
        return TORCH_MATRICES[dtype][0](projection)
    except (AttributeError, RuntimeError) as error:
        raise RouteUnavailableError(f"this torch lacks its operator: {brief(error)}") from error


def _seconds(spec: RouteSpec, dtype: str) -> float:
    """The time for a chat's mix of work, one prompt row for each decoded one, on more weights than a cache holds."""
    config = spec.config
    copies = min(config.layers, 1 + 32 * MIB // (config.hidden * config.intermediate))
    try:
        matrices = [_sample_matrix(spec, dtype) for _ in range(copies)]
    except RouteUnavailableError:
        return float("inf")

    def best(rows: int) -> float:
        x, times = torch.ones(rows, config.hidden, dtype=TORCH_MATRICES[dtype][1]), []
        for _ in range(3):
            began = time.perf_counter()
            for matrix in matrices:
                matrix.times(x)
            times.append(time.perf_counter() - began)
        return min(times)

    return best(1) + best(32) / 32
