/* Cases for RoPE, QK norm and attention. */
#include <math.h>

#include "worker/tools/selftest/case.h"

enum {
    INVERSE = 1,
    POSITIONS = 2,
    ACCUMULATE = 4,
    LIBRARY = 8,
    PARTIAL = 16,
    INTERLEAVED = 32,
    CENTERED = 64,
    NO_TABLE = 128
};

/* Half of a head of 8, 72 or 248 is not a multiple of 8, and 72, 96 and 248 leave lanes idle. */
static const struct rope_shape {
    int sequences, length, heads, head_dim;
} rope_shapes[] = {
    {0, 4, 1, 64}, {3, 1, 2, 128}, {2, 17, 6, 64}, {1, 131, 2, 128}, {7, 3, 5, 64},   {2, 70, 3, 8},
    {2, 9, 3, 16}, {1, 37, 3, 72}, {2, 11, 5, 96}, {1, 13, 3, 248},  {2, 10, 2, 256},
};

static const struct rope_shape *rope_shape_of(const struct pt_case *t)
{
    return &rope_shapes[t->shape];
}

static int64_t rope_rows(const struct pt_case *t)
{
    return (int64_t)rope_shape_of(t)->sequences * rope_shape_of(t)->length;
}

static int64_t rope_cols(const struct pt_case *t)
{
    return (int64_t)rope_shape_of(t)->heads * rope_shape_of(t)->head_dim;
}

/* A table of draws is no rotation, which the operations do not need. */
static struct pt_tensor rope_table(struct pt_case *t)
{
    const struct rope_shape *shape = rope_shape_of(t);
    return PT_OPERAND(t, PT_READ, "table", shape->length, shape->head_dim, .type = PT_FP32);
}

static float any_position(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)row, (void)col;
    return (float)floor((draw + 1.0) / 2 * rope_shape_of(t)->length);
}

static struct pt_tensor rope_positions(struct pt_case *t)
{
    if (!(t->mode & POSITIONS))
        return (struct pt_tensor){0};
    return PT_OPERAND(t, PT_READ, "positions", 1, rope_rows(t), .type = PT_INT32, .packed = true,
                      .value = any_position);
}

static void rope(struct pt_case *t)
{
    struct pt_rope op = {.inverse = t->mode & INVERSE, .interleaved = t->mode & INTERLEAVED};
    int64_t cols = rope_cols(t);
    if (t->mode & PARTIAL) {
        op.first = 8 * (t->shape % 3);
        op.head_dim = rope_shape_of(t)->head_dim + 16;
        cols = (int64_t)rope_shape_of(t)->heads * op.head_dim;
    }
    op.x = PT_OPERAND(t, PT_UPDATED, "x", rope_rows(t), cols, .tolerance.absolute = PT_NOISE);
    op.table = rope_table(t);
    op.positions = rope_positions(t);
    PT_CALL(t, rope, &op);
}

static struct pt_qk_norm qk_norm_operands(struct pt_case *t, enum pt_operand_role saved)
{
    int64_t rows = rope_rows(t), cols = rope_cols(t);
    struct pt_qk_norm op = {.epsilon = 0.02F, .zero_centered = t->mode & CENTERED};
    op.x = PT_OPERAND(t, PT_UPDATED, "x", rows, cols, .tolerance.absolute = 8 * PT_NOISE);
    op.saved = PT_OPERAND(t, saved, "saved", rows, cols, .tolerance.exact = true);
    op.weight = PT_OPERAND(t, PT_READ, "weight", 1, rope_shape_of(t)->head_dim);
    if (!(t->mode & NO_TABLE))
        op.table = rope_table(t);
    op.positions = rope_positions(t);
    return op;
}

static void qk_norm(struct pt_case *t)
{
    struct pt_qk_norm op = qk_norm_operands(t, PT_WRITTEN);
    PT_CALL(t, qk_norm, &op);
}

static void qk_norm_backward(struct pt_case *t)
{
    const struct rope_shape *shape = rope_shape_of(t);
    struct pt_qk_norm_backward op = {.forward = qk_norm_operands(t, PT_READ)};
    double terms = (double)rope_rows(t) * shape->heads;
    op.dweight = PT_OPERAND(t, PT_UPDATED, "dweight", 1, shape->head_dim, .type = PT_FP32,
                            .tolerance.absolute = 2 * PT_NOISE * terms);
    PT_CALL(t, qk_norm_backward, &op);
}

