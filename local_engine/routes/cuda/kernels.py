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
    sinks,
    positions,
    starts,
    table_starts,
    tables,
    out,
    log_totals,
    scale: tl.constexpr,
    window: tl.constexpr,
    softcap: tl.constexpr,
    has_sinks: tl.constexpr,
    kv_heads: tl.constexpr,
    group: tl.constexpr,
    dim: tl.constexpr,
    dim_pad: tl.constexpr,
    value_dim: tl.constexpr,
    value_pad: tl.constexpr,
    block: tl.constexpr,
    block_stride: tl.constexpr,
    tile: tl.constexpr,
    span: tl.constexpr,
    splits: tl.constexpr,
):
    """Causal attention over the paged cache, with a running softmax. Grid: (tiles * splits, sequences, kv_heads).

    A tile's rows are (token, head) pairs of one sequence that share a KV head, so prefill and decode are one kernel.
    Each of `splits` programs takes an equal part of the context, which it works out from `positions`, so the grid
    does not depend on the context's length. `out` is [rows, heads, splits, value_dim]. With several splits,
    `log_totals`, [rows, heads, splits], gets the logarithm of each part's weight, for `merge`.
    """
    first, split = tl.program_id(0) // splits * tile, tl.program_id(0) % splits
    sequence, kv_head = tl.program_id(1), tl.program_id(2)
    start = tl.load(starts + sequence)
    pair_count = (tl.load(starts + sequence + 1) - start) * group
    if first >= pair_count:
        return
    pairs = first + tl.arange(0, tile)
    real = pairs < pair_count
    rows, heads = start + pairs // group, kv_head * group + pairs % group
    at = rows * kv_heads * group + heads
    columns, value_columns = tl.arange(0, dim_pad)[None, :], tl.arange(0, value_pad)[None, :]
    query = tl.load(queries + at[:, None] * dim + columns, real[:, None] & (columns < dim), 0.0)
    last_visible = tl.load(positions + rows, real, 0)
    table = tables + tl.load(table_starts + sequence)

    length = tl.max(last_visible) + 1
    oldest = 0
    if window:
        oldest = tl.maximum(tl.load(positions + start + first // group) + 1 - window, 0) // span * span
    share = tl.cdiv(length - oldest, span * splits) * span
    begin_at = oldest + split * share

    peak = tl.full([tile], -1e30, tl.float32)  # Finite, so that a row that sees nothing of a span gets no NaN.
    total = tl.zeros([tile], tl.float32)
    if has_sinks:
        peak = tl.where(split == 0, tl.load(sinks + heads), peak)
        total += tl.where(split == 0, 1.0, 0.0)
    gathered = tl.zeros([tile, value_pad], tl.float32)
    for begin in range(begin_at, tl.minimum(begin_at + share, length), span):
        seen = begin + tl.arange(0, span)
        written = seen < length
        page = tl.load(table + seen // block, written, 0).to(tl.int64)[:, None] * block_stride
        in_page = (seen % block * kv_heads + kv_head)[:, None]
        key = tl.load(keys + page + in_page * dim + columns, written[:, None] & (columns < dim), 0.0)
        scores = tl.dot(query, tl.trans(key)) * scale
        if softcap > 0:
            scores = (2 * tl.sigmoid(scores * (2 / softcap)) - 1) * softcap  # A tanh.
        visible = seen[None, :] <= last_visible[:, None]
        if window:
            visible &= seen[None, :] > last_visible[:, None] - window
        scores = tl.where(visible, scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        total = total * shrink + tl.sum(weights, 1)
        inside = written[:, None] & (value_columns < value_dim)
        value = tl.load(values + page + in_page * value_dim + value_columns, inside, 0.0)
        gathered = tl.dot(weights.to(query.dtype), value, gathered * shrink[:, None])
        peak = new_peak
    total = tl.maximum(total, 1e-30)
    part = at * splits + split
    stored = real[:, None] & (value_columns < value_dim)
    tl.store(out + part[:, None] * value_dim + value_columns, gathered / total[:, None], stored)
    if splits > 1:
        tl.store(log_totals + part, peak + tl.log(total), real)


@triton.jit
def merge(parts, log_totals, out, splits: tl.constexpr, width: tl.constexpr, width_pad: tl.constexpr):
    """Weighs together what `attend` found in each split. Grid: (rows * heads,)."""
    own = tl.program_id(0) * splits + tl.arange(0, splits)
    columns = tl.arange(0, width_pad)
    logs = tl.load(log_totals + own)
    weights = tl.exp(logs - tl.max(logs))
    found = tl.load(parts + own[:, None] * width + columns[None, :], columns[None, :] < width, 0.0)
    merged = tl.sum(found * weights[:, None], 0) / tl.sum(weights)
    tl.store(out + tl.program_id(0) * width + columns, merged, columns < width)
