/* Cases for the operations on one rank's slice of the vocabulary. */
#include <math.h>

#include "worker/tools/selftest/case.h"

enum { MAX_ROWS = 300, FIRST_ID = 1000 };
enum { SPREAD, ALL_SAME };

static const struct {
    int rows, cols, entries;
} tables[] = {{0, 8, 3}, {1, 8, 1}, {4, 16, 0}, {MAX_ROWS, 24, 37}, {19, 264, 50}, {6, 4104, 2}};

/* The first and last of `count` ids and their neighbours outside, then any of those or between. */
static int32_t id_for(int64_t row, int count)
{
    const int edges[] = {0, count - 1, -1, count};
    if (row < PT_COUNT(edges))
        return FIRST_ID + edges[row];
    return FIRST_ID - 1 + (int32_t)(pt_mix64((uint64_t)row) % (uint64_t)(count + 2));
}

static struct pt_tensor id_operand(struct pt_case *t, const char *name, const int32_t *ids,
                                   int rows)
{
    return PT_OPERAND(t, PT_READ, name, 1, rows, .type = PT_INT32, .packed = true, .integers = ids);
}

static void choose_ids(const struct pt_case *t, int32_t ids[MAX_ROWS])
{
    for (int row = 0; row < MAX_ROWS; row++)
        ids[row] = id_for(t->mode == ALL_SAME ? 1 : row, tables[t->shape].entries);
}

static void embed(struct pt_case *t)
{
    int rows = tables[t->shape].rows;
    int64_t cols = pt_case_width(t, tables[t->shape].cols);
    int32_t ids[MAX_ROWS];
    choose_ids(t, ids);
    struct pt_embed op = {.ids = id_operand(t, "ids", ids, rows), .first_id = FIRST_ID};
    op.table = PT_OPERAND(t, PT_READ, "table", tables[t->shape].entries, cols);
    op.out = PT_OPERAND(t, PT_WRITTEN, "out", rows, cols, .tolerance.exact = true);
    PT_CALL(t, embed, &op);
}

static void embed_backward(struct pt_case *t)
{
    int rows = tables[t->shape].rows, entries = tables[t->shape].entries, sorted = 0;
    int64_t cols = pt_case_width(t, tables[t->shape].cols);
    int32_t ids[MAX_ROWS], order[MAX_ROWS];
    choose_ids(t, ids);
    for (int id = FIRST_ID - 1; id <= FIRST_ID + entries; id++)
        for (int row = 0; row < rows; row++)
            if (ids[row] == id)
                order[sorted++] = row;
    struct pt_embed_backward op = {.ids = id_operand(t, "ids", ids, rows), .first_id = FIRST_ID};
    op.order = id_operand(t, "order", order, rows);
    op.dout = PT_OPERAND(t, PT_READ, "dout", rows, cols);
    op.dtable = PT_OPERAND(t, PT_UPDATED, "dtable", entries, cols, .type = PT_FP32,
                           .tolerance.absolute = PT_NOISE * rows);
    PT_CALL(t, embed_backward, &op);
}

static const struct slice {
    int rows, cols, valid;
    int slices;   /* the first is this one */
    float center; /* e^100 overflows, and e^-120 is 0 */
} slices[] = {
    {0, 8, 8, 1, 0},         {1, 8, 1, 1, 0},
    {5, 16, 0, 2, 0},        {37, 72, 67, 3, 0},
    {6, 264, 256, 1, 100},   {5, 2056, 2056, 2, -120},
    {2, 50264, 50257, 4, 0}, {48, 151936, 151936, 1, 0},
};

/* Padding would swamp the rest if it were counted. */
static float logit(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)row;
    return slices[t->shape].center + (col < slices[t->shape].valid ? 3 * draw : 50);
}

/* A target beyond the valid columns is beyond the padding too. */
static float target(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)row, (void)draw;
    const struct slice *slice = &slices[t->shape];
    if (col % 5 == 4)
        return PT_IGNORED_TARGET;
    int32_t id = id_for(col, slice->valid);
    return (float)(id == FIRST_ID + slice->valid ? FIRST_ID + slice->cols : id);
}

/* The error of a log-sum-exp, which is the relative error of a probability. */
static double lse_noise(const struct pt_case *t)
{
    return PT_NOISE * (8 + fabsf(slices[t->shape].center) / 4);
}

static struct pt_logits logit_operands(struct pt_case *t, enum pt_operand_role role)
{
    const struct slice *slice = &slices[t->shape];
    struct pt_logits logits = {.first_id = FIRST_ID, .valid = slice->valid};
    logits.values =
        PT_OPERAND(t, role, "logits", slice->rows, slice->cols, .value = logit,
                   .tolerance = {.relative = lse_noise(t), .absolute = lse_noise(t) / slice->cols});
    logits.targets = PT_OPERAND(t, PT_READ, "targets", 1, slice->rows, .type = PT_INT32,
                                .packed = true, .value = target);
    return logits;
}

static void logit_stats(struct pt_case *t)
{
    struct pt_logit_stats op = {.logits = logit_operands(t, PT_READ)};
    op.stats = PT_OPERAND(t, PT_WRITTEN, "stats", op.logits.values.rows, 2, .type = PT_FP32,
                          .dense = true, .packed = true, .tolerance.absolute = lse_noise(t));
    PT_CALL(t, logit_stats, &op);
}

/* What the other slices report. The third is all padding. */
static float other_stats(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    const struct slice *slice = &slices[t->shape];
    if (row / slice->rows == 2)
        return col == 0 ? -INFINITY : 0;
    return col == 0 ? slice->center + logf((float)slice->cols) + draw : draw;
}

static void cross_entropy(struct pt_case *t)
{
    int64_t rows = slices[t->shape].rows;
    struct pt_cross_entropy op = {.logits = logit_operands(t, PT_UPDATED), .scale = 0.7F};
    op.stats = PT_OPERAND(t, PT_READ, "stats", slices[t->shape].slices * rows, 2, .type = PT_FP32,
                          .dense = true, .packed = true, .value = other_stats);
    if (t->on_reference) {
        PT_CALL(t, logit_stats, &(struct pt_logit_stats){op.logits, pt_rows(op.stats, 0, rows)});
        pt_case_freeze(t);
    }
    op.losses = PT_OPERAND(t, PT_WRITTEN, "losses", 1, rows, .type = PT_FP32, .packed = true,
                           .tolerance.absolute = lse_noise(t));
    PT_CALL(t, cross_entropy, &op);
}

const struct pt_suite pt_embed_suite = {embed, PT_COUNT(tables), .short_shapes = {4},
                                        .modes = {{"many ids", SPREAD}}};
const struct pt_suite pt_embed_backward_suite = {
    embed_backward, PT_COUNT(tables), .short_shapes = {4},
    .modes = {{"many ids", SPREAD}, {"one id", ALL_SAME}}};
const struct pt_suite pt_logit_stats_suite = {logit_stats, PT_COUNT(slices), .short_shapes = {3},
                                              .large_shapes = 1, .modes = {{"plain", 0}}};
const struct pt_suite pt_cross_entropy_suite = {cross_entropy, PT_COUNT(slices),
                                                .short_shapes = {3}, .large_shapes = 1,
                                                .modes = {{"plain", 0}}};