/* Lengths of documents, then 0. They repeat along the rows, across the ends of sequences. */
static const int mixed[] = {1, 1, 37, 1, 90, 5, 0}, single[] = {1, 0}, few[] = {3, 20, 1, 0},
                 lengthy[] = {150, 0};

static const struct attention_shape {
    int head_dim, value_size, sequences, length, heads, kv_heads;
    struct pt_row_range queries, keys;
    int offset, window;
    const int *documents;
    bool sinks;
    float scale;     /* if left out, 1 / sqrt(head_dim) */
    float sharpness; /* the standard deviation of the scores; if left out, 1 */
    bool low;        /* every score is near -120, so that e^-lse overflows */
    bool dropout;
    bool library; /* tried through the backend's library too, which compiles for each */
} shapes[] = {
    /* Causal. */
    {64, 64, 0, 4, 1, 1, {0, 4}, {0, 4}, .offset = 0},
    {128, 128, 3, 1, 2, 2, {0, 1}, {0, 1}, .offset = 0},
    {128, 128, 2, 17, 6, 2, {0, 17}, {0, 17}, .offset = 0},
    {64, 64, 1, 131, 2, 1, {0, 131}, {0, 131}, .offset = 0},
    {128, 128, 1, 131, 2, 1, {0, 131}, {0, 131}, .offset = 0, .library = true},
    {64, 64, 2, 70, 1, 1, {5, 63}, {5, 63}, .offset = 0},
    /* Exponentials overflow unless they are shifted. */
    {128, 128, 1, 64, 1, 1, {0, 64}, {0, 64}, .sharpness = 40},
    /* So few keys that a kernel may split their heads; more heads than it schedules together. */
    {64, 64, 2, 40, 4, 1, {3, 35}, {3, 35}, .offset = 0},
    {64, 64, 7, 3, 5, 5, {0, 3}, {0, 3}, .offset = 0},
    /* Ring attention's blocks: all queries with early keys, then late queries with all keys. */
    {64, 64, 2, 66, 2, 1, {0, 66}, {0, 33}, .offset = 66, .library = true},
    {128, 128, 1, 130, 1, 1, {65, 65}, {0, 130}, .offset = 129},
    {128, 128, 1, 270, 1, 1, {2, 9}, {11, 259}, .offset = 270, .sharpness = 2},
    /* The diagonal starts inside a tile, and the last keys are later than every query. */
    {64, 64, 1, 200, 1, 1, {7, 50}, {0, 200}, .offset = 21},
    /* Windows: whole tiles are behind one, and another holds only the query. */
    {64, 64, 1, 270, 1, 1, {0, 270}, {0, 270}, .window = 70, .library = true},
    {128, 128, 1, 40, 1, 1, {0, 40}, {0, 40}, .window = 1},
    /* Nobody sees the first 140 keys, and from the 60th on the queries see nothing. */
    {128, 128, 1, 200, 2, 1, {50, 140}, {0, 200}, .offset = 200, .window = 61},
    /* Nobody sees anything but the sinks. */
    {64, 64, 1, 20, 2, 1, {0, 20}, {0, 20}, .offset = 50, .window = 9, .sinks = true},
    /* Documents: of many lengths, of one token, and one that began before the queries. */
    {128, 128, 1, 200, 1, 1, {0, 200}, {0, 200}, .documents = mixed, .library = true},
    {64, 64, 2, 35, 1, 1, {0, 35}, {0, 35}, .documents = single},
    {64, 64, 2, 280, 1, 1, {140, 140}, {0, 140}, .offset = 140, .documents = lengthy},
    /* Sinks, a scale, and then everything at once. */
    {64, 64, 2, 33, 3, 1, {1, 31}, {1, 31}, .sinks = true, .library = true},
    {128, 128, 1, 33, 1, 1, {0, 33}, {0, 33}, .scale = 1},
    {64, 64, 2, 150, 2, 1, {9, 135}, {3, 141}, 6, 45, mixed, true, .scale = 0.3F},
    /* Other heads: each width of tile, filled and padded, with either size the larger. */
    {8, 8, 2, 19, 2, 1, {0, 19}, {0, 19}, .sinks = true},
    {72, 72, 1, 35, 3, 3, {0, 35}, {0, 35}, .documents = few},
    {96, 40, 1, 35, 4, 2, {0, 35}, {0, 35}, .window = 20},
    {192, 128, 1, 70, 2, 1, {0, 70}, {0, 70}, .offset = 0, .library = true},
    {136, 24, 1, 40, 2, 2, {5, 33}, {0, 40}, 5, 17, few, .sinks = true},
    {256, 256, 1, 70, 1, 1, {0, 70}, {0, 70}, .window = 50},
    {56, 200, 1, 20, 2, 1, {0, 20}, {0, 20}, .documents = few, .sinks = true},
    /* A ring's block on the diagonal, with all that a library can do there. */
    {64, 64, 2, 96, 2, 1, {48, 48}, {48, 48}, 0, 17, few, true, .scale = 0.3F, .library = true},
    /* The keys fill half of a tile of 128. */
    {64, 64, 1, 128, 1, 1, {64, 64}, {0, 64}, .offset = 64, .low = true, .library = true},
    /* Dropout: in each width of tile, with split heads, and in a ring's block. */
    {64, 64, 2, 40, 4, 1, {3, 35}, {3, 35}, .sinks = true, .dropout = true},
    {128, 128, 1, 150, 2, 1, {0, 150}, {0, 150}, .dropout = true},
    {72, 40, 2, 140, 2, 2, {70, 70}, {5, 135}, .offset = 135, .dropout = true},
    {192, 128, 1, 70, 2, 1, {0, 70}, {0, 70}, .window = 50, .dropout = true},
    {256, 256, 1, 70, 1, 1, {0, 70}, {0, 70}, .documents = few, .dropout = true},
    /* Training: Qwen2.5-1.5B's heads, and a long sequence of packed documents. */
    {128, 128, 4, 1024, 12, 2, {0, 1024}, {0, 1024}, .library = true},
    {64, 64, 1, 4096, 8, 2, {0, 4096}, {0, 4096}, .documents = mixed, .library = true},
};
enum { LARGE_SHAPES = 2 };

