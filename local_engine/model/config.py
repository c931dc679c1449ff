"""The shape of a model that the engine's own definition runs, from its `config.json`.

Each setting is used as transformers uses it. One that sounds like arithmetic and that neither would use is refused,
because the model was then trained with code that we do not have.
"""

import re
from dataclasses import dataclass
from typing import Any, Self

from local_engine.errors import SetupError
from local_engine.model.rope import ROPE_KEYS, Rope, rope_settings, rope_type

ARCHITECTURES = ("llama", "mistral", "qwen2", "qwen3")
ROPE_TYPES = ("default", "dynamic", "linear", "llama3", "yarn")
DEFAULT_WINDOW, DEFAULT_FULL_LAYERS = 4096, 28  # transformers' defaults.

ARITHMETIC = re.compile(
    r"rope|rotary|alibi|attn|attention|norm|window|logit|scal(e|ing)|multiplier|bias|expert|moe|softcap|clip|layer_types"
    r"|sink|residual|activation"
)
HARMLESS = re.compile(r"^_|^output_|dropout|pdrop|implementation|flash|^use_sliding_window$|^max_window_layers$")
USED_BY_ALL = frozenset(
    {"num_attention_heads", "rms_norm_eps", "rope_theta", "rope_scaling", "rope_parameters", "layer_types"}
)
USED = {
    "llama": USED_BY_ALL | {"attention_bias", "mlp_bias"},
    "mistral": USED_BY_ALL | {"sliding_window"},
    "qwen2": USED_BY_ALL | {"sliding_window", "attention_bias"},
    "qwen3": USED_BY_ALL | {"sliding_window", "attention_bias"},
}


def is_native(raw: dict[str, Any]) -> bool:
    """Whether the engine's own definition covers this model. transformers runs the rest."""
    return (
        raw.get("model_type") in ARCHITECTURES
        and raw.get("hidden_act", "silu") in ("silu", "swish")
        and rope_type(raw) in ROPE_TYPES
    )


@dataclass(frozen=True)
class ModelConfig:
    """The sizes and switches of a Llama, Mistral, Qwen2 or Qwen3."""

    vocabulary: int
    hidden: int
    intermediate: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    epsilon: float
    tied: bool
    max_context: int
    rope: Rope
    windows: dict[int, int]  # For each layer with a sliding window, how many tokens it sees.
    qkv_bias: bool
    attention_out_bias: bool
    mlp_bias: bool
    head_norms: bool

    @classmethod
    def parse(cls, raw: dict[str, Any]) -> Self:
        kind = raw["model_type"]
        hidden, heads = _size(raw, "hidden_size"), _size(raw, "num_attention_heads")
        head_dim = _size(raw, "head_dim", hidden // heads)
        context = _size(raw, "max_position_embeddings")
        try:
            rope = Rope.parse(raw, head_dim)
            epsilon = float(raw.get("rms_norm_eps", 1e-6))
            windows = _windows(raw)
        except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
            raise SetupError(f"The model's config.json has a bad setting ({error!r}): correct it.") from error
        attention_bias = bool(raw.get("attention_bias")) and kind in ("llama", "qwen3")
        return cls(
            vocabulary=_size(raw, "vocab_size"),
            hidden=hidden,
            intermediate=_size(raw, "intermediate_size"),
            layers=_size(raw, "num_hidden_layers"),
            heads=heads,
            kv_heads=_size(raw, "num_key_value_heads", heads),
            head_dim=head_dim,
            epsilon=epsilon,
            tied=bool(raw.get("tie_word_embeddings")),
            max_context=max(context, rope.stretched_context),
            rope=rope,
            windows=windows,
            qkv_bias=attention_bias or kind == "qwen2",
            attention_out_bias=attention_bias,
            mlp_bias=bool(raw.get("mlp_bias")),
            head_norms=kind == "qwen3",
        )

    @property
    def parameters(self) -> int:
        attention = 2 * (self.heads + self.kv_heads) * self.head_dim
        tables = self.vocabulary * (1 if self.tied else 2)
        return self.hidden * (self.layers * (attention + 3 * self.intermediate) + tables)


def refuse_unused_settings(raw: dict[str, Any]) -> None:
    """For the four native families, whichever route runs them."""
    kind = raw["model_type"]
    unused = [key for key in raw if ARITHMETIC.search(key) and not HARMLESS.search(key) and key not in USED[kind]]
    settings = {key: raw[key] for key in unused}
    settings |= {key: value for key, value in rope_settings(raw).items() if key not in ROPE_KEYS}
    if kind == "llama" and "sliding_attention" in (raw.get("layer_types") or ()):
        settings["layer_types"] = "sliding_attention"
    for key, value in settings.items():
        if not _changes_nothing(value, raw):
            raise SetupError(
                f"The model's config.json sets {key}, which the {kind} architecture does not use: "
                "remove it if it means nothing, or serve this model from another backend."
            )


def _changes_nothing(value: object, raw: dict[str, Any]) -> bool:
    """A switch that is off, a factor of 1, or the norms' epsilon under a second name."""
    if value is True:
        return False
    return not value or value in (1, raw.get("rms_norm_eps"))


def _windows(raw: dict[str, Any]) -> dict[int, int]:
    kind, layers = raw["model_type"], _size(raw, "num_hidden_layers")
    if kind == "llama" or raw.get("sliding_window", DEFAULT_WINDOW) is None:
        return {}
    if kind != "mistral" and not raw.get("use_sliding_window"):
        return {}
    window = _size(raw, "sliding_window", DEFAULT_WINDOW)
    if layer_types := raw.get("layer_types"):
        return {index: window for index, name in enumerate(layer_types) if name == "sliding_attention"}
    first = 0 if kind == "mistral" else raw.get("max_window_layers", DEFAULT_FULL_LAYERS)
    return dict.fromkeys(range(first, layers), window)


def _size(raw: dict[str, Any], key: str, default: int | None = None) -> int:
    value = default if raw.get(key) is None else raw[key]
    if not isinstance(value, int) or value < 1:
        raise SetupError(f"The model's config.json needs a positive whole number for {key}: correct it.")
    return value
