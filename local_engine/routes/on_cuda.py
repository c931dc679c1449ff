"""Chooses a CUDA route: kernels with graphs, else kernels alone, else plain torch. All share weights and cache."""

import logging
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from local_engine.errors import DeviceError, SetupError, brief
from local_engine.machine import MIB
from local_engine.model.transformer import Ops, Transformer, load_transformer
from local_engine.routes.check import Probe, Run, check_stages, run_stages
from local_engine.routes.cuda.graphs import DecodeGraphs, Step, cuda_capturer
from local_engine.routes.matrices import DenseMatrix
from local_engine.routes.route import Route, RouteSpec, RouteUnavailableError, require_memory
from local_engine.routes.torch_ops import MAX_SCORES, TorchOps, eagerly

STEP_TOKENS = 2048
CACHE_SHARE = 0.85  # Of the memory that the weights leave free.
MAX_MISMATCH = 0.03  # As KL. Both sides round to 16 bits, each in its own places.

log = logging.getLogger(__name__)


def cuda_route(spec: RouteSpec, dtype_name: str, probe: Probe) -> Route:
    if dtype_name == "int8":
        raise SetupError("The int8 route runs only on a CPU: leave the dtype at auto.")
    try:
        return _load(spec, dtype_name, probe)
    except (RuntimeError, RouteUnavailableError, torch.cuda.DeferredCudaCallError) as error:
        raise DeviceError(f"The GPU cannot be used ({brief(error)}): {_remedy(error)}, or use the CPU.") from error


def _remedy(error: Exception) -> str:
    """Only torch's allocator has a class of error to itself. The driver and cuBLAS are known by their words."""
    if isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error) or "ALLOC_FAILED" in str(error):
        return "free some of its memory, choose a smaller cache or model"
    if "no kernel image" in str(error):
        return "install a build of torch that supports this card"
    return "check its driver and free memory, try the float32 dtype"


def _load(spec: RouteSpec, dtype_name: str, probe: Probe) -> Route:
    if dtype_name == "auto":
        dtype_name = "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    dtype: torch.dtype = getattr(torch, dtype_name)
    config, working = spec.config, _working_memory(spec)
    torch.set_num_threads(spec.threads)
    require_memory(config.parameters * dtype.itemsize + working, torch.cuda.mem_get_info()[0], "GPU memory")
    prepare = partial(DenseMatrix, dtype=dtype, device="cuda")
    model = load_transformer(config, spec.checkpoint, prepare, dtype, "cuda")
    free = torch.cuda.mem_get_info()[0] - working
    cache = spec.new_cache(dtype, "cuda", free=free, default=int(free * CACHE_SHARE))
    name, run = fastest_correct(spec, model, cache, probe, cuda_capturer())
    return Route(f"cuda {dtype_name} {name}", run, cache, STEP_TOKENS)


def fastest_correct(
    spec: RouteSpec, model: Transformer[DenseMatrix], cache: Tensor, probe: Probe, capture: Callable[[Step], Step]
) -> tuple[str, Run]:
    config, rotation = spec.config, spec.rotation(cache.device)
    plain = eagerly(model, TorchOps(config, rotation), cache)
    stages = probe.stages(spec.max_batch)
    expected = run_stages(plain, stages)
    if cache.dtype == torch.float32:  # It is asked for to be exact, and the kernels' products would be in TF32.
        return "torch", plain

    def triton_ops() -> Ops[DenseMatrix]:
        from local_engine.routes.cuda.ops import TritonOps  # Triton may be missing.

        return TritonOps(config, rotation)

    def graphs() -> Run:
        return DecodeGraphs(
            partial(model.forward, triton_ops(), cache),
            capture,
            max_batch=spec.max_batch,
            max_context=spec.max_context,
            vocabulary=config.vocabulary,
            device=cache.device,
        )

    def kernels() -> Run:
        return eagerly(model, triton_ops(), cache)

    for name, build in (("triton graphs", graphs), ("triton", kernels)):
        try:
            run = build()
            cache.zero_()  # Or the last route's keys would hide a failure to write them.
            check_stages(run, stages, expected, MAX_MISMATCH)
        except Exception as error:  # noqa: BLE001 - Compilers and drivers fail in many ways, and torch can serve.
            log.warning("Not using the %s route: %s.", name, brief(error))
        else:
            return name, run
    check_stages(plain, stages, expected, MAX_MISMATCH)  # A kernel's fault can leave the whole context dead.
    return "torch", plain


def _working_memory(spec: RouteSpec) -> int:
    """Room for a step's activations and attention scores, for sampling, and for cuBLAS and the graphs."""
    config = spec.config
    return (
        8 * STEP_TOKENS * (config.intermediate + config.hidden)
        + 12 * MAX_SCORES
        + 48 * spec.max_batch * config.vocabulary
        + 256 * MIB
    )
