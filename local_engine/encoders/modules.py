"""The steps that a sentence-transformers model lists in `modules.json`: pooling, dense layers and normalizing.

Any other step, and any setting of these that is not followed, is refused.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from local_engine.errors import SetupError
from local_engine.model.checkpoint import Checkpoint
from local_engine.model.files import read_json, read_modules

Head = Callable[[Tensor, Tensor], Tensor]  # From states, [inputs, tokens, size], and a mask, [inputs, tokens, 1].

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "Identity": lambda x: x,
    "Sigmoid": torch.sigmoid,
    "Tanh": torch.tanh,
    "ReLU": torch.relu,
    "GELU": functional.gelu,
    "SiLU": functional.silu,
}


def _weighted_mean(states: Tensor, mask: Tensor) -> Tensor:
    weights = mask * mask.cumsum(1)
    return (states * weights).sum(1) / weights.sum(1)


def _last_token(states: Tensor, mask: Tensor) -> Tensor:
    return states[torch.arange(len(states)), mask.sum((1, 2)).long() - 1]


# By the name that checkpoints use today, each with the switch that older ones have. Padding is on the right.
POOLINGS: dict[str, tuple[str, Head]] = {
    "cls": ("cls_token", lambda states, mask: states[:, 0]),
    "max": ("max_tokens", lambda states, mask: states.masked_fill(mask == 0, -torch.inf).amax(1)),
    "mean": ("mean_tokens", lambda states, mask: (states * mask).sum(1) / mask.sum(1)),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", lambda states, mask: (states * mask).sum(1) / mask.sum(1).sqrt()),
    "weightedmean": ("weightedmean_tokens", _weighted_mean),
    "lasttoken": ("lasttoken", _last_token),
}


def unsupported(what: str) -> SetupError:
    return SetupError(f"This model {what}, which the bundled engine lacks: serve it from another backend.")


def modules_after_transformer(folder: Path) -> list[tuple[str, Path]]:
    modules = []
    for kind, name in read_modules(folder):
        if not kind.startswith("sentence_transformers."):
            raise unsupported(f"has the module {kind}")
        modules.append((kind.rpartition(".")[2], folder / name))
    if modules and modules[0] != ("Transformer", folder):
        raise unsupported(f"begins with the module {modules[0][0]} in {modules[0][1]}")
    return modules[1:]


def embedding_head(folder: Path, *, has_prompt: bool, device: str) -> Head:
    modules = modules_after_transformer(folder)
    if not modules or modules[0][0] != "Pooling":
        raise unsupported("gives a vector for each token")
    poolings = _poolings(read_json(modules[0][1] / "config.json"), has_prompt)
    layers: list[Callable[[Tensor], Tensor]] = []
    for kind, path in modules[1:]:
        if kind == "Dense":
            layers.append(_dense(path, device))
        elif kind == "Normalize":
            layers.append(partial(functional.normalize, dim=1))
        else:
            raise unsupported(f"has the module {kind}")

    def head(states: Tensor, mask: Tensor) -> Tensor:
        vectors = torch.cat([pool(states, mask) for pool in poolings], dim=1)
        for layer in layers:
            vectors = layer(vectors)
        return vectors

    return head


def activation(name: object) -> Callable[[Tensor], Tensor]:
    """From the name of one of torch's classes. It is looked up here, and never imported."""
    module, _, kind = str(name).rpartition(".")
    if not module.startswith("torch.") or kind not in ACTIVATIONS:
        raise unsupported(f"has the activation {name}")
    return ACTIVATIONS[kind]


def _poolings(settings: dict[str, Any], has_prompt: bool) -> list[Head]:
    if has_prompt and not settings.get("include_prompt", True):
        raise unsupported("leaves its prompt out of the pooling")
    switched_on = [name for name, (switch, _) in POOLINGS.items() if settings.get(f"pooling_mode_{switch}")]
    modes = settings.get("pooling_mode") or switched_on or "mean"
    names = [str(mode) for mode in modes] if isinstance(modes, list) else [str(modes)]
    for name in names:
        if name not in POOLINGS:
            raise unsupported(f"pools by {name}")
    return [POOLINGS[name][1] for name in names]


def _dense(folder: Path, device: str) -> Callable[[Tensor], Tensor]:
    settings, checkpoint = read_json(folder / "config.json"), Checkpoint(folder)
    ends = {settings.get(key) or "sentence_embedding" for key in ("module_input_name", "module_output_name")}
    if settings.get("use_residual") or ends != {"sentence_embedding"}:
        raise unsupported("has a dense layer that is wired in its own way")
    columns, depth = settings.get("out_features", 0), settings.get("in_features", 0)
    weight = checkpoint.read("linear.weight", columns, depth).to(device, torch.float32)
    bias = checkpoint.read("linear.bias", columns).to(device, torch.float32) if settings.get("bias", True) else None
    checkpoint.require_all_read()
    activate = activation(settings.get("activation_function", "torch.nn.Tanh"))
    return lambda vectors: activate(functional.linear(vectors, weight, bias))
