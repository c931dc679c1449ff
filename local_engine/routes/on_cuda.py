"""Chooses a native route for a GPU: kernels with graphs, else kernels alone, else torch."""

import logging
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from local_engine.errors import brief
from local_engine.machine import MIB
from local_engine.model.transformer import Ops, Transformer, load_transformer
from local_engine.routes.attention import MAX_SCORES
from local_engine.routes.check import MAX_MISMATCH, Probe, check_stages, run_stages
from local_engine.routes.cuda.device import Card, Gpu
from local_engine.routes.cuda.graphs import DecodeGraphs, Step, cuda_capturer
from local_engine.routes.matrices import DenseMatrix
from local_engine.routes.route import Route, RouteSpec, Run
from local_engine.routes.torch_ops import TorchOps, eagerly

STEP_TOKENS = 2048

log = logging.getLogger(__name__)


def cuda_route(spec: RouteSpec, gpu: Gpu, probe: Probe) -> Route:
    config = spec.config
    working = working_memory(config.intermediate + config.hidden, config.vocabulary, spec.max_batch)
    gpu.require_memory(config.parameters * gpu.dtype.itemsize + working)
    prepare = partial(DenseMatrix, dtype=gpu.dtype, device=gpu.device)
    model = load_transformer(config, spec.checkpoint, prepare, gpu.dtype, gpu.device)
    with gpu.cache_room(working) as room:
        cache = spec.new_cache(gpu.dtype, gpu.device, room)
    name, run = fastest_correct(spec, model, cache, probe, cuda_capturer(), gpu.card)
    return Route(f"cuda {gpu.dtype_name} {name}", run, cache, STEP_TOKENS)


def fastest_correct(
    spec: RouteSpec,
    model: Transformer[DenseMatrix],
    cache: Tensor,
    probe: Probe,
    capture: Callable[[Step], Step],
    card: Card,
) -> tuple[str, Run]:
    config, rotation = spec.config, spec.rotation(cache.device)
    in_torch = eagerly(model, TorchOps(config, rotation), cache)
    stages = probe.stages(spec.max_batch)
    expected = run_stages(in_torch, stages)
    if cache.dtype == torch.float32:  # It is asked for to be exact, and the kernels' products would be in TF32.
        return "torch", in_torch

    def triton_ops() -> Ops[DenseMatrix]:
        from local_engine.routes.cuda.ops import TritonOps  # Triton may be missing.

        return TritonOps(config, rotation, card)

    def graphs() -> Run:
        return DecodeGraphs(partial(model.forward, triton_ops(), cache), capture, spec, config.vocabulary, cache.device)

    def kernels() -> Run:
        return eagerly(model, triton_ops(), cache, spec.block_tables(cache.device))

    for name, build in (("triton graphs", graphs), ("triton", kernels)):
        try:
            run = build()
            cache.zero_()  # Or the last route's keys would hide a failure to write them.
            check_stages(run, stages, expected, MAX_MISMATCH)
        except Exception as error:  # noqa: BLE001 - Compilers and drivers fail in many ways, and torch can serve.
            log.warning("Not using the %s route: %s.", name, brief(error))
        else:
            return name, run
    check_stages(in_torch, stages, expected, MAX_MISMATCH)  # A kernel's fault can leave the whole context dead.
    return "torch", in_torch


def working_memory(row_width: int, vocabulary: int, max_batch: int) -> int:
    """The bytes that a step needs beside the weights and the cache."""
    activations = 8 * STEP_TOKENS * row_width
    attention_scores = 12 * MAX_SCORES
    sampling = 48 * max_batch * vocabulary
    cublas_and_graphs = 256 * MIB
    return activations + attention_scores + sampling + cublas_and_graphs
