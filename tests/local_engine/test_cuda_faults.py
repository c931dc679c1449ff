"""Faults of a GPU, staged on the CPU."""

import fcntl
import os
import sys
import tempfile
import threading
import warnings
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from local_engine import startup
from local_engine.errors import SetupError
from local_engine.machine import MIB, select_gpu
from local_engine.model.batch import BlockTables, Chunk
from local_engine.options import Options
from local_engine.routes import attention, on_cuda, torch_ops
from local_engine.routes.check import Probe, check_stages, run_stages
from local_engine.routes.cuda import device
from local_engine.routes.cuda.sharing import MemoryClaim
from local_engine.routes.on_cpu import torch_route
from local_engine.routes.route import FEWEST_BLOCKS, SPARE_BLOCK, RouteUnavailableError
from local_engine.startup import load
from tests.local_engine.driving import ask, complete, engine_of
from tests.local_engine.models import random_tokens, spec_of, write_model


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """A GPU whose tensors are on the CPU, and on which Triton fails."""
    card = SimpleNamespace(major=8, minor=6, multi_processor_count=72, total_memory=4096 * MIB)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (4096 * MIB, 4096 * MIB))
    monkeypatch.setattr(device, "Gpu", partial(device.Gpu, device="cpu"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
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
    model = load(Options(str(variant("llama")), threads=1))
    assert (model.route.name, model.max_batch) == ("cuda float16 torch", 64)
    assert not torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.slow
def test_a_general_route_serves_on_a_working_gpu_without_triton(gpu, variant):
    model = load(Options(str(variant("mistral")), model_impl="transformers", threads=1))
    assert model.route.name == "cuda float16 paged"


@pytest.mark.parametrize(
    ("cuda", "words"), [("13.0", "too old.*CUDA 13.0, which needs driver 580"), (None, "CPU build")]
)
def test_a_card_that_torch_cannot_use_is_not_passed_over_in_silence(monkeypatch, tmp_path, caplog, cuda, words):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: warnings.warn("The driver is too old", stacklevel=1))
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(device, "DRIVER_FILES", [tmp_path / "absent"])
    assert (device.wants_gpu("auto", "auto"), caplog.text) == (False, "")
    monkeypatch.setattr(device, "DRIVER_FILES", [tmp_path])
    with pytest.raises(SetupError, match=words) as caught:
        device.wants_gpu("cuda:1", "auto")
    assert not device.wants_gpu("auto", "auto")
    assert str(caught.value) in caplog.text


@pytest.mark.parametrize(
    ("before", "asked", "after"), [("4,6", "cuda:1", "6"), ("4,6", "cuda", "4,6"), (None, "cuda:2", "2")]
)
def test_a_gpu_is_chosen_by_its_number(monkeypatch, before, asked, after):
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": before} if before else {})
    select_gpu(asked)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == after
    with pytest.raises(SetupError, match="no cuda:7"):
        select_gpu("cuda:7")


def test_engines_that_start_together_size_their_caches_after_all_the_weights(gpu):
    events, joined = [], threading.Barrier(3)

    def engine():
        with MemoryClaim() as claim:
            joined.wait()
            events.append("weights")
            with claim.turn() as engines:
                events.append(engines)

    threads = [threading.Thread(target=engine) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert events == ["weights"] * 3 + [3, 2, 1]


def test_an_engine_that_is_still_downloading_is_waited_for(gpu, variant, tmp_path):
    def download(_):
        (loading,) = tmp_path.glob("weir-gpu-*/loading")
        with loading.open() as file, pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # What another engine's turn waits for.
        return variant("llama")

    gpu.setattr(startup, "locate", download)
    assert load(Options("test/model", threads=1)).route.name.startswith("cuda")


def test_a_step_uploads_only_the_blocks_that_are_new():
    tables, first, second = BlockTables(2, 4, "cpu"), [7, 8], [3]
    offsets = tables.place([Chunk([0], 0, first), Chunk([0], 0, second)])
    assert [tables.tensor[at : at + 2].tolist() for at in offsets] == [[7, 8], [3, 0]]
    tables.tensor.fill_(-1)
    first.append(9)
    offsets = tables.place([Chunk([0], 0, [5]), Chunk([0], 0, first)])
    assert [tables.tensor[at : at + 3].tolist() for at in offsets] == [[5, -1, -1], [-1, -1, 9]]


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
        (lambda chunks: [len(chunk.tokens) for chunk in chunks] == [1, 2], "short prompt"),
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
    monkeypatch.setattr(attention, "MAX_SCORES", 400_000)
    with sdpa_kernel(SDPBackend.MATH), LargestTensor() as largest:
        sliced = route.run(step)
    assert 300_000 < largest.size <= 400_000
    torch.testing.assert_close(sliced, whole, atol=1e-4, rtol=0)
