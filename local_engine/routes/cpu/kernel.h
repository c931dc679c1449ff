/* What the kernel's files share with each other and with `library.py`, which mirrors both structs.
 *
 * A program is a list of instructions, recorded once from the model's definition. A step runs it on one batch.
 * The arithmetic for a row never depends on the other rows or on the threads, so results are the same bit for bit
 * however requests are batched. */
#pragma once
#include <stddef.h>

#include "simd.h"

enum { BLOCK = 16 }; /* Tokens in a block of the KV cache. */

typedef struct {
    int32_t heads, kv_heads, head_dim;
    int32_t block_stride; /* Values from one block of keys to the next. */
    float epsilon;
    const float *rotation; /* [position][head_dim]: cosines, then sines. Null if keys come rotated. */
    void *scratch;         /* Room for the quantized input of any matrix. */
    int32_t token_count, output_count, sequence_count;
    const int32_t *tokens, *positions, *slots, *outputs, *starts, *table_starts, *tables; /* See `Batch`. */
} Step;

typedef struct Instruction Instruction;
struct Instruction {
    void (*run)(const Instruction *, const Step *);
    const float *in; /* [rows][in_width] */
    float *out;      /* [rows][out_width] */
    int32_t in_width, out_width;
    int32_t outputs_only; /* It has a row for each wanted output, not for each token. */
    int32_t accumulate;
    int32_t window;       /* For attention. See `Attention`. */
    float scale, softcap;
    const void *weight;
    const float *bias, *query_norm, *key_norm, *sinks;
    half *keys;   /* [block][kv_head][head_dim][BLOCK], so that a vector holds one dimension of many tokens */
    half *values; /* [block][kv_head][BLOCK][head_dim] */
};

INLINE int row_count(const Instruction *op, const Step *step) {
    return op->outputs_only ? step->output_count : step->token_count;
}

typedef void Task(const Instruction *, const Step *, int index);

int thread_count(void);
/* Calls `task` for each index below `count`, on whichever threads are free, and returns when all are done. */
void in_parallel(Task *task, const Instruction *op, const Step *step, int count);
/* The same for each row, or on this thread alone when the rows are too few to be worth sharing. */
void each_row(Task *task, const Instruction *op, const Step *step);
