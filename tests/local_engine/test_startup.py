"""Loading: which route serves, and what the user is told when none can."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from local_engine.errors import SetupError
from local_engine.machine import MIB, free_memory, usable_cores
from local_engine.options import Options
from local_engine.routes import on_cpu
from local_engine.startup import load
from tests.local_engine.driving import ask, complete, engine_of
from tests.local_engine.models import byte_tokenizer, change_weights, write_model

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler: install gcc or clang")


def loaded(folder, **options):
    return load(Options(str(folder), **{"device": "cpu", "threads": 1} | options))


@needs_compiler
def test_the_kernel_serves_even_with_no_home_to_write_to(variant, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null")
    assert loaded(variant("qwen3")).route.name == "cpu int8"


@pytest.mark.parametrize(("compiler", "words"), [("no-such-compiler", "needs a C compiler"), ("false", "not compile")])
def test_torch_serves_without_a_compiler(variant, monkeypatch, caplog, compiler, words):
    monkeypatch.setenv("CC", compiler)
    model = loaded(variant("qwen2"))
    assert model.route.name in ("cpu float16", "cpu bfloat16", "cpu float32")
    assert words in caplog.text
    assert len(complete(engine_of(model), ask(model, [5, 6]))[0][0]) == 24
    with pytest.raises(SetupError, match=words):
        loaded(variant("qwen2"), dtype="int8")


def test_a_faster_route_that_does_not_fit_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "false")
    monkeypatch.setattr(on_cpu, "_seconds", lambda spec, dtype: dtype != "float32")
    monkeypatch.setattr(on_cpu, "free_memory", lambda: on_cpu.WORKING_MEMORY + 10 * MIB)  # For 3.3 million weights.
    assert loaded(write_model(tmp_path, intermediate_size=4096)).route.name in ("cpu float16", "cpu bfloat16")


@needs_compiler
def test_torch_serves_a_shape_that_the_kernel_cannot(tmp_path, caplog):
    assert loaded(write_model(tmp_path, intermediate_size=200)).route.name != "cpu int8"
    assert "multiples" in caplog.text


@needs_compiler
def test_a_model_that_int8_would_damage_is_not_quantized(tmp_path, caplog):
    weights = load_file(write_model(tmp_path) / "model.safetensors")
    weights["lm_head.weight"][:, ::64] = 100  # Outliers, on inputs that are always zero.
    weights["model.norm.weight"][::64] = 0
    save_file({name: tensor.clone() for name, tensor in weights.items()}, tmp_path / "model.safetensors")
    assert loaded(tmp_path).route.name != "cpu int8"
    assert "KL" in caplog.text


def test_the_context_shrinks_to_what_the_cache_holds(tmp_path):
    assert loaded(write_model(tmp_path, max_position_embeddings=9000), dtype="float32", cache_mib=1).max_context == 1008


def refusal(folder, **options):
    with pytest.raises(SetupError) as caught:
        loaded(folder, **options)
    message = str(caught.value)
    assert "\n" not in message
    assert message.endswith(".")
    return message


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        pytest.param({"model_type": "homemade"}, "has no 'homemade' architecture", marks=pytest.mark.slow),
        ({"is_causal": False}, "both directions"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "classifier with 2 labels"),
        ({"architectures": ["LlamaForTokenClassification"]}, "is a LlamaForTokenClassification"),
        ({"partial_rotary_factor": 0.5}, "sets partial_rotary_factor"),
        ({"rope_interleaved": True}, "sets rope_interleaved"),
        ({"attn_logit_softcapping": 30.0}, "sets attn_logit_softcapping"),
        ({"sliding_window": 64}, "sets sliding_window"),
        ({"rope_scaling": {"rope_type": "default", "mrope_section": [4, 6, 6]}}, "sets mrope_section"),
        ({"rope_scaling": "yarn"}, "an object"),
        ({"attention_bias": True}, "no model.layers.0.self_attn.q_proj.bias"),
        ({"num_hidden_layers": 1}, "model.layers.1.input_layernorm.weight and 8 more"),
        ({"quantization_config": {"bits": 4}}, "quantized"),
        ({"rope_scaling": {"rope_type": "linear"}}, "factor"),
        ({"hidden_size": "big"}, "hidden_size"),
        ({"intermediate_size": 256}, "config.json implies"),
        ({"num_hidden_layers": 3}, "no model.layers.2"),
        ({"vocab_size": 64}, "config.json implies"),
    ],
)
def test_a_config_that_cannot_be_served(tmp_path, changes, words):
    config = write_model(tmp_path) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    assert words in refusal(tmp_path)


def test_settings_that_change_nothing_are_let_through(tmp_path):
    labels = {"rope_interleaved": False, "sliding_window": None, "attn_implementation": "sdpa", "unsloth_fixed": True}
    assert loaded(write_model(tmp_path, partial_rotary_factor=1.0, attention_dropout=0.1, **labels), dtype="float32")


@pytest.mark.parametrize("implementation", ["auto", pytest.param("transformers", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("name", "tensor", "words"),
    [
        ("model.layers.0.mlp.up_proj.weight", torch.ones(192, 128).to(torch.float8_e4m3fn), "quantized to F8"),
        ("model.layers.0.mlp.up_proj.weight", torch.ones(192, 128, dtype=torch.int8), "quantized to I8"),
        ("model.layers.0.mlp.up_proj.weight", torch.ones(64, 128), "config.json implies"),
        ("model.layers.0.mlp.up_proj.weight", None, "have no model.layers.0.mlp.up_proj.weight"),
        ("model.layers.0.mlp.up_proj.weight_scale", torch.ones(1), "weight_scale, which"),
        ("model.layers.0.self_attn.q_proj.bias", torch.ones(128), "q_proj.bias, which"),
        ("model.layers.0.self_attn.q_norm.weight", torch.ones(32), "q_norm.weight, which"),
    ],
    ids=["fp8", "int8", "shape", "missing", "scale", "bias", "norm"],
)
def test_weights_that_would_be_misread(tmp_path, implementation, name, tensor, words):
    change_weights(write_model(tmp_path), {name: tensor})
    assert words in refusal(tmp_path, model_impl=implementation, dtype="float32")


def test_gguf_in_any_guise_gets_a_way_forward(tmp_path):
    for name in ("model.Q4_K_M.gguf", "sha256-0123"):
        (tmp_path / name).write_bytes(b"GGUF\3")
    for model in (tmp_path, *tmp_path.iterdir(), "unsloth/Qwen3-8B-GGUF:Q4_K_M"):
        assert "is in GGUF format" in refusal(model)
        assert "llama.cpp or Ollama" in refusal(model)


def test_an_adapter_is_not_left_unapplied(tmp_path):
    (write_model(tmp_path) / "adapter_config.json").write_text("{}")
    assert "merge it" in refusal(tmp_path)


@pytest.mark.parametrize("setting", [{"temperature": "low"}, {"top_p": 7}, {"suppress_tokens": ["a"]}], ids=str)
def test_a_bad_generation_config(tmp_path, setting):
    (write_model(tmp_path) / "generation_config.json").write_text(json.dumps(setting))
    assert f"bad value for {next(iter(setting))}" in refusal(tmp_path)


def test_a_token_that_the_model_has_no_row_for_is_text(tmp_path):
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens(["<image>"])
    tokenizer.save(str(write_model(tmp_path, vocab_size=259) / "tokenizer.json"))
    assert len(loaded(tmp_path, dtype="float32").tokenizer.encode("<image>")) == 7


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_file_that_is_cut_off_or_missing(tmp_path, file):
    path = write_model(tmp_path) / file
    for size in (path.stat().st_size - 9, 20, 0):
        path.write_bytes(path.read_bytes()[:size])
        assert f"{file} is cut off" in refusal(tmp_path)
    path.unlink()
    assert f"{file} is missing" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_context": 9001}, "context of 9000"),
        ({"max_context": 9000, "cache_mib": 1}, "holds 1008 tokens"),
        ({"cache_mib": 10**9}, "KV cache needs"),
    ],
)
def test_options_that_do_not_fit(tmp_path, options, words):
    assert words in refusal(write_model(tmp_path, max_position_embeddings=9000), dtype="float32", **options)


def test_no_memory_no_gpu_and_no_folder(variant, monkeypatch, tmp_path):
    monkeypatch.setattr(on_cpu, "free_memory", lambda: 100 * MIB)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "100 MiB is free" in refusal(variant("llama"))
    assert "no CUDA device" in refusal(variant("llama"), device="cuda")
    assert "is not a folder" in refusal(tmp_path / "absent")
    assert "neither a folder" in refusal("a/b/c d")


V2, V1 = "0::/pod/app", "2:cpu,cpuacct:/pod/app\n1:memory:/pod/app"
SIBLINGS = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"


@pytest.mark.parametrize(
    ("groups", "files", "cores", "mib"),
    [
        (V2, {"pod/app/cpu.max": "max 100000", "pod/app/memory.max": "max"}, 4, 4096),
        (V2, {"pod/cpu.max": "250000 100000", "pod/app/cpu.max": "max 100000"}, 2, 4096),
        (V2, {"cpu.max": "50000 100000", "memory.max": 900 * MIB, "memory.stat": f"anon {100 * MIB}\nfile 9"}, 1, 800),
        (V1, {"cpu/cpu.cfs_quota_us": 300000, "cpu/cpu.cfs_period_us": 100000}, 3, 4096),
        (V1, {"cpu/cpu.cfs_quota_us": -1, "memory/pod/app/memory.limit_in_bytes": 512 * MIB}, 4, 512),
    ],
)
def test_a_containers_limits_are_respected(tmp_path, monkeypatch, groups, files, cores, mib):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    files = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    files |= {SIBLINGS.format(cpu): f"{cpu % 4},{cpu % 4 + 4}" for cpu in range(8)}
    for name, value in (files | {"proc/self/cgroup": groups, "proc/meminfo": "MemAvailable: 4194304 kB"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(value))
    assert (usable_cores(tmp_path), free_memory(tmp_path) // MIB) == (cores, mib)
