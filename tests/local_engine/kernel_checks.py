"""Checks of the CUDA route that take a device: a GPU, or the CPU under Triton's interpreter."""

from dataclasses import replace
from functools import partial

import torch

from local_engine.model.batch import Batch, Chunk
from local_engine.model.transformer import cache_shape, load_transformer
from local_engine.routes.attention import Attention, torch_attention
from local_engine.routes.check import Probe
from local_engine.routes.cuda.device import Card
from local_engine.routes.cuda.ops import TritonAttention, TritonOps
from local_engine.routes.matrices import DenseMatrix
from local_engine.routes.on_cuda import fastest_correct
from local_engine.routes.torch_ops import TorchOps
from tests.local_engine.models import random_tokens, spec_of

# Heads, KV heads, head size, and whether queries and keys are normalized.
SHAPES = [(6, 2, 64, False), (4, 4, 32, True), (7, 1, 80, True), (17, 1, 16, False)]
BATCHES = {
    "decode": [Chunk([0], 0, [3]), Chunk([0], 36, [9, 1, 4]), Chunk([0], 127, [5, 12, 7, 2, 11, 6, 10, 8])],
    "mixed": [Chunk([0], 16, [9, 1]), Chunk([0] * 23, 52, [5, 12, 7, 2, 11]), Chunk([0] * 3, 0, [3])],
}
MAX_BATCH = 5
SMALL_CARD = Card(capability=86, processors=4, memory=24 << 30)  # Few splits, which the interpreter runs one by one.
# What transformers' architectures ask of attention: the sizes of keys and values, and the settings.
ATTENTIONS = {
    "window": (32, 32, Attention(0.2, window=21)),
    "soft cap": (32, 32, Attention(0.5, softcap=2.0)),
    "sinks and a window": (16, 16, Attention(0.25, window=40, sinks=torch.tensor([-1.0, 0.5, 2.0, 4.0]))),
    "wider keys": (48, 32, Attention(0.1)),
    "size 256": (256, 256, Attention(0.06)),
    "size 512": (512, 512, Attention(0.04)),
}
TOLERANCE = {torch.float32: 1e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def kernels_match_torch(folder, device, dtype, shape, batch_name):
    heads, kv_heads, dim, normed = shape
    config = spec_of(folder).config
    rope = replace(config.rope, frequencies=0.8 ** torch.arange(dim // 2))
    config = replace(config, heads=heads, kv_heads=kv_heads, head_dim=dim, rope=rope)
    rotation, batch = rope.table(128).to(device), Batch.of(BATCHES[batch_name], device)
    ours, plain, rows = TritonOps(config, rotation, SMALL_CARD), TorchOps(config, rotation), len(batch.tokens)
    generator = torch.Generator().manual_seed(0)
    close = partial(torch.testing.assert_close, atol=TOLERANCE[dtype], rtol=TOLERANCE[dtype], equal_nan=True)

    def noise(*size):
        return torch.randn(size, generator=generator).to(device, dtype)

    x, weight, gate_up = noise(rows, 200), noise(200), noise(rows, 2 * 1100)
    close(ours.norm(x, weight), plain.norm(x, weight))
    close(ours.gate(gate_up), plain.gate(gate_up))

    cache = torch.full(cache_shape(config, 13)[1:], torch.nan, dtype=dtype, device=device)
    earlier = Batch.of([Chunk([0] * chunk.start, 0, chunk.blocks, 0) for chunk in batch.chunks], device)
    plain.rotate_and_store(noise(len(earlier.tokens), (heads + 2 * kv_heads) * dim), None, cache, earlier)
    qkv, norms = noise(rows, (heads + 2 * kv_heads) * dim), (noise(dim), noise(dim)) if normed else None
    our_cache = cache.clone()
    queries = plain.rotate_and_store(qkv, norms, cache, batch).contiguous()
    close(ours.rotate_and_store(qkv, norms, our_cache, batch), queries)
    close(our_cache, cache)
    close(ours.attend(queries, cache, batch), plain.attend(queries, cache, batch), equal_nan=False)


def attention_inputs(name, chunks, device, dtype):
    """Keys and values lie in a wider cache, as they do beside other layers'."""
    key_dim, value_dim, attention = ATTENTIONS[name]
    generator, batch = torch.Generator().manual_seed(0), Batch.of(chunks, device)
    cache = torch.randn(13, 32 * (key_dim + value_dim) + 64, generator=generator).to(device, dtype)
    keys, values, _ = cache.split([32 * key_dim, 32 * value_dim, 64], dim=1)
    queries = torch.randn(len(batch.tokens), 4, key_dim, generator=generator).to(device, dtype)
    if attention.sinks is not None:
        attention = attention._replace(sinks=attention.sinks.to(device))
    return queries, keys.unflatten(1, (16, 2, key_dim)), values.unflatten(1, (16, 2, value_dim)), batch, attention


def attention_matches_torch(device, dtype, name, batch_name, processors):
    inputs = attention_inputs(name, BATCHES[batch_name], device, dtype)
    ours = TritonAttention(SMALL_CARD._replace(processors=processors))(*inputs)
    torch.testing.assert_close(ours, torch_attention(*inputs), atol=TOLERANCE[dtype], rtol=TOLERANCE[dtype])


def dense_model(spec, device, dtype):
    prepare = partial(DenseMatrix, dtype=dtype, device=device)
    model = load_transformer(spec.config, spec.checkpoint, prepare, dtype, device)
    return model, torch.empty(cache_shape(spec.config, 16), dtype=dtype, device=device)


def run_again(step):
    """Stands in for a graph. The step's batch was built at capture, so only its buffer's contents can change."""
    return step


def never_run_largest(step):
    return (lambda: None) if len(step()) == MAX_BATCH else step


def route_chosen(folder, capture, broken_op=None):
    """Which route passes the check at load, on the CPU."""
    spec = spec_of(folder, max_batch=MAX_BATCH)
    model, cache = dense_model(spec, "cpu", torch.float16)
    working = getattr(TritonOps, broken_op or "attend")
    if broken_op:
        setattr(TritonOps, broken_op, lambda *arguments: -working(*arguments))
    try:
        return fastest_correct(
            spec, model, cache, Probe(random_tokens(80)), capture, SMALL_CARD._replace(processors=1)
        )[0]
    finally:
        setattr(TritonOps, broken_op or "attend", working)
