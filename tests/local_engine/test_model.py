"""The one definition, on every CPU route, against transformers."""

import functools
import platform
import shutil

import pytest
import torch
import transformers

from local_engine.model.batch import Chunk
from local_engine.model.config import ModelConfig
from local_engine.options import Options
from local_engine.routes.check import divergence
from local_engine.routes.cpu.library import load_library
from local_engine.routes.on_cpu import int8_route, torch_route
from local_engine.startup import load
from tests.local_engine.models import TINY, VARIANTS, change_config, random_tokens, spec_of, write_model

TOKENS = random_tokens(170)
BLOCKS = [9, 3, 14, 1, 7, 12, 5, 2, 11, 4, 8]

pytestmark = pytest.mark.slow  # transformers takes seconds to load.
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler: install gcc or clang")


@functools.cache
def expected_logits(folder):
    reference = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        return reference(torch.tensor([TOKENS])).logits[0]


def logits_in_chunks(route, ends=(37, 38, 39, 165, 168, 170)):
    route.cache.fill_(torch.nan)  # Reading a slot that was never written must show.
    spans = zip((0, *ends), ends, strict=False)
    return torch.cat([route.run([Chunk(TOKENS[a:b], a, BLOCKS, b - a)]).clone() for a, b in spans])


@pytest.mark.parametrize("name", VARIANTS)
def test_fp32_logits_match_transformers(variant, name):
    logits = logits_in_chunks(torch_route(spec_of(variant(name)), "float32"))
    torch.testing.assert_close(logits, expected_logits(variant(name)), atol=2e-4, rtol=0)


@needs_compiler
@pytest.mark.parametrize("name", VARIANTS)
def test_int8_logits_are_close_to_transformers(variant, name):
    logits = logits_in_chunks(int8_route(spec_of(variant(name), threads=2), load_library()))
    assert divergence(expected_logits(variant(name)), logits) < 0.003


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"] if platform.machine() == "x86_64" else ["bfloat16"])
def test_half_precision_logits_are_close_to_transformers(variant, dtype):
    logits = logits_in_chunks(torch_route(spec_of(variant("qwen2")), dtype))
    assert divergence(expected_logits(variant("qwen2")), logits) < 0.002


@pytest.mark.parametrize("name", ["llama3 rope", "qwen2 yarn", "qwen3"])
def test_shards_and_config_as_transformers_saves_them(variant, name, tmp_path):
    reference = transformers.AutoModelForCausalLM.from_pretrained(variant(name), dtype=torch.float32)
    reference.save_pretrained(tmp_path, max_shard_size="300KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    logits = logits_in_chunks(torch_route(spec_of(tmp_path), "float32"))
    torch.testing.assert_close(logits, expected_logits(variant(name)), atol=2e-4, rtol=0)


def test_a_stored_head_is_used_although_the_config_says_that_it_is_tied(variant, tmp_path):
    change_config(write_model(tmp_path), tie_word_embeddings=True)
    logits = logits_in_chunks(torch_route(spec_of(tmp_path), "float32"))
    torch.testing.assert_close(logits, expected_logits(variant("llama")), atol=2e-4, rtol=0)


def test_scaling_added_by_hand_keeps_the_saved_base_on_both_kinds_of_route(tmp_path):
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
    meant = write_model(tmp_path / "meant", rope_theta=500.0, rope_scaling=yarn)
    edited = write_model(tmp_path / "edited", rope_parameters={"rope_theta": 500.0}, rope_scaling=yarn)
    for implementation in ("auto", "transformers"):
        route = load(Options(str(edited), device="cpu", dtype="float32", model_impl=implementation, threads=1)).route
        torch.testing.assert_close(logits_in_chunks(route), expected_logits(meant), atol=2e-4, rtol=0)


@pytest.mark.parametrize(
    ("changes", "windows"),
    [
        ({"model_type": "mistral"}, {0: 4096, 1: 4096}),
        ({"model_type": "mistral", "sliding_window": None}, {}),
        ({"model_type": "qwen2", "use_sliding_window": True, "sliding_window": 8}, {}),
        ({"model_type": "qwen3", "use_sliding_window": True, "layer_types": ["sliding_attention", "x"]}, {0: 4096}),
    ],
)
def test_which_layers_have_a_window(changes, windows):
    config = ModelConfig.parse(TINY | changes)
    assert (config.windows, config.max_context) == (windows, 512)


@needs_compiler
@pytest.mark.parametrize("name", ["qwen3", "mistral"])
def test_int8_logits_are_the_same_bits_however_they_are_batched(variant, name):
    alone = int8_route(spec_of(variant(name), threads=1), load_library())
    shared = int8_route(spec_of(variant(name), threads=5), load_library())
    expected = logits_in_chunks(alone, ends=range(1, len(TOKENS) + 1))
    neighbour = Chunk(random_tokens(21, seed=1), 0, [20, 21], 0)
    for _ in range(30):  # A race between threads would not show every time.
        assert torch.equal(shared.run([neighbour, Chunk(TOKENS, 0, BLOCKS, len(TOKENS))]), expected)


def x86_targets():
    """The other builds of the kernel that this processor can run."""
    avx2 = ("-mavx2", "-mfma", "-mf16c")
    capability = torch.backends.cpu.get_cpu_capability()
    return {"AVX2": [avx2], "AVX512": [avx2, (*avx2, "-mavx512bw")]}.get(capability, [()])


@needs_compiler
@pytest.mark.parametrize("target", x86_targets(), ids=" ".join)
def test_the_kernel_for_older_processors(variant, target):
    library = load_library(target)
    for name in ("qwen3", "mistral", "llama biases"):
        logits = logits_in_chunks(int8_route(spec_of(variant(name), threads=2), library))
        assert divergence(expected_logits(variant(name)), logits) < 0.002
