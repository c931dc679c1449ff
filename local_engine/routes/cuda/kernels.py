# mypy: disable-error-code="import-untyped, import-not-found, no-untyped-def, untyped-decorator"
"""The Triton kernels. Each computes in fp32 and rounds once, when it stores.

Sizes are compile-time constants and all else is read from tensors, so one compilation serves every batch and a CUDA
graph bakes in nothing that changes. `width_pad` and the like are a size rounded up to a power of two.
A layer's keys and values are each [slots, kv_heads, head_dim].
"""

import triton
import triton.language as tl


@triton.jit
def norm(x, weight, out, epsilon: tl.constexpr, width: tl.constexpr, width_pad: tl.constexpr):
    """Grid: (rows,)."""
    columns = tl.arange(0, width_pad)
    inside = columns < width
    at = tl.program_id(0) * width + columns
    row = tl.load(x + at, inside, 0.0).to(tl.float32)
    row *= tl.rsqrt(tl.sum(row * row) / width + epsilon)
    tl.store(out + at, row * tl.load(weight + columns, inside, 0.0).to(tl.float32), inside)


@triton.jit
def gate(gate_up, out, width: tl.constexpr, tile: tl.constexpr):
    """Grid: (rows, tiles of columns)."""
    row = tl.program_id(0)
    columns = tl.program_id(1) * tile + tl.arange(0, tile)
    inside = columns < width
    left = tl.load(gate_up + row * 2 * width + columns, inside, 0.0).to(tl.float32)
    right = tl.load(gate_up + (row * 2 + 1) * width + columns, inside, 0.0).to(tl.float32)
    tl.store(out + row * width + columns, left * tl.sigmoid(left) * right, inside)


@triton.jit
def rotate_and_store(
    qkv,
    query_norm,
    key_norm,
    rotation,
    positions,
    slots,
    queries,
    keys,
    values,
    epsilon: tl.constexpr,
    normed: tl.constexpr,
    heads: tl.constexpr,
    kv_heads: tl.constexpr,
    dim: tl.constexpr,
    dim_pad: tl.constexpr,
):
    """Grid: (rows, heads + kv_heads). A program rotates one head of a query or a key; a key's also stores the value."""
    row, head = tl.program_id(0), tl.program_id(1)
    middle: tl.constexpr = dim // 2
    columns = tl.arange(0, dim_pad)
    partners = (columns + middle) % dim
    inside = columns < dim
    source = qkv + (row * (heads + 2 * kv_heads) + head) * dim
    own = tl.load(source + columns, inside, 0.0).to(tl.float32)
    other = tl.load(source + partners, inside, 0.0).to(tl.float32)
    if normed:
        scale = tl.rsqrt(tl.sum(own * own) / dim + epsilon)
        own *= scale * _either(head < heads, query_norm, key_norm, columns, inside)
        other *= scale * _either(head < heads, query_norm, key_norm, partners, inside)
    angles = rotation + tl.load(positions + row) * dim + columns % middle
    sines = tl.load(angles + middle)
    rotated = own * tl.load(angles) + other * tl.where(columns < middle, -sines, sines)
    if head < heads:
        tl.store(queries + (row * heads + head) * dim + columns, rotated, inside)
    else:
        at = (tl.load(slots + row).to(tl.int64) * kv_heads + head - heads) * dim + columns
        tl.store(keys + at, rotated, inside)
        tl.store(values + at, tl.load(source + kv_heads * dim + columns, inside), inside)


@triton.jit
def _either(use_first, first, second, columns, inside):
    return tl.where(use_first, tl.load(first + columns, inside, 0.0), tl.load(second + columns, inside, 0.0)).to(
        tl.float32
    )


@triton.jit
def attend(
    queries,
    keys,
    values,
    positions,
    starts,
    table_starts,
    tables,
    out,
    scale: tl.constexpr,
    kv_heads: tl.constexpr,
    group: tl.constexpr,
    dim: tl.constexpr,
    dim_pad: tl.constexpr,
    block: tl.constexpr,
    tile: tl.constexpr,
    span: tl.constexpr,
):
    """Causal attention over the paged cache, with a running softmax. Grid: (tiles, sequences, kv_heads).

    A tile's rows are (token, head) pairs of one sequence that share a KV head, so prefill and decode are one kernel.
    """
    first, sequence, kv_head = tl.program_id(0) * tile, tl.program_id(1), tl.program_id(2)
    start = tl.load(starts + sequence)
    pair_count = (tl.load(starts + sequence + 1) - start) * group
    if first >= pair_count:
        return
    pairs = first + tl.arange(0, tile)
    real = pairs < pair_count
    rows = start + pairs // group
    columns = tl.arange(0, dim_pad)[None, :]
    at = ((rows * kv_heads + kv_head) * group + pairs % group)[:, None] * dim + columns
    query = tl.load(queries + at, real[:, None] & (columns < dim), 0.0)
    last_visible = tl.load(positions + rows, real, 0)
    length = tl.max(last_visible) + 1
    table = tables + tl.load(table_starts + sequence)

    peak = tl.full([tile], -float("inf"), tl.float32)
    total = tl.zeros([tile], tl.float32)
    gathered = tl.zeros([tile, dim_pad], tl.float32)
    for begin in range(0, length, span):
        seen = begin + tl.arange(0, span)
        slots = tl.load(table + seen // block, seen < length, 0).to(tl.int64) * block + seen % block
        cached = (slots * kv_heads + kv_head)[:, None] * dim + columns
        written = (seen < length)[:, None] & (columns < dim)
        scores = tl.dot(query, tl.trans(tl.load(keys + cached, written, 0.0))) * scale
        scores = tl.where(seen[None, :] <= last_visible[:, None], scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        total = total * shrink + tl.sum(weights, 1)
        gathered = tl.dot(weights.to(query.dtype), tl.load(values + cached, written, 0.0), gathered * shrink[:, None])
        peak = new_peak
    tl.store(out + at, gathered / total[:, None], real[:, None] & (columns < dim))
