"""Moves a transformers model's linear layers and experts to the int8 kernel, and frees their float weights."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from local_engine.routes.cpu.layers import Int8Linear
from local_engine.routes.cpu.program import WeightMemory

NARROWEST = 64  # Smaller layers gain nothing.
ROUTER_NAMES = ("gate", "router")  # A small error in one of these would choose another expert.

MakeLinear = Callable[[Tensor, Tensor | None], Int8Linear]


@contextlib.contextmanager
def modules_called(model: nn.Module) -> Iterator[set[nn.Module]]:
    """Collects the modules that run inside the block. The weights of the rest may be read by their parents."""
    called: set[nn.Module] = set()
    hooks = [module.register_forward_pre_hook(lambda own, _: called.add(own)) for module in model.modules()]
    try:
        yield called
    finally:
        for hook in hooks:
            hook.remove()


def quantize(model: nn.Module, called: set[nn.Module], library: ctypes.CDLL, threads: int) -> None:
    make = partial(Int8Linear, library, threads, WeightMemory())
    module: Any
    for name, module in model.named_modules():
        if module not in called or set(name.split(".")[-2:]) & set(ROUTER_NAMES):
            continue
        if type(module).forward in (nn.Linear.forward, Conv1D.forward) and min(module.weight.shape) >= NARROWEST:
            weight = module.weight.t() if isinstance(module, Conv1D) else module.weight
            module.forward = make(weight, module.bias)
            _drop(module, "weight")
        elif hasattr(module, "is_transposed") and not module.has_post_expert_norm:
            module.forward = _Int8Experts(module, make)


class _Int8Experts:
    """The forward pass of a module that follows transformers' experts interface."""

    def __init__(self, module: Any, make: MakeLinear) -> None:
        self._up = _each_expert(module, "gate_up_proj" if module.has_gate else "up_proj", make)
        self._down = _each_expert(module, "down_proj", make)
        self._activate = module._apply_gate if module.has_gate else module.act_fn

    def __call__(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        out = torch.zeros_like(hidden_states)
        for expert in top_k_index.unique().tolist():  # type: ignore[no-untyped-call]
            rows, ranks = torch.where(top_k_index == expert)
            inner = self._activate(self._up[expert](hidden_states[rows]))
            weighted = self._down[expert](inner) * top_k_weights[rows, ranks, None]
            out.index_add_(0, rows, weighted.to(out.dtype))
        return out


def _each_expert(module: Any, name: str, make: MakeLinear) -> list[Int8Linear]:
    weights = getattr(module, name)
    if module.is_transposed:
        weights = weights.transpose(1, 2)
    biases = getattr(module, f"{name}_bias") if module.has_bias else [None] * len(weights)
    linears = [make(weight, bias) for weight, bias in zip(weights, biases, strict=True)]
    _drop(module, name)
    return linears


def _drop(module: nn.Module, name: str) -> None:
    """Leaves an empty tensor, since models look up a weight's dtype and device."""
    setattr(module, name, nn.Parameter(getattr(module, name).new_empty(0), requires_grad=False))
