"""A model's shape, from its `config.json`. Whatever the one definition would compute wrongly is refused here."""

from dataclasses import dataclass
from typing import Any, Self

from local_engine.errors import SetupError
from local_engine.model.rope import Rope

ARCHITECTURES = ("llama", "mistral", "qwen2", "qwen3")


@dataclass(frozen=True)
class ModelConfig:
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

    @classmethod
    def parse(cls, raw: dict[str, Any]) -> Self:
        _check_supported(raw)
        hidden, heads = _size(raw, "hidden_size"), _size(raw, "num_attention_heads")
        head_dim = _size(raw, "head_dim", hidden // heads)
        context = _size(raw, "max_position_embeddings")
        try:
            rope, epsilon = Rope.parse(raw, head_dim), float(raw.get("rms_norm_eps", 1e-6))
        except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
            raise SetupError(f"The model's config.json has a bad setting ({error!r}): correct it.") from error
        context = max(context, rope.stretched_context)
        # Inside its window, sliding attention is plain attention.
        if raw.get("use_sliding_window", raw["model_type"] == "mistral"):
            context = min(context, _size(raw, "sliding_window", context))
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
            max_context=context,
            rope=rope,
        )

    @property
    def parameters(self) -> int:
        attention = 2 * (self.heads + self.kv_heads) * self.head_dim
        tables = self.vocabulary * (1 if self.tied else 2)
        return self.hidden * (self.layers * (attention + 3 * self.intermediate) + tables)


def _check_supported(raw: dict[str, Any]) -> None:
    if (kind := raw.get("model_type")) not in ARCHITECTURES:
        raise SetupError(
            f"The bundled engine does not run the {kind!r} architecture: "
            "choose a Llama, Mistral, Qwen2 or Qwen3 model, or serve this one from another backend."
        )
    if raw.get("quantization_config"):
        raise SetupError("The bundled engine does not read quantized checkpoints: choose the model's original weights.")
    if (activation := raw.get("hidden_act", "silu")) != "silu":
        raise SetupError(f"The bundled engine has no {activation!r} activation: choose a model that uses SiLU.")


def _size(raw: dict[str, Any], key: str, default: int | None = None) -> int:
    value = default if raw.get(key) is None else raw[key]
    if not isinstance(value, int) or value < 1:
        raise SetupError(f"The model's config.json needs a positive whole number for {key}: correct it.")
    return value
