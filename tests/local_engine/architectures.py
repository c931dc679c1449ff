"""Tiny random checkpoints of transformers' architectures, saved by transformers itself."""

import torch
import transformers

from tests.local_engine.models import END, START, write_tokenizer

WINDOW = 24
SMALL = {
    "vocab_size": 288,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 512,
    "pad_token_id": 0,
    "bos_token_id": START,
    "eos_token_id": END,
}
GROUPED = {"num_key_value_heads": 1, "head_dim": 32}
ALTERNATING = GROUPED | {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = GROUPED | {"num_local_experts": 4, "num_experts_per_tok": 2}
NARROW_EXPERTS = GROUPED | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 48}
LINEAR = GROUPED | {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 32, "mamba_d_state": 8, "mamba_chunk_size": 16}
LATENT = {"q_lora_rank": 32, "kv_lora_rank": 16, "qk_rope_head_dim": 16, "qk_nope_head_dim": 32, "v_head_dim": 32}
ROUTED = {"n_routed_experts": 4, "num_experts_per_tok": 2, "n_group": 1, "topk_group": 1, "moe_intermediate_size": 64}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 16, "long_factor": [4.0] * 16, "rope_theta": 10000.0}
CHUNKED = EXPERTS | {"attention_chunk_size": 64, "intermediate_size_mlp": 128, "no_rope_layers": [1, 0]}
VISION = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 28,
    "patch_size": 14,
}
PROJECTOR = {"vision_output_dim": 32, "projector_input_dim": 32, "projector_output_dim": 32}

# Each name is a model type, and may have a remark after it.
PAGED = {
    "gemma": GROUPED,
    "gemma2": ALTERNATING | {"attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 16},
    "gemma3_text": ALTERNATING,
    "gemma3 with images": {"text_config": SMALL | ALTERNATING, "vision_config": VISION, "mm_tokens_per_image": 4},
    "gemma4_text": ALTERNATING
    | {"global_head_dim": 64, "vocab_size_per_layer_input": 288, "hidden_size_per_layer_input": 16},
    "phi": {},
    "phi3": {"sliding_window": WINDOW},
    "phimoe": EXPERTS | {"sliding_window": WINDOW},
    "qwen2_moe": NARROW_EXPERTS | {"shared_expert_intermediate_size": 64},
    "qwen3_moe": NARROW_EXPERTS,
    "mixtral": EXPERTS | {"sliding_window": WINDOW},
    "gpt_oss": EXPERTS | ALTERNATING,
    "deepseek_v3": LATENT | ROUTED | {"num_key_value_heads": 2, "first_k_dense_replace": 1},
    "granite": {"attention_multiplier": 0.3, "embedding_multiplier": 2.0, "logits_scaling": 2.0},
    "granitemoe": EXPERTS,
    "gpt2": {},
    "gpt_neox": {},
    "opt": {"ffn_dim": 128, "word_embed_proj_dim": 64},
    "glm4": GROUPED,
    "olmo3": ALTERNATING,
    "smollm3": GROUPED | {"no_rope_layers": [1, 0]},
    "cohere2": ALTERNATING,
    "starcoder2": GROUPED | {"sliding_window": WINDOW},
    "llama with GELU": {"hidden_act": "gelu"},
}
PLAIN = {
    "lfm2": GROUPED | {"layer_types": ["conv", "full_attention"]},
    "qwen3_next": LINEAR | NARROW_EXPERTS | {"shared_expert_intermediate_size": 64},
    "qwen3_5_text": LINEAR,
    "granitemoehybrid": EXPERTS | MAMBA | {"layer_types": ["mamba", "attention"], "shared_intermediate_size": 64},
    "mamba2": {"num_heads": 4, "head_dim": 32, "state_size": 8, "n_groups": 1, "chunk_size": 16},
    "llama4 with images": {"text_config": SMALL | CHUNKED, "vision_config": VISION | PROJECTOR},
    "phi3 with longrope": {"original_max_position_embeddings": 64, "rope_parameters": LONGROPE},
    "bloom": {},
}


def write_architecture(folder, name):
    kind, changes = name.split()[0], (PAGED | PLAIN)[name]
    if "vision_config" in changes:
        config = transformers.AutoConfig.for_model(kind, **changes)
        return write_random(folder, config, transformers.AutoModelForImageTextToText)
    return write_random(folder, transformers.AutoConfig.for_model(kind, **SMALL | changes))


def write_random(folder, config, auto_class=transformers.AutoModelForCausalLM):
    """transformers starts weights so small that attention hardly matters, and a fault in it would not show."""
    torch.manual_seed(0)
    model = auto_class.from_config(config)
    with torch.no_grad():
        for weight in model.parameters():
            weight.add_(torch.randn_like(weight) * 0.1)
    model.save_pretrained(folder)
    write_tokenizer(folder)
    return folder
