"""What can be known about the CUDA route with no GPU: not races, not real capture, and not speed."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

triton = pytest.importorskip("triton", reason="needs Triton: pip install triton")

from local_engine.core.choice import Choice, SampledToken, SamplingParams  # noqa: E402
from local_engine.core.sampler import adjust, draw_on_device  # noqa: E402
from local_engine.model.batch import Batch, Chunk  # noqa: E402
from local_engine.routes.cuda import kernels  # noqa: E402
from local_engine.routes.cuda.device import Card  # noqa: E402
from local_engine.routes.cuda.ops import TritonAttention, TritonOps  # noqa: E402
from local_engine.text.grammar import Grammar  # noqa: E402
from tests.local_engine import kernel_checks  # noqa: E402
from tests.local_engine.models import spec_of  # noqa: E402

KERNELS = [name for name, value in vars(kernels).items() if isinstance(value, triton.JITFunction) and name[0] != "_"]
POINTERS = {torch.bfloat16: "*bf16", torch.float16: "*fp16", torch.float32: "*fp32", torch.int32: "*i32"}
SHARED_MEMORY = 99 * 1024  # The least that a block may have on sm_80 and later.
T4, A10, H100 = Card(75, 40, 15 << 30), Card(86, 72, 22 << 30), Card(90, 132, 79 << 30)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def interpreted():
    """Calls a function in a process where Triton interprets, which it decides when it is imported."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TRITON_INTERPRET", "1")
            process.submit(os.getpid).result()
        yield lambda *call: process.submit(*call).result()


# The interpreter's bf16 arithmetic is wrong, so bf16 is only compiled.
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("shape", kernel_checks.SHAPES, ids=str)
@pytest.mark.parametrize("batch", kernel_checks.BATCHES)
def test_kernels_match_torch_in_the_interpreter(interpreted, variant, dtype, shape, batch):
    interpreted(kernel_checks.kernels_match_torch, variant("llama"), "cpu", dtype, shape, batch)


@pytest.mark.parametrize("name", kernel_checks.ATTENTIONS)
@pytest.mark.parametrize(("batch", "processors"), [("decode", 1), ("decode", 12), ("mixed", 12)])
def test_each_kind_of_attention_matches_torch_whole_and_split(interpreted, name, batch, processors):
    interpreted(kernel_checks.attention_matches_torch, "cpu", torch.float32, name, batch, processors)


@pytest.mark.parametrize(
    ("name", "capture", "broken_op", "route"),
    [
        ("qwen3", kernel_checks.run_again, None, "triton graphs"),
        ("llama biases", kernel_checks.never_run_largest, None, "triton"),
        ("mistral", kernel_checks.run_again, "attend", "torch"),
    ],
)
def test_the_check_at_load_falls_back_only_on_a_mismatch(interpreted, variant, name, capture, broken_op, route):
    assert interpreted(kernel_checks.route_chosen, variant(name), capture, broken_op) == route