static const struct attention_shape *shape_of(const struct pt_case *t)
{
    return &shapes[t->shape];
}

/* A library gets each shape once, in the form in which the worker would give it. */
static bool accumulates(const struct pt_case *t)
{
    const struct attention_shape *shape = shape_of(t);
    return t->mode & LIBRARY ? shape->offset || shape->queries.first > 1 : t->mode & ACCUMULATE;
}

static int64_t rows_of(const struct pt_case *t)
{
    return (int64_t)shape_of(t)->sequences * shape_of(t)->length;
}

static int position_of(const struct attention_shape *shape, int64_t row)
{
    for (const int *length = shape->documents;;
         length = length[1] ? length + 1 : shape->documents) {
        if (row < *length)
            return (int)row;
        row -= *length;
    }
}

static float position(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)row, (void)draw;
    return (float)position_of(shape_of(t), col);
}

static struct pt_attention_mask mask_operands(struct pt_case *t)
{
    const struct attention_shape *shape = shape_of(t);
    struct pt_attention_mask mask = {.offset = shape->offset, .window = shape->window};
    if (!shape->documents)
        return mask;
    mask.positions = PT_OPERAND(t, PT_READ, "positions", 1, rows_of(t), .type = PT_INT32,
                                .packed = true, .value = position);
    mask.documents = shape->sequences;
    for (int64_t row = 0; row < rows_of(t); row++)
        mask.documents += position_of(shape, row) == 0;
    return mask;
}

static float sharpness_of(const struct attention_shape *shape)
{
    return shape->sharpness ? shape->sharpness : 1;
}

static float low_query(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)row;
    return col ? 3 * draw : -120 * sqrtf((float)shape_of(t)->head_dim);
}

static float low_key(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)t, (void)row;
    return col ? draw : 1;
}

