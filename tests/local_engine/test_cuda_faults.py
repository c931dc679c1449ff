"""Faults of a GPU, staged on the CPU."""

import sys
from types import SimpleNamespace

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from local_engine.errors import SetupError
from local_engine.machine import MIB
from local_engine.model.batch import Chunk
from local_engine.options import Options
from local_engine.routes import on_cuda, torch_ops
from local_engine.routes.check import Probe, check_stages, run_stages
from local_engine.routes.on_cpu import torch_route
from local_engine.routes.route import FEWEST_BLOCKS, SPARE_BLOCK, RouteSpec, RouteUnavailableError
from local_engine.startup import load
from tests.local_engine.driving import ask, complete, engine_of
from tests.local_engine.models import random_tokens, spec_of, write_model


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.fixture
def gpu(monkeypatch):
    """A GPU whose tensors are on the CPU, and on which Triton fails."""
    matrix, transformer, new_cache = on_cuda.DenseMatrix, on_cuda.load_transformer, RouteSpec.new_cache
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (4096 * MIB, 4096 * MIB))
    monkeypatch.setattr(on_cuda, "DenseMatrix", lambda projection, dtype, device: matrix(projection, dtype=dtype))
    monkeypatch.setattr(on_cuda, "load_transformer", lambda *arguments: transformer(*arguments[:-1]))
    monkeypatch.setattr(RouteSpec, "new_cache", lambda self, dtype, _, **sizes: new_cache(self, dtype, "cpu", **sizes))
    monkeypatch.setattr(on_cuda, "cuda_capturer", lambda: raising(RuntimeError("cannot capture")))
    monkeypatch.setitem(sys.modules, "local_engine.routes.cuda.ops", None)
    return monkeypatch


def assert_unusable(folder, caplog, words):
    with pytest.raises(SetupError, match=words) as caught:
        load(Options(str(folder), device="cuda", threads=1))
    assert "\n" not in str(caught.value)
    model = load(Options(str(folder), threads=1))
    assert model.route.name.startswith("cpu")
    assert f"Using the CPU instead of the GPU. {caught.value}" in caplog.text
    assert len(complete(engine_of(model), ask(model, [5, 6]))[0][0]) == 24


@pytest.mark.parametrize(
    ("owner", "name", "stand_in", "words"),
    [
        (torch.cuda, "is_bf16_supported", raising(torch.cuda.DeferredCudaCallError("failed lazily")), "driver"),
        (torch.cuda, "mem_get_info", raising(RuntimeError("CUDA error: out of memory\nFor debugging")), "free some"),
        (torch.cuda, "mem_get_info", lambda: (9 * MIB, 4096 * MIB), "9 MiB is free"),
        (on_cuda, "load_transformer", raising(torch.OutOfMemoryError("Tried to allocate")), "free some"),
        (on_cuda, "run_stages", raising(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")), "free some"),
        (on_cuda, "run_stages", raising(RuntimeError("CUDA error: no kernel image is available")), "build of torch"),
    ],
)
def test_a_gpu_that_cannot_be_used(gpu, variant, caplog, owner, name, stand_in, words):
    gpu.setattr(owner, name, stand_in)
    assert_unusable(variant("llama"), caplog, words)


def test_torch_serves_on_a_working_gpu_without_triton(gpu, variant):
    assert load(Options(str(variant("llama")), threads=1)).route.name == "cuda float16 torch"


def test_a_context_that_a_kernel_killed_is_not_reported_ready(gpu, variant, caplog):
    fault = raising(RuntimeError("CUDA error: an illegal memory access was encountered"))

    class DyingOps(torch_ops.TorchOps):
        def embed(self, table, batch):
            return fault() if self in dead else super().embed(table, batch)

    def plain_ops(*arguments):
        made.append(DyingOps(*arguments))
        return made[-1]

    def triton_ops(*_):
        dead.extend(made)
        fault()

    made, dead = [], []
    gpu.setattr(on_cuda, "TorchOps", plain_ops)
    gpu.setitem(sys.modules, "local_engine.routes.cuda.ops", SimpleNamespace(TritonOps=triton_ops))
    assert_unusable(variant("llama"), caplog, "illegal memory access")


@pytest.mark.parametrize(
    ("faulty", "stage"),
    [
        (lambda chunks: any(chunk.end > 128 for chunk in chunks), "continued prefill"),
        (lambda chunks: any(chunk.start and len(chunk.tokens) > 1 for chunk in chunks), "continued prefill"),
        (lambda chunks: [len(chunk.tokens) for chunk in chunks] == [1] * 3, "padded decoding"),
        (lambda chunks: len(chunks) == 1, "one sequence"),
        (lambda chunks: len(chunks) == 200, "full batch"),
    ],
)
def test_the_check_at_load_finds_a_fault_in_one_kind_of_step(tiny, faulty, stage):
    stages = Probe(random_tokens(80)).stages(max_batch=200)
    blocks = {block for steps in stages.values() for step in steps for chunk in step for block in chunk.blocks}
    assert blocks <= set(range(FEWEST_BLOCKS)) - {SPARE_BLOCK}
    expected = run_stages(tiny.route.run, stages)
    tiny.route.cache.fill_(torch.nan)  # The check must read no slot that it has not written.
    with pytest.raises(RouteUnavailableError, match=stage):
        check_stages(lambda chunks: tiny.route.run(chunks) * (0.8 if faulty(chunks) else 1), stages, expected, 0.03)


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, op, types, arguments=(), options=None):
        result = op(*arguments, **(options or {}))
        if torch.is_tensor(result) and not op.is_view:
            self.size = max(self.size, result.numel())
        return result


def test_plain_attention_holds_only_a_slice_of_its_scores(tmp_path, monkeypatch):
    folder = write_model(tmp_path, num_attention_heads=16, head_dim=32, max_position_embeddings=1024)
    route, tokens = torch_route(spec_of(folder, max_batch=1), "float32"), random_tokens(1000)
    route.run([Chunk(tokens[:800], 0, range(1, 64))])
    step = [Chunk(tokens[800:], 800, range(1, 64), 200)]
    whole = route.run(step)
    monkeypatch.setattr(torch_ops, "MAX_SCORES", 400_000)
    with sdpa_kernel(SDPBackend.MATH), LargestTensor() as largest:
        sliced = route.run(step)
    assert 300_000 < largest.size <= 400_000
    torch.testing.assert_close(sliced, whole, atol=1e-4, rtol=0)
