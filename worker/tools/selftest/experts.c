/* Cases for routing, dispatch and the experts' matmuls. */
#include <math.h>
#include <string.h>

#include "worker/tools/selftest/case.h"

enum { TIES = 1, NOT_A_NUMBER = 2, RAW_WEIGHTS = 4, SIGMOID = 8, BIASED = 16, GROUPED = 32 };
enum { PADDED = 64, LIBRARY = 128 };
enum { WEIGHTED = 1, SPARSE = 2, ADDING = 4, TABLE = 8 };

static const struct router {
    int rows, experts, k, first_row, length, sequences, groups, top_groups;
} routers[] = {
    {0, 4, 2, 0, 4, 1, 2, 1},     {1, 1, 1, 0, 1, 1, 1, 1},     {37, 5, 2, 11, 8, 8, 5, 3},
    {131, 8, 8, 0, 131, 1, 2, 2}, {9, 33, 3, 20, 16, 2, 11, 2}, {5, 130, 40, 0, 2, 3, 2, 1},
    {3, 600, 8, 1, 2, 2, 8, 4},   {6, 96, 4, 0, 3, 2, 32, 5},
};

/*
 * Logits are equal or well apart, so that no rounding can change a choice. Sums of scores are too,
 * for the draws that the cases get.
 */
static float router_logit(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    if (t->mode & NOT_A_NUMBER && (row % 2 == 0 || col == row % 3))
        return NAN;
    float center = row % 4 == 3 ? 100 : 0; /* overflows unless it is shifted */
    /* In row 2 every sigmoid is 0. Elsewhere, those of x and -x would sum to twice that of 0. */
    if (t->mode & SIGMOID)
        center += row == 2 ? -200 : 0.25F;
    return center + (t->mode & TIES ? roundf(draw) : roundf(draw * 1024) / 256);
}

static float logit_bias(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)t, (void)row, (void)col;
    return roundf(draw * 16) / 16;
}

/* In some shapes, a whole sequence is padding. */
static float padding(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)t, (void)row, (void)draw;
    return (float)(col % 16 >= 2 && col % 16 < 13);
}

static bool different_experts(const struct pt_case *t, const union pt_word *choices)
{
    const struct router *router = &routers[t->shape];
    for (int i = 0; i < router->k; i++) {
        if (choices[i].integer < 0 || choices[i].integer >= router->experts)
            return false;
        for (int j = 0; j < i; j++)
            if (choices[j].integer == choices[i].integer)
                return false;
    }
    return true;
}

static bool whole_tokens(const struct pt_case *t, const union pt_word *counts)
{
    const struct router *router = &routers[t->shape];
    float total = 0;
    for (int expert = 0; expert < router->experts; expert++)
        total += counts[expert].real;
    return fmodf(total, (float)router->k) == 0;
}

static struct pt_routing routing_operands(struct pt_case *t, bool forward)
{
    const struct router *router = &routers[t->shape];
    enum pt_operand_role role = forward ? PT_WRITTEN : PT_READ;
    bool loose = t->mode & NOT_A_NUMBER;
    struct pt_tolerance noise = {.relative = 4 * PT_NOISE};
    struct pt_routing op = {.first_row = router->first_row,
                            .length = router->length,
                            .raw_weights = t->mode & RAW_WEIGHTS,
                            .sigmoid = t->mode & SIGMOID,
                            .scale = t->mode & (SIGMOID | BIASED) ? 2.5F : 1,
                            .groups = t->mode & GROUPED ? router->groups : 0,
                            .top_groups = router->top_groups};
    if (t->mode & BIASED) {
        op.logit_bias = PT_OPERAND(t, PT_READ, "logit_bias", 1, router->experts, .packed = true,
                                   .value = logit_bias);
        op.balancing_bias = PT_OPERAND(
            t, PT_READ, "balancing_bias", 1, router->experts, .type = PT_FP32, .packed = true,
            .spread = op.sigmoid ? 0.25F : 1.0F / (float)router->experts);
    }
    if (t->mode & PADDED)
        op.padding = PT_OPERAND(t, PT_READ, "padding", 1, router->rows, .type = PT_INT32,
                                .packed = true, .value = padding);
    op.probabilities =
        PT_OPERAND(t, forward ? PT_UPDATED : PT_READ, "probabilities", router->rows,
                   router->experts, .type = PT_FP32, .packed = true, .value = router_logit,
                   .tolerance = noise, .accept = loose ? pt_accept_anything : NULL);
    op.choices =
        PT_OPERAND(t, role, "choices", router->rows, router->k, .type = PT_INT32, .dense = true,
                   .packed = true, .accept = loose ? different_experts : NULL);
    op.weights =
        PT_OPERAND(t, role, "weights", router->rows, router->k, .type = PT_FP32, .dense = true,
                   .packed = true, .tolerance = noise, .accept = loose ? pt_accept_anything : NULL);
    op.counts = PT_OPERAND(t, role, "counts", router->sequences, router->experts, .type = PT_FP32,
                           .dense = true, .packed = true, .tolerance.exact = true,
                           .accept = loose ? whole_tokens : NULL);
    return op;
}

