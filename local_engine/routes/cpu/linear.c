/* Matrices: int8 weights times int16 inputs, each with a scale for every GROUP values.
 *
 * Decoding is bound by memory, so weights are one byte and lie in the order in which they are read. Batches are bound
 * by arithmetic, and int16 products run at twice the rate of fp32. Inputs in int8 would cost too much accuracy. */
#include "kernel.h"

enum {
    GROUP = 64,        /* GROUP * 127 * 32767 fits in an int32. */
    PANEL = 2 * LANES, /* Output columns that are computed together. */
    BAND = 64,         /* Input rows that stay in the cache while the weights stream past. */
    PREFETCH_BYTES = 2048,
    TASKS_PER_THREAD = 3,
};

/* A matrix is [panel][group] of these. */
typedef struct {
    half scales[PANEL];
    int8_t values[GROUP / 2][PANEL][2];
} Weights;

/* A quantized input is [group][row] of these. */
typedef struct {
    float scale;
    int16_t values[GROUP];
} Inputs;

size_t weir_matrix_bytes(int columns, int depth) { return sizeof(Weights) * (columns / PANEL) * (depth / GROUP); }
size_t weir_scratch_bytes(int rows, int depth) { return sizeof(Inputs) * rows * (depth / GROUP); }

INLINE float group_peak(const float *x) {
    floats peak = {0};
    for (int i = 0; i < GROUP; i += LANES) peak = larger(peak, magnitude(AT(x + i)));
    return lane_max(peak);
}

static void pack_group(Weights *to, const float *from, int depth) {
    float scales[PANEL];
    /* The margin keeps a scale from rounding down in fp16, which would push the peak past 127. */
    for (int c = 0; c < PANEL; c++) scales[c] = group_peak(from + (size_t)c * depth) / 127 * 1.001f + 0x1p-24f;
    for (int c = 0; c < PANEL; c += LANES) {
        store_half(to->scales + c, AT(scales + c));
        AT(scales + c) = load_half(to->scales + c);
    }
    for (int c = 0; c < PANEL; c++)
        for (int k = 0; k < GROUP; k += LANES) {
            ints rounded = nearest(AT(from + (size_t)c * depth + k) / scales[c]);
            for (int i = 0; i < LANES; i++) to->values[(k + i) / 2][c][i % 2] = (int8_t)rounded[i];
        }
}

void weir_pack(Weights *to, const float *from, int columns, int depth) {
    for (int column = 0; column < columns; column += PANEL)
        for (int k = 0; k < depth; k += GROUP) pack_group(to++, from + (size_t)column * depth + k, depth);
}

static void embed_row(const Instruction *op, const Step *step, int row) {
    int groups = op->out_width / GROUP, token = step->tokens[row], c = token % PANEL;
    const Weights *w = (const Weights *)op->weight + (size_t)(token / PANEL) * groups;
    float *out = op->out + (size_t)row * op->out_width;
    for (int g = 0; g < groups; g++, w++) {
        float scale = load_half(w->scales + c / LANES * LANES)[c % LANES];
        for (int k = 0; k < GROUP; k++) *out++ = scale * w->values[k / 2][c][k % 2];
    }
}

void weir_embed(const Instruction *op, const Step *step) { each_row(embed_row, op, step); }

static void quantize_row(const Instruction *op, const Step *step, int row) {
    const float *x = op->in + (size_t)row * op->in_width;
    Inputs *to = (Inputs *)step->scratch + row;
    for (int k = 0; k < op->in_width; k += GROUP, to += row_count(op, step)) {
        to->scale = group_peak(x + k) / 32767 + 1e-30f;
        float inverse = 1 / to->scale;
        for (int i = 0; i < GROUP; i += LANES)
            *(shorts *)(to->values + i) = __builtin_convertvector(nearest(AT(x + k + i) * inverse), shorts);
    }
}

/* Adds one group's products to `totals`. `height` is a constant wherever this is inlined. */
INLINE void multiply_group(floats totals[][2], const Weights *w, const Inputs *x, const int height) {
    ints sums[TILE][2];
    UNROLLED for (int r = 0; r < height; r++) sums[r][0] = sums[r][1] = (ints){0};
    _Pragma("GCC unroll 2") for (int k = 0; k < GROUP / 2; k++) {
        __builtin_prefetch((const char *)w->values[k] + PREFETCH_BYTES);
        ints left = widen(w->values[k][0]), right = widen(w->values[k][LANES]);
        UNROLLED for (int r = 0; r < height; r++) {
            int32_t pair;
            memcpy(&pair, x[r].values + 2 * k, sizeof pair);
            sums[r][0] = dot(sums[r][0], left, (ints){0} + pair);
            sums[r][1] = dot(sums[r][1], right, (ints){0} + pair);
        }
    }
    __builtin_prefetch((const char *)(w + 1) + PREFETCH_BYTES);
    UNROLLED for (int side = 0; side < 2; side++) {
        floats scales = load_half(w->scales + side * LANES);
        UNROLLED for (int r = 0; r < height; r++)
            totals[r][side] += __builtin_convertvector(sums[r][side], floats) * (scales * x[r].scale);
    }
}

INLINE void multiply_tile(const Instruction *op, const Step *step, int row, int panel, const int height) {
    int groups = op->in_width / GROUP, rows = row_count(op, step);
    const Weights *w = (const Weights *)op->weight + (size_t)panel * groups;
    const Inputs *x = (const Inputs *)step->scratch + row;
    floats totals[TILE][2];
    UNROLLED for (int r = 0; r < height; r++) totals[r][0] = totals[r][1] = splat(0);
    for (int g = 0; g < groups; g++) multiply_group(totals, w + g, x + (size_t)g * rows, height);
    for (int r = 0; r < height; r++)
        for (int side = 0; side < 2; side++) {
            int column = panel * PANEL + side * LANES;
            float *out = op->out + (size_t)(row + r) * op->out_width + column;
            if (op->bias) totals[r][side] += AT(op->bias + column);
            if (op->accumulate) totals[r][side] += AT(out);
            AT(out) = totals[r][side];
        }
}

/* A task is a band of rows times a run of neighbouring panels, so that prefetching works across panels. */
static int runs_per_band(const Instruction *op) {
    return least(op->out_width / PANEL, TASKS_PER_THREAD * thread_count());
}

static void multiply(const Instruction *op, const Step *step, int task) {
    int panels = op->out_width / PANEL, runs = runs_per_band(op), run = task % runs;
    int top = task / runs * BAND, bottom = least(top + BAND, row_count(op, step));
    for (int panel = panels * run / runs; panel < panels * (run + 1) / runs; panel++) {
        int row = top;
        for (; row + TILE <= bottom; row += TILE) multiply_tile(op, step, row, panel, TILE);
        for (; row + 4 <= bottom; row += 4) multiply_tile(op, step, row, panel, 4);
        if (bottom - row == 3) multiply_tile(op, step, row, panel, 3);
        if (bottom - row == 2) multiply_tile(op, step, row, panel, 2);
        if (bottom - row == 1) multiply_tile(op, step, row, panel, 1);
    }
}

void weir_linear(const Instruction *op, const Step *step) {
    each_row(quantize_row, op, step);
    in_parallel(multiply, op, step, ceil_div(row_count(op, step), BAND) * runs_per_band(op));
}
