/* Cases for RoPE, head norms and attention, at every head size that the back end has. */
#include <math.h>

#include "worker/selftest/suites.h"

enum { INVERSE = 1, ACCUMULATE = 2 };

static const struct shape {
    int sequences, length, heads, kv_heads;
    struct pt_row_range queries, keys;
    bool causal;
    float sharpness; /* the standard deviation of the scores */
} shapes[] = {
    {0, 4, 1, 1, {0, 4}, {0, 4}, true, 1},
    {3, 1, 2, 2, {0, 1}, {0, 1}, true, 1},
    {2, 17, 6, 2, {0, 17}, {0, 17}, true, 1},
    {1, 64, 1, 1, {0, 64}, {0, 64}, true, 40}, /* exponentials overflow unless they are shifted */
    {1, 131, 2, 1, {0, 131}, {0, 131}, true, 1},
    {2, 70, 1, 1, {5, 63}, {5, 63}, true, 1},
    /* Ring attention's blocks: all queries with early keys, then late queries with all keys. */
    {2, 66, 2, 1, {0, 66}, {0, 33}, false, 1},
    {1, 130, 1, 1, {65, 65}, {0, 130}, false, 1},
    {1, 270, 1, 1, {2, 9}, {11, 259}, false, 2},
    {2, 40, 4, 1, {3, 35}, {3, 35}, true, 1}, /* so few keys that a kernel may split their heads */
    {7, 3, 5, 5, {0, 3}, {0, 3}, true, 1},    /* more heads than a kernel may schedule together */
};

const int *pt_tested_head_sizes(const struct pt_backend *backend)
{
    static const int any[] = {16, 80, 0}, aligned[] = {64, 128, 0};
    return backend->alignment > 1 ? aligned : any;
}

static const struct shape *shape_of(const struct pt_trial *t)
{
    return &shapes[t->shape % PT_COUNT(shapes)];
}

static int head_size_of(const struct pt_trial *t)
{
    return pt_tested_head_sizes(t->tested)[t->shape / PT_COUNT(shapes)];
}

static int64_t rows_of(const struct pt_trial *t)
{
    return (int64_t)shape_of(t)->sequences * shape_of(t)->length;
}

static int64_t width_of(const struct pt_trial *t, int heads)
{
    return (int64_t)heads * head_size_of(t);
}

static void rope(struct pt_trial *t)
{
    struct pt_rope op = {.inverse = t->mode & INVERSE};
    op.x = PT_OPERAND(t, PT_UPDATED, "x", rows_of(t), width_of(t, shape_of(t)->heads),
                      .tolerance.absolute = PT_NOISE);
    op.table =
        PT_OPERAND(t, PT_READ, "table", shape_of(t)->length, head_size_of(t), .type = PT_FP32);
    PT_CALL(t, rope, &op);
}

/* A table of draws is no rotation, which the operation does not need. */
static struct pt_head_norm head_norm_operands(struct pt_trial *t, enum pt_role saved)
{
    int64_t cols = width_of(t, shape_of(t)->heads);
    struct pt_head_norm op = {.epsilon = 0.02F};
    op.x = PT_OPERAND(t, PT_UPDATED, "x", rows_of(t), cols, .tolerance.absolute = 8 * PT_NOISE);
    op.saved = PT_OPERAND(t, saved, "saved", rows_of(t), cols, .tolerance.exact = true);
    op.weight = PT_OPERAND(t, PT_READ, "weight", 1, head_size_of(t));
    op.table =
        PT_OPERAND(t, PT_READ, "table", shape_of(t)->length, head_size_of(t), .type = PT_FP32);
    return op;
}

static void head_norm(struct pt_trial *t)
{
    struct pt_head_norm op = head_norm_operands(t, PT_WRITTEN);
    PT_CALL(t, head_norm, &op);
}

static void head_norm_backward(struct pt_trial *t)
{
    struct pt_head_norm_backward op = {.forward = head_norm_operands(t, PT_READ)};
    double terms = (double)rows_of(t) * shape_of(t)->heads;
    op.dweight = PT_OPERAND(t, PT_UPDATED, "dweight", 1, head_size_of(t), .type = PT_FP32,
                            .tolerance.absolute = 2 * PT_NOISE * terms);
    PT_CALL(t, head_norm_backward, &op);
}

