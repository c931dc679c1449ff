"""Rotary position embedding: the frequencies, and the ways in which models stretch them over a longer context."""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from local_engine.errors import SetupError

ROPE_KEYS = frozenset(
    {"type", "rope_type", "rope_theta", "factor", "original_max_position_embeddings", "finetuned"}
    | {"low_freq_factor", "high_freq_factor", "short_factor", "long_factor"}
    | {"beta_fast", "beta_slow", "truncate", "attention_factor", "mscale", "mscale_all_dim"}
)


def rope_settings(config: dict[str, Any]) -> dict[str, Any]:
    """`rope_scaling` comes before `rope_parameters`, since that is what people add to a saved config by hand."""
    saved, added = config.get("rope_parameters") or {}, config.get("rope_scaling") or {}
    if not isinstance(saved, dict) or not isinstance(added, dict):
        raise SetupError("The model's config.json needs an object for rope_parameters and rope_scaling: correct it.")
    base = saved.get("rope_theta", config.get("rope_theta", 10000))
    return {"rope_theta": base} | (added or saved)


def rope_type(config: dict[str, Any]) -> Any:
    settings = rope_settings(config)
    return settings.get("rope_type", settings.get("type", "default"))


@dataclass(frozen=True)
class Rope:
    """How fast each pair of a head's dimensions turns."""

    frequencies: Tensor  # [head_dim / 2]
    amplitude: float = 1.0
    stretched_context: int = 0

    @classmethod
    def parse(cls, config: dict[str, Any], head_dim: int) -> Self:
        settings = rope_settings(config)
        base = float(settings["rope_theta"])
        plain = 1 / base ** (torch.arange(0, head_dim, 2) / head_dim)
        key = "original_max_position_embeddings"
        trained = config.get(key) or settings.get(key) or config["max_position_embeddings"]
        match rope_type(config):
            case "linear":
                return cls(plain / settings["factor"])
            case "llama3":
                low, high = settings["low_freq_factor"], settings["high_freq_factor"]
                kept = (trained * plain / math.tau - low) / (high - low)
                return cls(_blend(plain, settings["factor"], kept))
            case "yarn":
                factor = settings["factor"]
                kept = _yarn_kept(settings, head_dim, base, trained)
                return cls(_blend(plain, factor, kept), _yarn_amplitude(settings), int(trained * factor))
        return cls(plain)  # Dynamic scaling too, which starts only past the context that is served.

    def table(self, positions: int) -> Tensor:
        """[positions, head_dim]: cosines, then sines."""
        angles = torch.outer(torch.arange(positions, dtype=torch.float32), self.frequencies)
        return torch.cat([angles.cos(), angles.sin()], dim=1) * self.amplitude


def _blend(plain: Tensor, factor: float, kept: Tensor) -> Tensor:
    """Fast rotations are kept, slow ones are slowed by `factor`, and those between are mixed."""
    return torch.lerp(plain / factor, plain, kept.clamp(0, 1))


def _yarn_kept(settings: dict[str, Any], head_dim: int, base: float, trained: int) -> Tensor:
    turns = (settings.get("beta_fast") or 32, settings.get("beta_slow") or 1)
    first, last = (head_dim / 2 * math.log(trained / (count * math.tau), base) for count in turns)
    if settings.get("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, head_dim - 1)
    return 1 - (torch.arange(head_dim // 2) - first) / max(last - first, 1e-3)


def _yarn_amplitude(settings: dict[str, Any]) -> float:
    if settings.get("attention_factor") is not None:
        return float(settings["attention_factor"])
    growth = 0.1 * math.log(max(settings["factor"], 1))
    if settings.get("mscale") and settings.get("mscale_all_dim"):
        return float((1 + growth * settings["mscale"]) / (1 + growth * settings["mscale_all_dim"]))
    return 1 + growth
