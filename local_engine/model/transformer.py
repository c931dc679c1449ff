"""The engine's own definition of Llama, Mistral, Qwen2 and Qwen3.

They differ only in which tensors they have: Qwen2 adds biases, and Qwen3 normalizes queries and keys.
The definition is written on `Ops`, which each route implements for its own kind of matrix.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor

from local_engine.model.batch import BLOCK, Batch
from local_engine.model.checkpoint import Checkpoint, Projection
from local_engine.model.config import ModelConfig

Matrix = TypeVar("Matrix")
Matrix_contra = TypeVar("Matrix_contra", contravariant=True)
HeadNorms = tuple[Tensor, Tensor] | None


class Ops(Protocol[Matrix_contra]):
    """Every activation is [rows, width]. A layer's cache is [2, blocks, values in a block], in the route's order."""

    def embed(self, table: Matrix_contra, batch: Batch) -> Tensor: ...

    def norm(self, x: Tensor, weight: Tensor) -> Tensor: ...

    def linear(self, x: Tensor, matrix: Matrix_contra, add_to: Tensor | None = None) -> Tensor:
        """Changes `add_to` in place, if given."""

    def rotate_and_store(self, qkv: Tensor, norms: HeadNorms, cache: Tensor, batch: Batch) -> Tensor:
        """Applies RoPE, writes keys and values to the cache, and returns the queries."""

    def attend(self, queries: Tensor, cache: Tensor, batch: Batch, window: int = 0) -> Tensor:
        """With a `window`, a token sees only that many, itself included."""

    def gate(self, gate_up: Tensor) -> Tensor:
        """SiLU of the left half, times the right half."""

    def select(self, x: Tensor, batch: Batch) -> Tensor:
        """The rows that need logits."""


@dataclass(frozen=True)
class Layer(Generic[Matrix]):
    """The weights of one attention block and one feed-forward block."""

    window: int
    attention_norm: Tensor
    qkv: Matrix
    head_norms: HeadNorms
    attention_out: Matrix
    mlp_norm: Tensor
    gate_up: Matrix
    down: Matrix


@dataclass(frozen=True)
class Transformer(Generic[Matrix]):
    """The whole model's weights, and its forward pass."""

    embedding: Matrix
    layers: list[Layer[Matrix]]
    final_norm: Tensor
    head: Matrix

    def forward(self, ops: Ops[Matrix], cache: Tensor, batch: Batch) -> Tensor:
        """Logits, [outputs, vocabulary].

        A layer stores all of a batch's keys before it attends, so a chunk may use blocks that another is filling.
        """
        hidden = ops.embed(self.embedding, batch)
        for layer, layer_cache in zip(self.layers, cache, strict=True):
            qkv = ops.linear(ops.norm(hidden, layer.attention_norm), layer.qkv)
            queries = ops.rotate_and_store(qkv, layer.head_norms, layer_cache, batch)
            attended = ops.attend(queries, layer_cache, batch, layer.window)
            hidden = ops.linear(attended, layer.attention_out, add_to=hidden)
            gate_up = ops.linear(ops.norm(hidden, layer.mlp_norm), layer.gate_up)
            hidden = ops.linear(ops.gate(gate_up), layer.down, add_to=hidden)
        return ops.linear(ops.norm(ops.select(hidden, batch), self.final_norm), self.head)


def cache_shape(config: ModelConfig, blocks: int) -> tuple[int, int, int, int]:
    return config.layers, 2, blocks, BLOCK * config.kv_heads * config.head_dim


def load_transformer(
    config: ModelConfig,
    checkpoint: Checkpoint,
    prepare: Callable[[Projection], Matrix],
    dtype: torch.dtype,
    device: torch.device | str = "cpu",
) -> Transformer[Matrix]:
    hidden, inner = config.hidden, config.intermediate
    query_width, kv_width = config.heads * config.head_dim, config.kv_heads * config.head_dim

    def vector(name: str, width: int = hidden) -> Tensor:
        return checkpoint.read(f"{name}.weight", width).to(device, dtype, copy=True)

    def matrix(prefix: str, depth: int, has_bias: bool = False, **parts: int) -> Matrix:
        named = {prefix + name: columns for name, columns in parts.items()}
        return prepare(Projection(checkpoint, depth, named, has_bias))

    def layer(index: int) -> Layer[Matrix]:
        prefix = f"model.layers.{index}."
        attention, mlp = f"{prefix}self_attn.", f"{prefix}mlp."
        head_norms = None
        if config.head_norms:
            head_norms = vector(f"{attention}q_norm", config.head_dim), vector(f"{attention}k_norm", config.head_dim)
        return Layer(
            window=config.windows.get(index, 0),
            attention_norm=vector(f"{prefix}input_layernorm"),
            qkv=matrix(attention, hidden, config.qkv_bias, q_proj=query_width, k_proj=kv_width, v_proj=kv_width),
            head_norms=head_norms,
            attention_out=matrix(attention, query_width, config.attention_out_bias, o_proj=hidden),
            mlp_norm=vector(f"{prefix}post_attention_layernorm"),
            gate_up=matrix(mlp, hidden, config.mlp_bias, gate_proj=inner, up_proj=inner),
            down=matrix(mlp, inner, config.mlp_bias, down_proj=hidden),
        )

    embedding = matrix("model.", hidden, embed_tokens=config.vocabulary)
    head = embedding if config.tied else matrix("", hidden, lm_head=config.vocabulary)
    layers = [layer(index) for index in range(config.layers)]
    return Transformer(embedding, layers, vector("model.norm"), head)


def fit_to_weights(config: ModelConfig, checkpoint: Checkpoint) -> ModelConfig:
    """Refuses a checkpoint that lacks a tensor or has one to spare. Unties a head that was stored on its own."""
    if config.tied and "lm_head.weight" in checkpoint:
        shape = (config.vocabulary, config.hidden)
        head, table = checkpoint.read("lm_head.weight", *shape), checkpoint.read("model.embed_tokens.weight", *shape)
        config = replace(config, tied=head.dtype == table.dtype and torch.equal(head, table))

    def touch(projection: Projection) -> None:
        projection.weights()
        projection.bias()

    load_transformer(config, checkpoint, touch, torch.float32)
    checkpoint.require_all_read()
    return config
