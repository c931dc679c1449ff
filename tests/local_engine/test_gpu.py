"""The CUDA route on a real device. It needs no network and no pydantic."""

import importlib
import warnings

import pytest
import torch

from local_engine.core.choice import SamplingParams
from local_engine.core.groups import BeamSearch
from local_engine.model.batch import Chunk
from local_engine.options import Options
from local_engine.routes.check import divergence
from local_engine.routes.on_cpu import torch_route
from local_engine.startup import load
from local_engine.text.grammar import Grammar
from tests.local_engine.driving import ask, complete, engine_of
from tests.local_engine.models import VARIANTS, random_tokens, spec_of

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]


def on_gpu(folder, dtype="auto"):
    return load(Options(str(folder), device="cuda", dtype=dtype, cache_mib=16, max_batch=12))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_kernels_match_torch(variant, dtype):
    checks = importlib.import_module("tests.local_engine.kernel_checks")  # It needs Triton.
    for shape in checks.SHAPES:
        for batch in checks.BATCHES:
            checks.kernels_match_torch(variant("llama"), "cuda", dtype, shape, batch)
    for name in checks.ATTENTIONS:
        for batch in checks.BATCHES:
            for processors in (1, 132):
                checks.attention_matches_torch("cuda", dtype, name, batch, processors)


@pytest.mark.parametrize("name", ["gemma2", "gemma3_text", "gpt_oss", "qwen3_moe", "deepseek_v3", "lfm2"])
def test_a_general_route_passes_its_check(tmp_path, name):
    architectures = importlib.import_module("tests.local_engine.architectures")  # It needs transformers.
    route = on_gpu(architectures.write_architecture(tmp_path, name), "float16").route
    assert route.name == ("cuda float16 plain" if name == "lfm2" else "cuda float16 paged triton")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", VARIANTS)
def test_graphs_of_every_size_match_fp32_on_the_cpu(variant, name, dtype):
    route, exact = on_gpu(variant(name), dtype).route, torch_route(spec_of(variant(name)), "float32")
    assert route.name == f"cuda {dtype} triton graphs"
    sequences = [(random_tokens(13 + 4 * i, i), range(1 + 5 * i, 6 + 5 * i)) for i in range(12)]
    steps = [[Chunk(tokens, 0, blocks) for tokens, blocks in sequences]]
    steps += [[Chunk([7], len(tokens) + step, blocks) for tokens, blocks in sequences[step:]] for step in range(12)]
    assert route.run([Chunk([7, 8], 0, [1], 0)]).shape[0] == 0
    for chunks in steps:
        assert divergence(exact.run(chunks), route.run(chunks).cpu()) < 0.002


def test_the_engine_gives_the_same_tokens_as_on_the_cpu(tiny):
    def answers(model):
        prompt, grammar = random_tokens(40), Grammar.for_schema({"type": "integer"}, model.tokenizer)
        return complete(
            engine_of(model, blocks=9),
            ask(model, prompt, n=2, temperature=1, top_p=0.9, seed=1, repetition_penalty=1.2, logprobs=2),
            ask(model, prompt, grammar=grammar),
            BeamSearch(prompt, SamplingParams(8), model.tokenizer, 2, 3),
        )

    assert answers(on_gpu(tiny.name, "float32")) == answers(tiny)


def test_a_step_waits_for_the_device_once(variant):
    model = on_gpu(variant("qwen3"))
    engine = engine_of(model)
    engine.add(ask(model, random_tokens(20), n=3, temperature=1, top_p=0.9, frequency_penalty=1, logprobs=2))
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            for _ in range(5):
                engine.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert sum("synchronizing" in str(warning.message) for warning in caught) == 5
