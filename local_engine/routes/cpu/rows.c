/* The operations that work on one row at a time. Every width is a multiple of LANES. */
#include <math.h>

#include "kernel.h"

static void normalize(float *out, const float *x, const float *weight, int width, float epsilon) {
    floats squares = {0};
    for (int i = 0; i < width; i += LANES) squares += AT(x + i) * AT(x + i);
    float scale = 1 / sqrtf(lane_sum(squares) / width + epsilon);
    for (int i = 0; i < width; i += LANES) AT(out + i) = AT(x + i) * scale * AT(weight + i);
}

static void norm_row(const Instruction *op, const Step *step, int row) {
    size_t offset = (size_t)row * op->in_width;
    normalize(op->out + offset, op->in + offset, op->weight, op->in_width, step->epsilon);
}

static void gate_row(const Instruction *op, const Step *step, int row) {
    (void)step;
    const float *gate = op->in + (size_t)row * op->in_width, *up = gate + op->out_width;
    float *out = op->out + (size_t)row * op->out_width;
    for (int i = 0; i < op->out_width; i += LANES) {
        floats x = AT(gate + i), decay = exp_negative(-magnitude(x));
        AT(out + i) = x * choose(x < 0.0f, decay, splat(1)) / (1.0f + decay) * AT(up + i);
    }
}

static void select_row(const Instruction *op, const Step *step, int row) {
    size_t width = op->in_width;
    memcpy(op->out + row * width, op->in + step->outputs[row] * width, width * sizeof(float));
}

static void rotate_head(float *out, const float *x, const float *norm, const Step *step, int row) {
    if (!step->rotation) {
        memcpy(out, x, step->head_dim * sizeof(float));
        return;
    }
    int middle = step->head_dim / 2;
    const float *cosines = step->rotation + (size_t)step->positions[row] * step->head_dim, *sines = cosines + middle;
    if (norm) {
        normalize(out, x, norm, step->head_dim, step->epsilon);
        x = out;
    }
    for (int i = 0; i < middle; i += LANES) {
        floats low = AT(x + i), high = AT(x + middle + i);
        AT(out + i) = low * AT(cosines + i) - high * AT(sines + i);
        AT(out + middle + i) = high * AT(cosines + i) + low * AT(sines + i);
    }
}

static void rotate_and_store_row(const Instruction *op, const Step *step, int row) {
    int dim = step->head_dim, block = step->slots[row] / BLOCK, offset = step->slots[row] % BLOCK;
    const float *x = op->in + (size_t)row * op->in_width;
    for (int head = 0; head < step->heads; head++, x += dim)
        rotate_head(op->out + (size_t)row * op->out_width + head * dim, x, op->query_norm, step, row);
    for (int head = 0; head < step->kv_heads; head++, x += dim) {
        size_t page = (size_t)block * step->block_stride + head * BLOCK * dim;
        float key[dim];
        half narrow[dim];
        rotate_head(key, x, op->key_norm, step, row);
        for (int i = 0; i < dim; i += LANES) {
            store_half(narrow + i, AT(key + i));
            store_half(op->values + page + offset * dim + i, AT(x + step->kv_heads * dim + i));
        }
        for (int i = 0; i < dim; i++) op->keys[page + i * BLOCK + offset] = narrow[i];
    }
}

/* Neighbouring tokens share cache lines of a block's keys, so one thread stores a block's worth of rows. */
static void rotate_and_store_rows(const Instruction *op, const Step *step, int task) {
    for (int row = task * BLOCK; row < least((task + 1) * BLOCK, step->token_count); row++)
        rotate_and_store_row(op, step, row);
}

void weir_norm(const Instruction *op, const Step *step) { each_row(norm_row, op, step); }
void weir_gate(const Instruction *op, const Step *step) { each_row(gate_row, op, step); }
void weir_select(const Instruction *op, const Step *step) { each_row(select_row, op, step); }

void weir_rotate_and_store(const Instruction *op, const Step *step) {
    if (step->token_count > 2 * BLOCK)
        in_parallel(rotate_and_store_rows, op, step, ceil_div(step->token_count, BLOCK));
    else
        each_row(rotate_and_store_row, op, step);
}