class Trace(TorchDispatchMode):
    """Records a step as a graph would, and refuses what cannot be captured. Meta tensors refuse reads by the host."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.calls, self.launches, self.grids = [], [], []
        for name in KERNELS:
            monkeypatch.setattr(getattr(kernels, name), "run", partial(self._launch, name))

    def _launch(self, name, *arguments, grid, warmup, **options):
        self.launches.append((name, arguments, options))
        self.grids.append(grid)
        self._record(name, grid, arguments, options)

    def __torch_dispatch__(self, op, types, arguments=(), options=None):
        assert op is not torch.ops.aten.lift_fresh.default, "a tensor is made from host data"
        assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags), op
        self._record(op, arguments, options)
        return op(*arguments, **(options or {}))

    def _record(self, *call):
        def layout(tensor):
            assert tensor.is_meta, "a host tensor is mixed in"
            return tensor.shape, tensor.stride(), tensor.storage_offset()

        self.calls.append(tree_map_only(torch.Tensor, layout, call))


def traced(monkeypatch, spec, chunks, dtype=torch.bfloat16, ops=TritonOps, card=H100):
    model, cache = kernel_checks.dense_model(spec, "meta", dtype)
    # How long the block tables are is not a part of a launch, which passes only their address.
    batch = Batch.of(chunks, "meta")
    batch = replace(batch, tables=batch.tables[:1])
    ops = ops(spec.config, spec.rotation("meta"), card)
    with Trace(monkeypatch) as trace:
        model.forward(ops, cache, batch)
    return trace


def capturable(monkeypatch, spec, ops=TritonOps):
    early = traced(monkeypatch, spec, [Chunk([1], 0, [0])] * 2, ops=ops)
    late = traced(monkeypatch, spec, [Chunk([7], 40, [3, 4, 5]), Chunk([9], 17, [1, 2])], ops=ops)
    assert early.calls == late.calls


@pytest.mark.parametrize("name", ["llama biases", "qwen3"])
def test_the_decode_step_is_safe_to_capture(monkeypatch, variant, name):
    capturable(monkeypatch, spec_of(variant(name)))


@pytest.mark.parametrize(
    "fault",
    [
        lambda cache, batch: batch.positions.max().item(),
        lambda cache, batch: batch.positions.tolist(),
        lambda cache, batch: batch.positions.nonzero(),
        lambda cache, batch: cache * torch.ones(()),
        lambda cache, batch: torch.tensor([1]).to(cache.device),
        lambda cache, batch: cache[:, : batch.chunks[0].end],
    ],
    ids=["item", "tolist", "nonzero", "host tensor", "upload", "baked-in length"],
)
def test_the_capture_check_catches_faults(monkeypatch, variant, fault):
    class Faulty(TritonOps):
        def attend(self, queries, cache, batch, window):
            fault(cache, batch)
            return super().attend(queries, cache, batch, window)

    with pytest.raises((AssertionError, NotImplementedError, RuntimeError)):
        capturable(monkeypatch, spec_of(variant("llama")), Faulty)


def test_sampling_reads_nothing_back_before_its_one_copy(tiny):
    penalties = {"repetition_penalty": 1.2, "presence_penalty": 1, "logit_bias": {4: 1}}
    settings = [penalties, {"temperature": 0}, {"top_p": 0.5, "top_k": 5, "min_p": 0.1, "logprobs": 3}]
    choices = [Choice([5], SamplingParams(9, **each), tiny.tokenizer) for each in settings]
    choices[0].append(SampledToken(6))
    choices[1].grammar = Grammar.for_schema({}, tiny.tokenizer)
    logits = torch.empty(3, 288, device="meta")
    adjust(logits, choices)
    assert draw_on_device(logits, [choice.sampling for choice in choices], [0.5] * 3, 64).shape == (3, 2 + 2 * 3)


@pytest.mark.parametrize(
    ("card", "name", "dtype"), [(H100, "qwen3", torch.bfloat16), (A10, "mistral", torch.float16)], ids=str
)
def test_every_launch_compiles(monkeypatch, variant, card, name, dtype):
    spec = spec_of(variant(name))
    steps = [traced(monkeypatch, spec, chunks, dtype, card=card) for chunks in kernel_checks.BATCHES.values()]
    launches = [launch for step in steps for launch in step.launches]
    assert {kernel for kernel, _, _ in launches} == set(KERNELS)
    for kernel, arguments, options in launches:
        compiled = compile_launch(getattr(kernels, kernel), arguments, options, card.capability)
        assert compiled.asm["cubin"]
        assert compiled.metadata.shared <= SHARED_MEMORY
        assert ("mma" in compiled.asm["ptx"]) == (kernel == "attend")


def launches_of_attention(monkeypatch, card, name, chunks):
    inputs = kernel_checks.attention_inputs(name, chunks, "meta", torch.float16)
    trace = Trace(monkeypatch)
    TritonAttention(card)(*inputs)
    return trace


@pytest.mark.parametrize(
    ("name", "card", "batch"),
    [
        ("soft cap", A10, "mixed"),
        ("sinks and a window", A10, "decode"),
        ("wider keys", A10, "decode"),
        ("size 256", A10, "mixed"),
        ("size 512", A10, "mixed"),
        ("size 256", T4, "decode"),
    ],
    ids=str,
)
def test_each_kind_of_attention_fits_in_shared_memory(monkeypatch, name, card, batch):
    _, arguments, options = launches_of_attention(monkeypatch, card, name, kernel_checks.BATCHES[batch]).launches[0]
    compiled = compile_launch(kernels.attend, arguments, options, card.capability)
    assert compiled.metadata.shared <= (64 * 1024 if card is T4 else SHARED_MEMORY)


def test_a_card_without_tensor_cores_in_triton_prefills_in_torch(monkeypatch):
    assert not launches_of_attention(monkeypatch, T4, "window", kernel_checks.BATCHES["mixed"]).launches


@pytest.mark.parametrize(("sequences", "splits"), [(1, 32), (16, 8), (256, 1)])
def test_a_small_batch_splits_its_contexts_to_fill_the_card(monkeypatch, sequences, splits):
    trace = launches_of_attention(monkeypatch, H100, "window", [Chunk([0], 0, [1])] * sequences)
    assert trace.grids[0] == (splits, sequences, 2)


def compile_launch(kernel, arguments, options, capability):
    given = dict(zip(kernel.arg_names, arguments, strict=False)) | options
    constants = {name: given[name] for name in kernel.arg_names if not torch.is_tensor(given[name])}
    signature = {name: "constexpr" if name in constants else POINTERS[given[name].dtype] for name in kernel.arg_names}
    aligned = {(at,): [["tt.divisibility", 16]] for at, name in enumerate(kernel.arg_names) if name not in constants}
    return triton.compile(
        triton.compiler.ASTSource(kernel, signature, constants, aligned),
        target=triton.backends.compiler.GPUTarget("cuda", capability, 32),
        options={name: value for name, value in options.items() if name not in signature},
    )
