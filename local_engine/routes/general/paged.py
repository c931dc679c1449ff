"""Runs a transformers model over the paged cache, by standing in for its attention function.

A step's tokens go in as one long row, with their own positions. Every layer but attention treats tokens one at a time,
so only attention needs to know which sequence a token belongs to. A block of the cache holds all layers side by side.
"""

import inspect
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

from local_engine.model.batch import BLOCK, Batch, BlockTables, Chunk
from local_engine.routes.attention import Attend, Attention
from local_engine.routes.route import SPARE_BLOCK, RouteUnavailableError

IMPLEMENTATION = "weir"
LAYER_TYPES = frozenset({"attention", "full_attention", "sliding_attention"})
# What a model may pass to its attention function without changing the result.
HARMLESS = frozenset(
    {"position_ids", "cache_position", "use_cache", "logits_to_keep", "return_dict", "deterministic"}
    | {"output_attentions", "output_hidden_states", "output_router_logits"}
)

# Stores a step's keys and values in a layer's part of the cache, [blocks, width], and attends.
# Queries, keys and values are each [rows, heads, size].
LayerAttention = Callable[[Tensor, Tensor, Tensor, Tensor, Batch, Attention], Tensor]

_on_attention: ContextVar[Callable[[Tensor, Tensor, Tensor, Attention], Tensor]] = ContextVar("on_attention")


class LayerShape(NamedTuple):
    """The size of what one layer caches for a token."""

    kv_heads: int
    key_dim: int
    value_dim: int

    @property
    def block_width(self) -> int:
        return BLOCK * self.kv_heads * (self.key_dim + self.value_dim)


class _CausalMask(NamedTuple):
    """What a layer is given in place of a mask. Some models say nowhere else that they have a window."""

    window: int


class PagedModel:
    """A transformers model whose attention is the engine's."""

    def __init__(self, model: Any, max_context: int) -> None:
        _require_uniform_attention(model.config.get_text_config(), max_context)
        model.set_attn_implementation(IMPLEMENTATION)
        self._model = model
        self._selects_outputs = "logits_to_keep" in inspect.signature(model.forward).parameters
        self.layers = self._find_layers()

    @property
    def block_width(self) -> int:
        return sum(layer.block_width for layer in self.layers)

    def runner(
        self, cache: Tensor, attend: LayerAttention, tables: BlockTables | None = None
    ) -> Callable[[Sequence[Chunk]], Tensor]:
        """`cache` is [1, 1, blocks, block_width]."""
        parts = cache[0, 0].split_with_sizes([layer.block_width for layer in self.layers], dim=1)

        def run(chunks: Sequence[Chunk]) -> Tensor:
            batch = Batch.of(chunks, cache.device, tables=tables)
            remaining = iter(parts)

            def next_layer(queries: Tensor, keys: Tensor, values: Tensor, attention: Attention) -> Tensor:
                return attend(queries, keys, values, next(remaining), batch, attention)

            return self._forward(batch, next_layer)

        return run

    def _find_layers(self) -> list[LayerShape]:
        layers = []

        def record(queries: Tensor, keys: Tensor, values: Tensor, _: Attention) -> Tensor:
            layers.append(LayerShape(keys.shape[1], keys.shape[2], values.shape[2]))
            return queries.new_zeros(len(queries), queries.shape[1] * values.shape[2])

        self._forward(Batch.of([Chunk([0, 0], 0, [SPARE_BLOCK])], self._model.device), record)
        if not layers:
            raise RouteUnavailableError("it does not use transformers' attention interface")
        return layers

    @torch.no_grad()
    def _forward(self, batch: Batch, on_attention: Callable[[Tensor, Tensor, Tensor, Attention], Tensor]) -> Tensor:
        tokens, outputs = batch.tokens[None].long(), batch.outputs.long()
        inputs = {
            "input_ids": tokens,
            "position_ids": batch.positions[None].long(),
            "attention_mask": torch.ones_like(tokens),  # Or it would search the positions for sequences' ends.
            "use_cache": False,
        }
        previous = _on_attention.set(on_attention)
        try:
            if self._selects_outputs:
                logits: Tensor = self._model(**inputs, logits_to_keep=outputs).logits[0]
            else:
                logits = self._model(**inputs).logits[0, outputs]
        finally:
            _on_attention.reset(previous)
        return logits.float()