static void route(struct pt_case *t)
{
    struct pt_routing op = routing_operands(t, true);
    PT_CALL(t, route, &op);
}

static void route_backward(struct pt_case *t)
{
    const struct router *router = &routers[t->shape];
    struct pt_route_backward op = {.routing = routing_operands(t, false), .balance_scale = 0.05F};
    if (t->on_reference) {
        PT_CALL(t, route, &op.routing);
        pt_case_freeze(t);
    }
    op.dlog_weights = PT_OPERAND(t, PT_READ, "dlog_weights", router->rows, router->k,
                                 .type = PT_FP32, .dense = true, .packed = true);
    op.dlogits = PT_OPERAND(t, PT_WRITTEN, "dlogits", router->rows, pt_round_up(router->experts, 8),
                            .tolerance.absolute = 4 * PT_NOISE);
    op.balance = PT_OPERAND(t, PT_WRITTEN, "balance", 1, router->rows, .type = PT_FP32,
                            .packed = true, .tolerance.relative = 2 * PT_NOISE);
    if (t->mode & BIASED)
        op.load = PT_OPERAND(t, PT_UPDATED, "load", 1, router->experts + 3, .type = PT_FP32,
                             .packed = true, .tolerance.absolute = 16 * PT_NOISE);
    PT_CALL(t, route_backward, &op);
}

enum { FINITE, INFINITE_NORM, NAN_LOSS };

static float load(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)t, (void)row, (void)draw;
    return (float)(6 + col % 3);
}

static void balance_experts(struct pt_case *t)
{
    int experts = routers[t->shape].experts;
    struct pt_balance_experts op = {.even = 7, .rate = 0.01F};
    op.bias = PT_OPERAND(t, PT_UPDATED, "bias", 1, experts, .type = PT_FP32, .packed = true,
                         .tolerance.exact = true);
    op.load =
        PT_OPERAND(t, PT_READ, "load", 1, experts, .type = PT_FP32, .packed = true, .value = load);
    op.sum_squares = PT_OPERAND(t, PT_READ, "sum_squares", 1, 1, .type = PT_FP32, .packed = true,
                                .center = t->mode == INFINITE_NORM ? INFINITY : 9);
    op.loss = PT_OPERAND(t, PT_READ, "loss", 1, 1, .type = PT_FP32, .packed = true,
                         .center = t->mode == NAN_LOSS ? NAN : 5);
    PT_CALL(t, balance_experts, &op);
}

/* The bins take only some of the experts, unless `first` is 0. */
static const struct sorting {
    int rows, k, experts, first, width, bins, parts, part_ends[PT_MOST_SORT_PARTS];
} sortings[] = {
    {0, 2, 4, 0, 1, 4, 2, {0, 0}},           {1, 1, 1, 0, 1, 1, 1, {1}},
    {75, 3, 12, 4, 1, 4, 4, {9, 9, 70, 75}}, {41, 5, 12, 0, 4, 3, 1, {41}},
    {560, 2, 6, 1, 2, 2, 1, {560}}, /* more runs of rows, and below more bins, than a warp has lanes
                                     */
    {20, 8, 300, 0, 1, 300, 2, {0, 20}},
};

