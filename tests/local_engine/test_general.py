"""The general routes, against each architecture's own forward pass over whole sequences."""

import functools
import shutil
from dataclasses import replace

import pytest
import torch
import transformers

from local_engine.core.choice import SamplingParams
from local_engine.core.groups import BeamSearch
from local_engine.errors import SetupError
from local_engine.model.batch import Chunk
from local_engine.options import Options
from local_engine.routes.check import MAX_DIVERGENCE, divergence
from local_engine.routes.general import paged
from local_engine.startup import load
from tests.local_engine.architectures import PAGED, PLAIN, SMALL, write_architecture, write_random
from tests.local_engine.clients import client_of, post
from tests.local_engine.driving import ask, complete, engine_of
from tests.local_engine.models import change_config, change_weights, random_tokens

pytestmark = pytest.mark.slow
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler: install gcc or clang")

PROMPTS = [random_tokens(length, seed=length) for length in (150, 61, 3)]


@pytest.fixture(scope="module")
def architecture(tmp_path_factory):
    return functools.cache(lambda name: write_architecture(tmp_path_factory.mktemp("model"), name))


def loaded(folder, dtype="float32", **options):
    return load(Options(str(folder), device="cpu", dtype=dtype, threads=1, **options))


def own_forward(folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    return torch.no_grad()(lambda tokens: model(torch.tensor([tokens]), use_cache=False).logits[0])


@pytest.mark.parametrize("name", [*PAGED, *PLAIN])
async def test_the_server_matches_transformers_in_mixed_batches_with_chunked_prefill(architecture, name):
    model, forward, steps = loaded(architecture(name)), own_forward(architecture(name)), []
    assert model.route.name == ("cpu float32 paged" if name in PAGED else "cpu float32 plain")

    def run(chunks):
        steps.append({len(chunk.tokens) > 1 for chunk in chunks})
        return model.route.run(chunks)

    body = {"prompt": PROMPTS[::-1], "max_tokens": 6, "temperature": 0, "ignore_eos": True, "logprobs": 1}
    async with client_of(replace(model, route=replace(model.route, run=run, step_tokens=37))) as client:
        choices = (await post(client, "/v1/completions", body))["choices"]
    assert {True, False} in steps
    for prompt, choice in zip(PROMPTS[::-1], choices, strict=True):
        tokens, expected = list(prompt), []
        for _ in range(6):
            best = forward(tokens)[-1].log_softmax(0).max(0)
            tokens.append(int(best.indices))
            expected.append(float(best.values))
        assert choice["logprobs"]["token_logprobs"] == pytest.approx(expected, abs=2e-4)


@needs_compiler
@pytest.mark.parametrize("name", ["gemma2", "gemma4_text", "gpt_oss", "qwen3_moe", "deepseek_v3", "gpt2", "lfm2"])
def test_int8_is_close_to_transformers_past_a_window(architecture, name):
    route, tokens = loaded(architecture(name), "int8").route, PROMPTS[0]
    assert route.name == ("cpu int8 paged" if name in PAGED else "cpu int8 plain")
    spans = [(0, 37), (37, 38), (38, 149), (149, 150)]
    logits = torch.cat([route.run([Chunk(tokens[a:b], a, range(1, 11), b - a)]) for a, b in spans])
    assert 0 < divergence(own_forward(architecture(name))(tokens), logits) < MAX_DIVERGENCE


@needs_compiler
def test_a_model_that_int8_would_damage_serves_in_floats(tmp_path, caplog):
    head, norm = torch.randn(288, 64), torch.ones(64)
    head[:, 0], norm[0] = 1000, 0  # Outliers, on an input that is always zero.
    change_weights(write_architecture(tmp_path, "granite"), {"lm_head.weight": head, "model.norm.weight": norm})
    assert loaded(tmp_path, "auto").route.name == "cpu float32 paged"
    assert "KL" in caplog.text


@pytest.mark.parametrize("name", ["gemma3_text", "lfm2"])
def test_output_is_the_same_after_preemption_and_for_a_repeated_prompt(architecture, name):
    model = loaded(architecture(name))
    (alone,) = complete(engine_of(model), ask(model, PROMPTS[1], max_tokens=40))
    engine, other, again = (
        engine_of(model, blocks=9),
        ask(model, PROMPTS[0][:50], max_tokens=40),
        ask(model, PROMPTS[1], max_tokens=40),
    )
    assert complete(engine, other, ask(model, PROMPTS[1], max_tokens=40))[1] == alone
    assert engine.scheduler.preemptions
    assert complete(engine, again) == [alone]
    assert again.cached_tokens == (0 if name in PLAIN else 48)


def test_a_hybrids_beams_match_transformers_and_leave_no_state_behind(architecture):
    model = loaded(architecture("lfm2"))
    (ours,) = complete(engine_of(model), BeamSearch(PROMPTS[1], SamplingParams(5), model.tokenizer, 2, 3))
    reference = transformers.AutoModelForCausalLM.from_pretrained(architecture("lfm2"))
    theirs = reference.generate(torch.tensor([PROMPTS[1]]), num_beams=3, num_return_sequences=2, max_new_tokens=5)
    assert ours == theirs[:, -5:].tolist()
    assert not model.route.run._states


def test_the_check_alone_keeps_a_hybrid_off_the_paged_route(architecture, monkeypatch):
    monkeypatch.setattr(paged, "_require_uniform_attention", lambda *_: None)
    assert loaded(architecture("lfm2")).route.name == "cpu float32 plain"


def test_longrope_is_paged_in_a_context_where_it_never_changes(architecture):
    assert loaded(architecture("phi3 with longrope"), max_context=64).route.name == "cpu float32 paged"


def test_experts_in_mxfp4_match_the_floats_that_they_stand_for(tmp_path):
    packed, floats = (write_architecture(tmp_path / name, "gpt_oss") for name in ("packed", "floats"))
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    for layer in range(2):
        for part, columns, depth in (("gate_up_proj", 256, 64), ("down_proj", 64, 128)):
            name, codes = f"model.layers.{layer}.mlp.experts.{part}", torch.randint(16, (4, columns, depth))
            blocks = (codes[..., ::2] | codes[..., 1::2] << 4).to(torch.uint8).view(4, columns, -1, 16)
            scales = torch.full(blocks.shape[:3], 127 - 5, dtype=torch.uint8)
            change_weights(packed, {name: None, f"{name}_blocks": blocks, f"{name}_scales": scales})
            values = torch.cat([magnitudes, -magnitudes])[codes] / 2**5
            change_weights(floats, {name: values.transpose(1, 2).contiguous()})
    with pytest.raises(SetupError, match="have no"):
        loaded(packed)
    change_config(packed, quantization_config={"quant_method": "mxfp4"})
    logits = loaded(packed).route.run([Chunk(PROMPTS[1], 0, range(1, 5), 61)])
    torch.testing.assert_close(logits, own_forward(floats)(PROMPTS[1]), atol=2e-4, rtol=0)


def test_a_model_that_sees_ahead_is_refused(tmp_path):
    write_random(tmp_path, transformers.BertConfig(**SMALL))
    with pytest.raises(SetupError, match="No route matches"):
        loaded(tmp_path)


def test_code_that_comes_with_a_model_is_not_run(tmp_path):
    (write_architecture(tmp_path, "phi3") / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    change_config(tmp_path, auto_map={"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"})
    assert loaded(tmp_path).route.name == "cpu float32 paged"
    change_config(tmp_path, model_type="homemade")
    with pytest.raises(SetupError, match="runs no code"):
        loaded(tmp_path)
    assert not (tmp_path / "ran").exists()