def stored_in_torch(attend: Attend) -> LayerAttention:
    """For an attention function that reads torch's layout of the cache."""

    def layer(queries: Tensor, keys: Tensor, values: Tensor, cache: Tensor, batch: Batch, how: Attention) -> Tensor:
        key_width = BLOCK * keys.shape[1] * keys.shape[2]
        key_pages = torch.unflatten(cache[:, :key_width], 1, (BLOCK, *keys.shape[1:]))
        value_pages = torch.unflatten(cache[:, key_width:], 1, (BLOCK, *values.shape[1:]))
        slots = (batch.slots // BLOCK, batch.slots % BLOCK)
        key_pages[slots] = keys.to(cache.dtype)
        value_pages[slots] = values.to(cache.dtype)
        return attend(queries.to(cache.dtype), key_pages, value_pages, batch, how).to(queries.dtype)

    return layer


def length_where_rope_changes(config: Any) -> int | None:
    """With `longrope`, a sequence that outgrows this length is rotated anew from its first token."""
    settings = getattr(config, "rope_parameters", None) or {}
    for each in (settings, *settings.values()):  # Some models have settings for each type of layer.
        if isinstance(each, dict) and each.get("rope_type") == "longrope":
            return int(each.get("original_max_position_embeddings", config.max_position_embeddings))
    return None


def _require_uniform_attention(config: Any, max_context: int) -> None:
    """Rules out what goes wrong only in sequences that are longer than those of the check at load."""
    if others := set(getattr(config, "layer_types", None) or ()) - LAYER_TYPES:
        raise RouteUnavailableError(f"it has layers of type {min(others)}")
    if getattr(config, "attention_chunk_size", None) or getattr(config, "attn_temperature_tuning", None):
        raise RouteUnavailableError("its attention depends on where a token is in its row")
    length = length_where_rope_changes(config)
    if length is not None and max_context > length:
        raise RouteUnavailableError(f"its RoPE changes after {length} tokens; a context of that size would avoid this")


def _mask(*_: Any, local_size: int | None = None, use_vmap: bool = False, **__: Any) -> _CausalMask:
    if use_vmap:
        raise RouteUnavailableError("it has a mask of its own")
    return _CausalMask(local_size or 0)


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: object = None,
    *,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    sliding_window: int | None = None,
    is_causal: bool | None = None,
    dropout: float = 0,
    **others: Any,
) -> tuple[Tensor, None]:
    """transformers' attention interface: [1, heads, rows, size] in, and [1, rows, heads, size] out."""
    if unknown := [name for name, given in others.items() if given is not None and name not in HARMLESS]:
        raise RouteUnavailableError(f"its attention takes {min(unknown)}")
    if not isinstance(attention_mask, _CausalMask) or is_causal is False:
        raise RouteUnavailableError("it has a mask of its own")
    attention = Attention(
        scale=query.shape[3] ** -0.5 if scaling is None else float(scaling),
        window=attention_mask.window,
        softcap=softcap or 0,
        sinks=None if s_aux is None else s_aux.float(),
    )
    queries, keys, values = (part[0].transpose(0, 1) for part in (query, key, value))
    attended = _on_attention.get()(queries, keys, values, attention)
    return attended.view(1, len(queries), queries.shape[1], -1), None


transformers.AttentionInterface.register(IMPLEMENTATION, _attention)
transformers.AttentionMaskInterface.register(IMPLEMENTATION, _mask)