/* Draws have a variance of 1 / 3, and q is spread so that the scores have their sharpness. */
static struct pt_attention_block block_operands(struct pt_case *t)
{
    const struct attention_shape *shape = shape_of(t);
    float usual = 1 / sqrtf((float)shape->head_dim);
    struct pt_attention_block block = {
        .head_dim = shape->head_dim,
        .value_size = shape->value_size,
        .scale = shape->scale ? shape->scale : usual,
        .length = shape->length,
        .queries = shape->queries,
        .keys = shape->keys,
        .mask = mask_operands(t),
    };
    int64_t rows = rows_of(t), heads = shape->heads, kv_heads = shape->kv_heads;
    block.q = PT_OPERAND(t, PT_READ, "q", rows, heads * shape->head_dim,
                         .spread = 3 * sharpness_of(shape) * usual / block.scale,
                         .value = shape->low ? low_query : NULL);
    block.k = PT_OPERAND(t, PT_READ, "k", rows, kv_heads * shape->head_dim,
                         .value = shape->low ? low_key : NULL);
    block.v = PT_OPERAND(t, PT_READ, "v", rows, kv_heads * shape->value_size);
    if (shape->sinks)
        block.sinks =
            PT_OPERAND(t, PT_READ, "sinks", 1, heads, .packed = true, .center = 1, .spread = 2);
    if (shape->dropout) {
        block.dropout = (struct pt_dropout_mask){0.25F, 0xfedcba987654321U, 11, {21, {100, 700}}};
        block.key_places = (struct pt_places){13, {40, 300}};
        block.first_head = 6;
    }
    return block;
}

/* The error of a score, which is the relative error of its probability. */
static double score_noise(const struct pt_case *t)
{
    return 16 * PT_NOISE * (shape_of(t)->low ? 40 : sharpness_of(shape_of(t)));
}

/* What `accumulate` adds to. Every fifth row has seen no block yet. */
static float earlier_sum(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)t, (void)col;
    return row % 5 == 1 ? 0 : draw / 8;
}

static float earlier_lse(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)t, (void)col;
    return row % 5 == 1 ? -INFINITY : 3 + 3 * draw;
}

/*
 * Tensor cores take the probabilities, and their gradients, in the compute type. Those roundings
 * add up to a normal error of 2^-9 of the head's typical element, and 8 times that is allowed.
 * Where a query sees one key, dq and dk are nothing but the error of the difference of two equal
 * dot products, which tensor cores truncate. A larger scale than usual magnifies that in dq.
 * A library also rounds each query head's term of dk and dv, and what is added to an fp32 sum.
 */
static struct pt_tensor result(struct pt_case *t, const char *name, int heads, int size)
{
    const struct attention_shape *shape = shape_of(t);
    bool accumulate = accumulates(t);
    struct pt_tolerance tolerance = {
        .absolute = score_noise(t) * fmax(1, shape->scale * sqrt(shape->head_dim)),
        .of_span = t->tested->compute_type == PT_BF16 ? 0x1p-6 : score_noise(t),
        .span = size,
        .relative = t->mode & LIBRARY ? 0x1p-7 : 0,
    };
    return PT_OPERAND(t, accumulate ? PT_UPDATED : PT_WRITTEN, name, rows_of(t),
                      (int64_t)heads * size, .type = accumulate ? PT_FP32 : PT_NO_DTYPE,
                      .value = earlier_sum, .tolerance = tolerance);
}

static bool is_skipped(struct pt_case *t)
{
    t->skipped |= t->mode & LIBRARY && !(shape_of(t)->library && t->tested->library);
    return t->skipped;
}

static bool wants_library(const struct pt_case *t)
{
    return t->mode & LIBRARY && !t->on_reference && t->failure.status == PT_OK;
}

static const struct pt_library_request request = {.most_workspace = INT64_MAX};

static struct pt_tensor workspace_for(struct pt_case *t, const struct pt_library_choice *choice)
{
    pt_case_expect_library(t, choice);
    return pt_case_scratch(t, choice->workspace);
}

static void attention(struct pt_case *t)
{
    if (is_skipped(t))
        return;
    const struct attention_shape *shape = shape_of(t);
    struct pt_attention op = {.block = block_operands(t), .accumulate = accumulates(t)};
    op.out = result(t, "out", shape->heads, shape->value_size);
    op.lse = PT_OPERAND(t, op.accumulate ? PT_UPDATED : PT_WRITTEN, "lse", rows_of(t), shape->heads,
                        .type = PT_FP32, .packed = true, .value = earlier_lse,
                        .tolerance.absolute = score_noise(t));
    if (wants_library(t)) {
        struct pt_library_choice choice;
        t->tested->library->prepare_attention(t->side.device, &op, &request, &choice);
        op.block.workspace = workspace_for(t, &choice);
    }
    PT_CALL(t, attention, &op);
}

