/* Causal attention over the paged cache, with a running softmax.
 *
 * A query is one head of one token. A task takes up to QUERIES of them from one sequence that share a KV head,
 * so that each key and value is loaded once for all. Positions that a query may not see weigh exactly zero. */
#include "kernel.h"

enum { QUERIES = TILE, SPAN = 8 * BLOCK };

typedef struct {
    const float *query[QUERIES];
    float *out[QUERIES];
    int oldest[QUERIES], visible[QUERIES]; /* A query sees the positions from the first up to the second. */
    float peak[QUERIES], total[QUERIES];
    float weights[QUERIES][SPAN];
    const half *keys, *values; /* This KV head's, in block 0. */
    const int32_t *table;
    size_t block_stride;
    int dim;
    float scale, softcap;
} Tile;

INLINE void score(Tile *tile, int start, int length, const int count) {
    float scale = tile->scale;
    int last_block = (tile->visible[count - 1] - 1) / BLOCK;
    for (int t = 0; t < length; t += LANES) {
        size_t page = tile->table[(start + t) / BLOCK] * tile->block_stride;
        const half *keys = tile->keys + page + t % BLOCK;
        /* Blocks lie far apart, so the processor cannot guess the next one. */
        int next_block = tile->table[least((start + t) / BLOCK + 1, last_block)];
        const half *next_keys = tile->keys + next_block * tile->block_stride;
        floats even[QUERIES], odd[QUERIES]; /* Two sums, so that a few queries keep the multipliers busy. */
        UNROLLED for (int q = 0; q < count; q++) even[q] = odd[q] = splat(0);
        for (int d = 0; d < tile->dim; d += 2) {
            __builtin_prefetch(tile->values + page + d * BLOCK);
            __builtin_prefetch(next_keys + d * BLOCK);
            floats first = load_half(keys + d * BLOCK), second = load_half(keys + (d + 1) * BLOCK);
            UNROLLED for (int q = 0; q < count; q++)
                even[q] += first * tile->query[q][d], odd[q] += second * tile->query[q][d + 1];
        }
        UNROLLED for (int q = 0; q < count; q++) AT(tile->weights[q] + t) = (even[q] + odd[q]) * scale;
    }
}

INLINE floats soft_capped(floats x, float cap) {
    floats decay = exp_negative(magnitude(x) * (-2 / cap)), size = cap * (1.0f - decay) / (1.0f + decay);
    return choose(x < 0.0f, -size, size);
}

/* Turns a query's scores into weights, and rescales what it has gathered so far to the new peak. */
static void soften(Tile *tile, int q, int start, int length) {
    float *weights = tile->weights[q];
    int padded = ceil_div(length, LANES) * LANES, hidden = tile->visible[q] - start;
    if (tile->softcap)
        for (int t = 0; t < padded; t += LANES) AT(weights + t) = soft_capped(AT(weights + t), tile->softcap);
    for (int t = 0; t < least(tile->oldest[q] - start, padded); t++) weights[t] = -1e30f;
    for (int t = hidden < 0 ? 0 : hidden; t < padded; t++) weights[t] = -1e30f;
    floats peaks = splat(tile->peak[q]), totals = {0};
    for (int t = 0; t < padded; t += LANES) peaks = larger(peaks, AT(weights + t));
    float peak = lane_max(peaks), shrink = exp_negative(splat(tile->peak[q] - peak))[0];
    for (int t = 0; t < padded; t += LANES) totals += AT(weights + t) = exp_negative(AT(weights + t) - peak);
    for (int d = 0; d < tile->dim; d += LANES) AT(tile->out[q] + d) *= shrink;
    tile->total[q] = tile->total[q] * shrink + lane_sum(totals);
    tile->peak[q] = peak;
}

INLINE void gather(Tile *tile, int start, int length, const int count) {
    for (int d = 0; d < tile->dim; d += 2 * LANES) {
        floats sums[QUERIES][2];
        UNROLLED for (int q = 0; q < count; q++)
            sums[q][0] = AT(tile->out[q] + d), sums[q][1] = AT(tile->out[q] + d + LANES);
        for (int first = 0; first < length; first += BLOCK) {
            const half *value = tile->values + tile->table[(start + first) / BLOCK] * tile->block_stride + d;
            for (int t = first; t < least(first + BLOCK, length); t++, value += tile->dim) {
                floats left = load_half(value), right = load_half(value + LANES);
                UNROLLED for (int q = 0; q < count; q++)
                    sums[q][0] += left * tile->weights[q][t], sums[q][1] += right * tile->weights[q][t];
            }
        }
        UNROLLED for (int q = 0; q < count; q++)
            AT(tile->out[q] + d) = sums[q][0], AT(tile->out[q] + d + LANES) = sums[q][1];
    }
}

INLINE void attend_tile(Tile *tile, const int count) {
    int longest = tile->visible[count - 1];
    for (int start = tile->oldest[0] / SPAN * SPAN; start < longest; start += SPAN) {
        int length = least(SPAN, longest - start);
        score(tile, start, length, count);
        for (int q = 0; q < count; q++) soften(tile, q, start, length);
        gather(tile, start, length, count);
    }
    for (int q = 0; q < count; q++)
        for (int d = 0; d < tile->dim; d += LANES) AT(tile->out[q] + d) /= tile->total[q];
}

static int query_count(const Step *step, int sequence) {
    return (step->starts[sequence + 1] - step->starts[sequence]) * (step->heads / step->kv_heads);
}

static int tile_count(const Step *step, int sequence) { return ceil_div(query_count(step, sequence), QUERIES); }

static void attend(const Instruction *op, const Step *step, int task) {
    int sequence = 0, dim = step->head_dim, group = step->heads / step->kv_heads;
    while (task >= tile_count(step, sequence) * step->kv_heads) task -= tile_count(step, sequence++) * step->kv_heads;
    int kv_head = task / tile_count(step, sequence), first = task % tile_count(step, sequence) * QUERIES;
    int count = least(QUERIES, query_count(step, sequence) - first);

    Tile tile;
    tile.keys = op->keys + kv_head * BLOCK * dim, tile.values = op->values + kv_head * BLOCK * dim;
    tile.table = step->tables + step->table_starts[sequence];
    tile.block_stride = step->block_stride, tile.dim = dim, tile.scale = op->scale, tile.softcap = op->softcap;
    for (int q = 0; q < count; q++) {
        int row = step->starts[sequence] + (first + q) / group, head = kv_head * group + (first + q) % group;
        size_t offset = (size_t)row * op->in_width + head * dim;
        tile.query[q] = op->in + offset, tile.out[q] = memset(op->out + offset, 0, dim * sizeof(float));
        tile.visible[q] = step->positions[row] + 1;
        tile.oldest[q] = op->window && tile.visible[q] > op->window ? tile.visible[q] - op->window : 0;
        tile.peak[q] = op->sinks ? op->sinks[head] : -1e29f, tile.total[q] = op->sinks != NULL;
    }
    /* One copy for each count, so that the sums live in registers. */
#define WITH(n) if (n <= QUERIES && count == n) attend_tile(&tile, n)
    WITH(1); WITH(2); WITH(3); WITH(4); WITH(5); WITH(6); WITH(7); WITH(8);
}

void weir_attend(const Instruction *op, const Step *step) {
    int tiles = 0;
    for (int sequence = 0; sequence < step->sequence_count; sequence++) tiles += tile_count(step, sequence);
    in_parallel(attend, op, step, tiles * step->kv_heads);
}