static float choice(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)row, (void)col;
    return (float)((int)((draw + 1) * 4096) % sortings[t->shape].experts);
}

static void sort(struct pt_case *t)
{
    const struct sorting *shape = &sortings[t->shape];
    struct pt_sort op = {.first = shape->first, .width = shape->width};
    memcpy(op.part_ends, shape->part_ends, sizeof op.part_ends);
    op.choices = PT_OPERAND(t, PT_READ, "choices", shape->rows, shape->k, .type = PT_INT32,
                            .packed = true, .value = choice);
    op.slots =
        PT_OPERAND(t, PT_WRITTEN, "slots", shape->rows, shape->k, .type = PT_INT32, .packed = true);
    op.starts = PT_OPERAND(t, PT_WRITTEN, "starts", shape->parts + 1, shape->bins, .type = PT_INT32,
                           .packed = true);
    if (t->mode) {
        op.sizes =
            PT_OPERAND(t, PT_WRITTEN, "sizes", shape->bins, 2, .type = PT_INT32, .packed = true);
        op.load = PT_OPERAND(t, PT_UPDATED, "load", 1, shape->bins, .type = PT_FP32, .packed = true,
                             .tolerance.exact = true);
    }
    PT_CALL(t, sort, &op);
}

static const struct {
    int rows, cols, k;
} batches[] = {{0, 8, 2}, {1, 8, 1}, {67, 24, 2}, {5, 264, 8}, {2, 4104, 3}};

/* A permutation, since the prime divides no batch's number of copies. */
static float slot(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    int64_t k = batches[t->shape].k;
    if (t->mode & SPARSE && draw < 0)
        return -1;
    return (float)(((row * k + col) * 101 + 3) % (batches[t->shape].rows * k));
}

static struct pt_tensor slots_operand(struct pt_case *t)
{
    return PT_OPERAND(t, PT_READ, "slots", batches[t->shape].rows, batches[t->shape].k,
                      .type = PT_INT32, .packed = true, .value = slot);
}

static struct pt_dispatch dispatch_operands(struct pt_case *t, enum pt_operand_role tokens,
                                            enum pt_operand_role copies)
{
    int64_t rows = batches[t->shape].rows, k = batches[t->shape].k;
    bool table = t->mode & TABLE;
    int64_t cols = table ? k : pt_case_width(t, batches[t->shape].cols);
    enum pt_dtype type = table ? PT_FP32 : PT_NO_DTYPE;
    struct pt_dispatch op = {.accumulate = t->mode & ADDING};
    op.tokens = PT_OPERAND(t, tokens, "tokens", rows, cols, .type = type, .packed = table,
                           .tolerance.absolute = 2 * PT_NOISE);
    op.copies = PT_OPERAND(t, copies, "copies", rows * k, cols, .type = type, .packed = table,
                           .tolerance.exact = true);
    op.slots = slots_operand(t);
    if (t->mode & WEIGHTED)
        op.weights = PT_OPERAND(t, PT_READ, "weights", rows, k, .type = PT_FP32, .packed = true);
    return op;
}

static void scatter(struct pt_case *t)
{
    struct pt_dispatch op = dispatch_operands(t, PT_READ, PT_WRITTEN);
    PT_CALL(t, scatter, &op);
}

static void combine(struct pt_case *t)
{
    struct pt_dispatch op =
        dispatch_operands(t, t->mode & ADDING ? PT_UPDATED : PT_WRITTEN, PT_READ);
    PT_CALL(t, combine, &op);
}

enum { FIRST_EXPERT = 5, BIASES = 3 };

static float local_choice(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)t, (void)draw;
    return (float)(FIRST_EXPERT + (row + col) % BIASES);
}