/* A block with an offset is only a part of the attention. In the other, every query sees a few. */
static void attend_for_backward(struct pt_case *t, const struct pt_attention_backward *op)
{
    struct pt_attention part = {.block = op->block, .out = op->out, .lse = op->lse};
    PT_CALL(t, attention, &part);
    if (op->block.mask.offset) {
        part.accumulate = true;
        part.block.keys = (struct pt_row_range){0, 9};
        part.block.mask = (struct pt_attention_mask){.offset = 9};
        part.block.sinks = (struct pt_tensor){0};
        PT_CALL(t, attention, &part);
    }
    pt_case_freeze(t);
}

static void attention_backward(struct pt_case *t)
{
    if (is_skipped(t))
        return;
    const struct attention_shape *shape = shape_of(t);
    int64_t rows = rows_of(t), cols = (int64_t)shape->heads * shape->value_size;
    struct pt_attention_backward op = {.block = block_operands(t), .accumulate = accumulates(t)};
    op.out = PT_OPERAND(t, PT_READ, "out", rows, cols);
    op.dout = PT_OPERAND(t, PT_READ, "dout", rows, cols);
    op.lse = PT_OPERAND(t, PT_READ, "lse", rows, shape->heads, .type = PT_FP32, .packed = true);
    if (t->on_reference)
        attend_for_backward(t, &op);
    op.delta = PT_OPERAND(t, PT_WRITTEN, "delta", rows, shape->heads, .type = PT_FP32,
                          .packed = true, .accept = pt_accept_anything);
    op.dq = result(t, "dq", shape->heads, shape->head_dim);
    /* With low scores, dk's first column is a sum of huge terms that may cancel: dq is the test. */
    op.dk = shape->low ? PT_OPERAND(t, PT_UPDATED, "dk", rows, op.block.k.cols,
                                    .type = op.accumulate ? PT_FP32 : PT_NO_DTYPE,
                                    .accept = pt_accept_anything)
                       : result(t, "dk", shape->kv_heads, shape->head_dim);
    op.dv = result(t, "dv", shape->kv_heads, shape->value_size);
    if (shape->sinks)
        op.dsinks = PT_OPERAND(t, PT_UPDATED, "dsinks", 1, shape->heads, .type = PT_FP32,
                               .packed = true, .tolerance.absolute = 2 * PT_NOISE * (double)rows);
    if (wants_library(t)) {
        struct pt_library_choice choice;
        t->tested->library->prepare_attention_backward(t->side.device, &op, &request, &choice);
        op.block.workspace = workspace_for(t, &choice);
    }
    PT_CALL(t, attention_backward, &op);
}

const struct pt_suite pt_rope_suite = {rope, PT_COUNT(rope_shapes),
                                       .modes = {{"forward", 0},
                                                 {"inverse", INVERSE},
                                                 {"positions", POSITIONS},
                                                 {"partial", PARTIAL},
                                                 {"interleaved", INTERLEAVED},
                                                 {"partial, interleaved, inverse, positions",
                                                  PARTIAL | INTERLEAVED | INVERSE | POSITIONS}}};
const struct pt_suite pt_qk_norm_suite = {qk_norm, PT_COUNT(rope_shapes),
                                          .modes = {{"plain", 0},
                                                    {"positions", POSITIONS},
                                                    {"zero-centered", CENTERED},
                                                    {"no table", NO_TABLE}}};
const struct pt_suite pt_qk_norm_backward_suite = {qk_norm_backward, PT_COUNT(rope_shapes),
                                                   .modes = {{"plain", 0},
                                                             {"positions", POSITIONS},
                                                             {"zero-centered", CENTERED},
                                                             {"no table", NO_TABLE}}};
const struct pt_suite pt_attention_suite = {
    attention, PT_COUNT(shapes), .short_shapes = {2, 20, 32}, .large_shapes = LARGE_SHAPES,
    .modes = {{"accumulate", ACCUMULATE}, {"plain", 0}}};
const struct pt_suite pt_attention_backward_suite = {
    attention_backward, PT_COUNT(shapes), .short_shapes = {2, 20, 32}, .large_shapes = LARGE_SHAPES,
    .modes = {{"accumulate", ACCUMULATE}, {"plain", 0}}};
const struct pt_suite pt_cudnn_suite = {attention, PT_COUNT(shapes), .large_shapes = LARGE_SHAPES,
                                        .library = true, .modes = {{"forward", LIBRARY}}};
const struct pt_suite pt_cudnn_backward_suite = {attention_backward, PT_COUNT(shapes),
                                                 .large_shapes = LARGE_SHAPES, .library = true,
                                                 .modes = {{"backward", LIBRARY}}};
