"""Rotary position embedding: the frequencies, and the ways in which models stretch them over a longer context."""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from local_engine.errors import SetupError


@dataclass(frozen=True)
class Rope:
    frequencies: Tensor  # [head_dim / 2]
    amplitude: float = 1.0
    stretched_context: int = 0

    @classmethod
    def parse(cls, config: dict[str, Any], head_dim: int) -> Self:
        settings = config.get("rope_parameters") or config.get("rope_scaling") or {}
        base = float(settings.get("rope_theta", config.get("rope_theta", 10000)))
        plain = 1 / base ** (torch.arange(0, head_dim, 2) / head_dim)
        trained = settings.get("original_max_position_embeddings", config["max_position_embeddings"])
        if settings.get("partial_rotary_factor", config.get("partial_rotary_factor", 1)) != 1:
            raise SetupError("The bundled engine has no partial RoPE: serve this model from another backend.")
        match settings.get("rope_type", settings.get("type", "default")):
            case "default" | "dynamic":  # Dynamic scaling starts only past the context that is served.
                return cls(plain)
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
            case kind:
                raise SetupError(f"The bundled engine has no {kind!r} RoPE: serve this model from another backend.")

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