static struct pt_attention_block block_operands(struct pt_trial *t)
{
    const struct shape *shape = shape_of(t);
    struct pt_attention_block block = {
        .head_size = head_size_of(t),
        .value_size = head_size_of(t),
        .scale = 1 / sqrtf((float)head_size_of(t)),
        .length = shape->length,
        .queries = shape->queries,
        .keys = shape->keys,
        .mask.offset = shape->causal ? 0 : shape->length,
    };
    block.q = PT_OPERAND(t, PT_READ, "q", rows_of(t), width_of(t, shape->heads),
                         .spread = 3 * shape->sharpness);
    block.k = PT_OPERAND(t, PT_READ, "k", rows_of(t), width_of(t, shape->kv_heads));
    block.v = PT_OPERAND(t, PT_READ, "v", rows_of(t), width_of(t, shape->kv_heads));
    return block;
}

/* The error of a score, which is the relative error of its probability. */
static double score_noise(const struct pt_trial *t)
{
    return 16 * PT_NOISE * shape_of(t)->sharpness;
}

/* What `accumulate` adds to. Every fifth row has seen no block yet. */
static float earlier_sum(const struct pt_trial *t, int64_t row, int64_t col, float draw)
{
    (void)t, (void)col;
    return row % 5 == 1 ? 0 : draw / 8;
}

static float earlier_lse(const struct pt_trial *t, int64_t row, int64_t col, float draw)
{
    (void)t, (void)col;
    return row % 5 == 1 ? -INFINITY : 3 + 3 * draw;
}

/*
 * Tensor cores take the probabilities, and their gradients, in the compute type. Those roundings
 * add up to a normal error of 2^-9 of the head's typical element, and 8 times that is allowed.
 */
static struct pt_tensor result(struct pt_trial *t, const char *name, int heads)
{
    bool accumulate = t->mode & ACCUMULATE;
    struct pt_tolerance tolerance = {
        .absolute = score_noise(t),
        .of_span = t->tested->compute_type == PT_BF16 ? 0x1p-6 : score_noise(t),
        .span = head_size_of(t),
    };
    return PT_OPERAND(t, accumulate ? PT_UPDATED : PT_WRITTEN, name, rows_of(t), width_of(t, heads),
                      .type = accumulate ? PT_FP32 : PT_NO_DTYPE, .value = earlier_sum,
                      .tolerance = tolerance);
}

static void attention(struct pt_trial *t)
{
    struct pt_attention op = {.block = block_operands(t), .accumulate = t->mode & ACCUMULATE};
    op.out = result(t, "out", shape_of(t)->heads);
    op.lse = PT_OPERAND(t, op.accumulate ? PT_UPDATED : PT_WRITTEN, "lse", rows_of(t),
                        shape_of(t)->heads, .type = PT_FP32, .packed = true, .value = earlier_lse,
                        .tolerance.absolute = score_noise(t));
    PT_CALL(t, attention, &op);
}

static void attention_backward(struct pt_trial *t)
{
    const struct shape *shape = shape_of(t);
    struct pt_attention_backward op = {.block = block_operands(t),
                                       .accumulate = t->mode & ACCUMULATE};
    op.out = PT_OPERAND(t, PT_READ, "out", rows_of(t), width_of(t, shape->heads));
    op.dout = PT_OPERAND(t, PT_READ, "dout", rows_of(t), width_of(t, shape->heads));
    op.lse =
        PT_OPERAND(t, PT_READ, "lse", rows_of(t), shape->heads, .type = PT_FP32, .packed = true);
    if (t->on_reference) {
        /* Unless it is causal, the block is only a part of the attention. */
        struct pt_attention whole = {.block = op.block, .out = op.out, .lse = op.lse};
        if (!shape->causal)
            whole.block.keys = (struct pt_row_range){0, shape->length};
        PT_CALL(t, attention, &whole);
        pt_trial_freeze(t);
    }
    op.delta = PT_OPERAND(t, PT_WRITTEN, "delta", rows_of(t), shape->heads, .type = PT_FP32,
                          .packed = true, .accept = pt_accept_anything);
    op.dq = result(t, "dq", shape->heads);
    op.dk = result(t, "dk", shape->kv_heads);
    op.dv = result(t, "dv", shape->kv_heads);
    PT_CALL(t, attention_backward, &op);
}

const struct pt_suite pt_attention_suites[] = {
    {"rope", rope, PT_COUNT(shapes), .each_head_size = true,
     .modes = {{"forward", 0}, {"inverse", INVERSE}}},
    {"head_norm", head_norm, PT_COUNT(shapes), .each_head_size = true, .modes = {{"plain", 0}}},
    {"head_norm_backward", head_norm_backward, PT_COUNT(shapes), .each_head_size = true,
     .modes = {{"plain", 0}}},
    {"attention", attention, PT_COUNT(shapes), .each_head_size = true,
     .modes = {{"plain", 0}, {"accumulate", ACCUMULATE}}},
    {"attention_backward", attention_backward, PT_COUNT(shapes), .each_head_size = true,
     .modes = {{"plain", 0}, {"accumulate", ACCUMULATE}}},
    {0},
};
