"""Chooses a CUDA route: kernels with graphs, else kernels alone, else plain torch. All share weights and cache."""

import logging
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from local_engine.errors import SetupError, brief
from local_engine.machine import MIB
from local_engine.model.transformer import Ops, Transformer, load_transformer
from local_engine.routes.check import LENGTHS, Probe, Run
from local_engine.routes.cuda.graphs import DecodeGraphs, Step, cuda_capturer
from local_engine.routes.matrices import DenseMatrix
from local_engine.routes.plain import PlainOps, eagerly
from local_engine.routes.route import Blueprint, Route, require_memory

STEP_TOKENS = 2048
CACHE_SHARE = 0.85  # Of the memory that the weights leave free.
MAX_MISMATCH = 0.03  # As KL. Both sides round to 16 bits, each in its own places.

log = logging.getLogger(__name__)


def cuda_route(blueprint: Blueprint, dtype_name: str, probe: Probe) -> Route:
    if dtype_name == "int8":
        raise SetupError("The int8 route runs only on a CPU: leave the dtype at auto.")
    if dtype_name == "auto":
        dtype_name = "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    dtype: torch.dtype = getattr(torch, dtype_name)
    config, working = blueprint.config, _working_memory(blueprint)
    torch.set_num_threads(blueprint.threads)
    try:
        require_memory(config.parameters * dtype.itemsize + working, torch.cuda.mem_get_info()[0], "GPU memory")
        prepare = partial(DenseMatrix, dtype=dtype, device="cuda")
        model = load_transformer(config, blueprint.checkpoint, prepare, dtype, "cuda")
        free = torch.cuda.mem_get_info()[0] - working
        cache = blueprint.new_cache(dtype, "cuda", free=free, default=int(free * CACHE_SHARE))
        name, run = fastest_correct(blueprint, model, cache, probe, cuda_capturer())
    except torch.OutOfMemoryError as error:
        raise SetupError("The GPU ran out of memory: free some, or choose a smaller cache or model.") from error
    return Route(f"cuda {dtype_name} {name}", run, cache, STEP_TOKENS)


def fastest_correct(
    blueprint: Blueprint, model: Transformer[DenseMatrix], cache: Tensor, probe: Probe, capture: Callable[[Step], Step]
) -> tuple[str, Run]:
    config, rotation = blueprint.config, blueprint.rotation(cache.device)
    plain = eagerly(model, PlainOps(config, rotation), cache)
    expected = probe.in_steps(plain)
    if cache.dtype == torch.float32:  # It is asked for to be exact, and the kernels' products would be in TF32.
        return "torch", plain

    def triton_ops() -> Ops[DenseMatrix]:
        from local_engine.routes.cuda.ops import TritonOps  # Triton may be missing.

        return TritonOps(config, rotation)

    def graphs() -> Run:
        return DecodeGraphs(
            partial(model.forward, triton_ops(), cache),
            capture,
            max_batch=max(blueprint.max_batch, len(LENGTHS)),
            max_context=blueprint.max_context,
            vocabulary=config.vocabulary,
            device=cache.device,
        )

    def kernels() -> Run:
        return eagerly(model, triton_ops(), cache)

    for name, build in (("triton graphs", graphs), ("triton", kernels)):
        try:
            run = build()
            cache.zero_()  # Or the last route's keys would hide a failure to write them.
            probe.check(run, expected, MAX_MISMATCH)
        except Exception as error:  # noqa: BLE001 - Compilers and drivers fail in many ways, and torch can serve.
            log.warning("Not using the %s route: %s.", name, brief(error))
        else:
            return name, run
    return "torch", plain


def _working_memory(blueprint: Blueprint) -> int:
    """Room for a step's activations, for sampling, and for cuBLAS and the graphs."""
    config = blueprint.config
    return (
        8 * STEP_TOKENS * (config.intermediate + config.hidden)
        + 48 * blueprint.max_batch * config.vocabulary
        + 256 * MIB
    )