static void combine_backward(struct pt_case *t)
{
    int64_t rows = batches[t->shape].rows, k = batches[t->shape].k;
    int64_t cols = pt_case_width(t, batches[t->shape].cols), outputs = pt_case_width(t, 40);
    struct pt_combine_backward op = {.first = FIRST_EXPERT};
    op.dlog_weights = PT_OPERAND(
        t, PT_WRITTEN, "dlog_weights", rows, k, .type = PT_FP32, .packed = true,
        .tolerance.absolute = PT_NOISE * (double)(cols + (t->mode & BIASED ? outputs : 0)));
    op.slots = slots_operand(t);
    op.x = PT_OPERAND(t, PT_READ, "x", rows * k, cols);
    op.dx = PT_OPERAND(t, PT_READ, "dx", rows * k, cols);
    if (t->mode & BIASED) {
        op.bias = PT_OPERAND(t, PT_READ, "bias", BIASES, outputs);
        op.dcopies = PT_OPERAND(t, PT_READ, "dcopies", rows * k, outputs);
        op.choices = PT_OPERAND(t, PT_READ, "choices", rows, k, .type = PT_INT32, .packed = true,
                                .value = local_choice);
    }
    PT_CALL(t, combine_backward, &op);
}

enum { MOST_GROUPS = 600 };

/* The groups' row counts go round `pattern`, and `gap` rows follow each group. */
static const struct grouping {
    int groups, inputs, outputs, gap;
    int32_t pattern[5];
} groupings[] = {
    {3, 8, 8, 0, {0}},
    {1, 8, 16, 0, {1}},
    {5, 72, 24, 2, {0, 33, 1, 0, 130}},
    /* Several tiles each way, and more steps than a pipeline has stages. */
    {2, 136, 264, 0, {7, 200}},
    {MOST_GROUPS, 8, 8, 0, {[4] = 2}},
    {4, 16, 24, 131, {1031, 0, 1, 3080}},
    {2, 16, 24, 0, {1030, 1024}},
};

/* The pass is in the two lowest bits of the mode. */
static void grouped_matmul(struct pt_case *t)
{
    const struct grouping *shape = &groupings[t->shape];
    struct pt_grouped_matmul op = {.pass = t->mode & 3, .accumulate = t->mode & ADDING};
    int32_t starts[MOST_GROUPS], ends[MOST_GROUPS], rows = 0;
    int64_t longest = 0;
    for (int i = 0; i < shape->groups; i++) {
        int32_t count = shape->pattern[i % PT_COUNT(shape->pattern)];
        starts[i] = rows;
        ends[i] = rows + count;
        rows += count + shape->gap;
        op.rows += count;
        longest = pt_max(longest, count);
    }
    int64_t inputs = pt_case_width(t, shape->inputs), outputs = pt_case_width(t, shape->outputs);
    bool weights = op.pass == PT_GROUPED_WEIGHTS;
    enum pt_operand_role result = op.accumulate ? PT_UPDATED : PT_WRITTEN;
    op.x = PT_OPERAND(t, op.pass == PT_GROUPED_INPUT ? result : PT_READ, "x", rows, inputs,
                      .tolerance.absolute = PT_NOISE * (double)outputs);
    op.y = PT_OPERAND(t, op.pass == PT_GROUPED_FORWARD ? result : PT_READ, "y", rows, outputs,
                      .tolerance.absolute = PT_NOISE * (double)inputs);
    op.weights = PT_OPERAND(t, weights ? PT_UPDATED : PT_READ, "weights", shape->groups * outputs,
                            inputs, .type = weights ? PT_FP32 : PT_NO_DTYPE,
                            .tolerance.absolute = PT_NOISE * (double)(longest + 1));
    if (t->mode & BIASED)
        op.bias = PT_OPERAND(t, weights ? PT_UPDATED : PT_READ, "bias", shape->groups, outputs,
                             .type = weights ? PT_FP32 : PT_NO_DTYPE,
                             .tolerance.absolute = PT_NOISE * (double)(longest + 1));
    op.starts = PT_OPERAND(t, PT_READ, "starts", 1, shape->groups, .type = PT_INT32, .packed = true,
                           .integers = starts);
    op.ends = PT_OPERAND(t, PT_READ, "ends", 1, shape->groups, .type = PT_INT32, .packed = true,
                         .integers = ends);
    if (t->mode & LIBRARY && !t->on_reference && t->failure.status == PT_OK) {
        struct pt_library_choice choice;
        t->tested->library->prepare_grouped_matmul(t->side.device, &op, &choice);
        pt_case_expect_library(t, &choice);
    }
    PT_CALL(t, grouped_matmul, &op);
}

