"""Models with random weights, written as Hugging Face writes real ones. It takes no transformers and no network."""

import json
from pathlib import Path

import tokenizers
import torch
from safetensors.torch import load_file, save_file

from local_engine.routes.route import Limits
from local_engine.startup import NativeModel

CONTROLS = ["<|pad|>", "<|im_start|>", "<|im_end|>"]
START, END = 1, 2
TEMPLATE = (
    "{% if tools %}<|im_start|>tools\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}"
    "{% for call in message.tool_calls %}{{ call.function | tojson }}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{{ opening }}{% endif %}"
)
TINY = {
    "model_type": "llama",
    "vocab_size": 288,  # More than the tokenizer has, as in Qwen.
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "tie_word_embeddings": False,
    "bos_token_id": START,
    "eos_token_id": END,
}
LLAMA3 = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
VARIANTS = {
    "llama": {},
    "llama tied": {"tie_word_embeddings": True, "num_attention_heads": 6, "hidden_size": 192},
    "llama biases": {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4},
    "llama linear rope": {"rope_scaling": {"type": "linear", "factor": 4.0}},
    "llama3 rope": {"rope_scaling": {"rope_type": "llama3", "factor": 8.0, **LLAMA3}},
    "mistral": {"model_type": "mistral", "sliding_window": 21, "head_dim": 96, "num_key_value_heads": 1},
    "qwen2": {"model_type": "qwen2", "tie_word_embeddings": True, "use_sliding_window": False, "sliding_window": 8},
    "qwen2 yarn": {
        "model_type": "qwen2",
        "rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128},
    },
    "qwen2 window": {"model_type": "qwen2", "use_sliding_window": True, "sliding_window": 33, "max_window_layers": 1},
    "swish and an odd vocabulary": {"hidden_act": "swish", "vocab_size": 261},
    "yarn added by hand": {
        "rope_parameters": {"rope_type": "default", "rope_theta": 10000.0},
        "rope_scaling": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128},
    },
    "yarn with its length outside": {
        "original_max_position_embeddings": 64,
        "rope_scaling": {"rope_type": "yarn", "factor": 8.0},
    },
    "mistral that denies its window": {"model_type": "mistral", "sliding_window": 50, "use_sliding_window": False},
    "qwen3": {"model_type": "qwen3", "head_dim": 64, "rope_theta": 1e6},
}


def write_model(folder: Path, **changes: object) -> Path:
    config = TINY | changes
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    write_tokenizer(folder)
    save_file(random_weights(config), folder / "model.safetensors", {"format": "pt"})
    return folder


def write_tokenizer(folder):
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE, "eos_token": CONTROLS[END]}))
    byte_tokenizer().save(str(folder / "tokenizer.json"))


def change_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def change_weights(folder, changes):
    """None removes a tensor."""
    weights = load_file(folder / "model.safetensors") | changes
    kept = {name: tensor.clone() for name, tensor in weights.items() if tensor is not None}
    save_file(kept, folder / "model.safetensors", {"format": "pt"})


def byte_tokenizer():
    """One token for each byte, so that every character beyond ASCII is split."""
    symbols = [*CONTROLS, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({symbol: at for at, symbol in enumerate(symbols)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(CONTROLS)
    return tokenizer


def random_weights(config):
    generator, weights = torch.Generator().manual_seed(0), {}
    hidden, inner, kind = config["hidden_size"], config["intermediate_size"], config["model_type"]
    dim = config.get("head_dim", hidden // config["num_attention_heads"])
    queries, keys = config["num_attention_heads"] * dim, config["num_key_value_heads"] * dim

    def put(name, *shape, mean=0.0, spread=0.2):
        weights[name] = (mean + spread * torch.randn(shape, generator=generator)).bfloat16()

    def linear(name, columns, depth, bias=False):
        put(f"{name}.weight", columns, depth, spread=depth**-0.5)
        if bias:
            put(f"{name}.bias", columns)

    linear("model.embed_tokens", config["vocab_size"], hidden)
    put("model.norm.weight", hidden, mean=2)
    if not config["tie_word_embeddings"]:
        linear("lm_head", config["vocab_size"], hidden)
    for layer in (f"model.layers.{index}" for index in range(config["num_hidden_layers"])):
        for name, columns in (("q", queries), ("k", keys), ("v", keys)):
            linear(f"{layer}.self_attn.{name}_proj", columns, hidden, kind == "qwen2" or config.get("attention_bias"))
        linear(f"{layer}.self_attn.o_proj", hidden, queries, config.get("attention_bias"))
        for name, shape in (("gate", (inner, hidden)), ("up", (inner, hidden)), ("down", (hidden, inner))):
            linear(f"{layer}.mlp.{name}_proj", *shape, config.get("mlp_bias"))
        for name in ("input_layernorm", "post_attention_layernorm"):
            put(f"{layer}.{name}.weight", hidden, mean=1)
        for name in ("q_norm", "k_norm") if kind == "qwen3" else ():
            put(f"{layer}.self_attn.{name}.weight", dim, mean=1)
    return weights


def spec_of(folder, *, threads=1, max_batch=8, cache_mib=None):
    model = NativeModel(folder)
    return model.spec(Limits(model.max_context, max_batch, threads, cache_mib))


def random_tokens(count, seed=0):
    return torch.randint(3, 259, (count,), generator=torch.Generator().manual_seed(seed)).tolist()