static void library_grouped_matmul(struct pt_case *t)
{
    t->skipped |= !t->tested->library;
    if (!t->skipped)
        grouped_matmul(t);
}

const struct pt_suite pt_route_suite = {
    route, PT_COUNT(routers), .short_shapes = {2, 4},
    .modes = {{"plain", 0},
              {"ties", TIES},
              {"NaN", NOT_A_NUMBER},
              {"raw weights", RAW_WEIGHTS},
              {"biased", BIASED},
              {"biased, padding", BIASED | PADDED},
              {"sigmoid, raw weights", SIGMOID | RAW_WEIGHTS},
              {"sigmoid, groups, ties", SIGMOID | GROUPED | TIES},
              {"sigmoid, groups, biased", SIGMOID | GROUPED | BIASED},
              {"sigmoid, groups, biased, NaN", SIGMOID | GROUPED | BIASED | NOT_A_NUMBER}}};
const struct pt_suite pt_route_backward_suite = {
    route_backward, PT_COUNT(routers),
    .modes = {{"plain", 0},
              {"raw weights", RAW_WEIGHTS},
              {"biased", BIASED},
              {"biased, padding", BIASED | PADDED},
              {"sigmoid, raw weights", SIGMOID | RAW_WEIGHTS},
              {"sigmoid, groups, biased", SIGMOID | GROUPED | BIASED}}};
const struct pt_suite pt_balance_experts_suite = {
    balance_experts, PT_COUNT(routers),
    .modes = {{"plain", FINITE}, {"infinite norm", INFINITE_NORM}, {"NaN loss", NAN_LOSS}}};
const struct pt_suite pt_sort_suite = {sort, PT_COUNT(sortings), .short_shapes = {2, 3},
                                       .modes = {{"plain", 0}, {"sizes, load", 1}}};
const struct pt_suite pt_scatter_suite = {
    scatter, PT_COUNT(batches),
    .modes = {{"plain", 0}, {"weighted", WEIGHTED}, {"sparse", SPARSE}, {"table", SPARSE | TABLE}}};
const struct pt_suite pt_combine_suite = {combine, PT_COUNT(batches),
                                          .modes = {{"plain", 0},
                                                    {"weighted", WEIGHTED},
                                                    {"sparse, adding", WEIGHTED | SPARSE | ADDING},
                                                    {"table", SPARSE | TABLE}}};
const struct pt_suite pt_combine_backward_suite = {
    combine_backward, PT_COUNT(batches),
    .modes = {{"plain", 0}, {"sparse, bias", SPARSE | BIASED}}};
const struct pt_suite pt_cutlass_suite = {
    library_grouped_matmul, PT_COUNT(groupings), .library = true,
    .modes = {{"forward", LIBRARY | PT_GROUPED_FORWARD},
              {"input, adding", LIBRARY | PT_GROUPED_INPUT | ADDING},
              {"weights, bias", LIBRARY | PT_GROUPED_WEIGHTS | BIASED}}};
const struct pt_suite pt_grouped_matmul_suite = {
    grouped_matmul, PT_COUNT(groupings),
    .modes = {{"forward", PT_GROUPED_FORWARD},
              {"input", PT_GROUPED_INPUT},
              {"weights", PT_GROUPED_WEIGHTS},
              {"forward, adding", PT_GROUPED_FORWARD | ADDING},
              {"input, adding", PT_GROUPED_INPUT | ADDING},
              {"forward, bias", PT_GROUPED_FORWARD | BIASED},
              {"input, bias", PT_GROUPED_INPUT | BIASED},
              {"weights, bias", PT_GROUPED_WEIGHTS | BIASED}}};
