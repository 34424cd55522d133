/* Cases for routing, dispatch and the experts' matmuls. */
#include <math.h>

#include "worker/tools/selftest/case.h"

enum { TIES = 1, NOT_A_NUMBER = 2, RAW_WEIGHTS = 4, SIGMOID = 8, BIASED = 16, GROUPED = 32 };
enum { PADDED = 64 };
enum { UNWEIGHTED, WEIGHTED };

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
    return col % 16 >= 2 && col % 16 < 13;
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
    op.dweights = PT_OPERAND(t, PT_READ, "dweights", router->rows, router->k, .type = PT_FP32,
                             .dense = true, .packed = true);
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

static const struct {
    int rows, cols, k;
} batches[] = {{0, 8, 2}, {1, 8, 1}, {67, 24, 2}, {5, 264, 8}, {2, 4104, 3}};

/* A permutation, since the prime divides no batch's number of copies. */
static float slot(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)draw;
    int64_t k = batches[t->shape].k;
    return (float)(((row * k + col) * 101 + 3) % (batches[t->shape].rows * k));
}

static struct pt_dispatch dispatch_operands(struct pt_case *t, enum pt_operand_role tokens,
                                            enum pt_operand_role copies,
                                            enum pt_operand_role weights)
{
    int64_t rows = batches[t->shape].rows, k = batches[t->shape].k;
    int64_t cols = pt_case_width(t, batches[t->shape].cols);
    struct pt_dispatch op = {0};
    op.tokens = PT_OPERAND(t, tokens, "tokens", rows, cols, .tolerance.absolute = 2 * PT_NOISE);
    op.copies = PT_OPERAND(t, copies, "copies", rows * k, cols, .tolerance.exact = true);
    op.slots = PT_OPERAND(t, PT_READ, "slots", rows, k, .type = PT_INT32, .dense = true,
                          .packed = true, .value = slot);
    if (t->mode == WEIGHTED)
        op.weights = PT_OPERAND(t, weights, "weights", rows, k, .type = PT_FP32, .dense = true,
                                .packed = true, .tolerance.absolute = PT_NOISE * (double)cols);
    return op;
}

static void scatter(struct pt_case *t)
{
    struct pt_dispatch op = dispatch_operands(t, PT_READ, PT_WRITTEN, PT_READ);
    PT_CALL(t, scatter, &op);
}

static void combine(struct pt_case *t)
{
    struct pt_dispatch op = dispatch_operands(t, PT_WRITTEN, PT_READ, PT_READ);
    PT_CALL(t, combine, &op);
}

static void combine_backward(struct pt_case *t)
{
    struct pt_dispatch op = dispatch_operands(t, PT_READ, PT_READ, PT_WRITTEN);
    PT_CALL(t, combine_backward, &op);
}

enum { MOST_GROUPS = 600 }; /* more than the cuda backend puts in one launch */

/* The groups' row counts go round `pattern`. */
static const struct grouping {
    int groups, inputs, outputs;
    int32_t pattern[5];
} groupings[] = {
    {3, 8, 8, {0}},
    {1, 8, 16, {1}},
    {5, 72, 24, {0, 33, 1, 0, 130}},
    {2, 136, 264, {7, 200}}, /* several tiles each way, and more steps than a pipeline has stages */
    {MOST_GROUPS, 8, 8, {[4] = 2}},
    /* Few and long, which a backend may treat differently; their sizes round or not. */
    {4, 16, 24, {1031, 0, 1, 3080}},
    {2, 16, 24, {1030, 1024}},
};

static void grouped_matmul(struct pt_case *t)
{
    const struct grouping *shape = &groupings[t->shape];
    int32_t counts[MOST_GROUPS];
    int64_t rows = 0, longest = 0;
    for (int i = 0; i < shape->groups; i++) {
        counts[i] = shape->pattern[i % PT_COUNT(shape->pattern)];
        rows += counts[i];
        longest = pt_max(longest, counts[i]);
    }
    int64_t inputs = pt_case_width(t, shape->inputs), outputs = pt_case_width(t, shape->outputs);
    struct pt_grouped_matmul op = {
        .pass = t->mode & ~BIASED, .counts = counts, .groups = shape->groups};
    bool weights = op.pass == PT_GROUPED_WEIGHTS;
    op.x = PT_OPERAND(t, op.pass == PT_GROUPED_INPUT ? PT_WRITTEN : PT_READ, "x", rows, inputs,
                      .tolerance.absolute = PT_NOISE * (double)outputs);
    op.y = PT_OPERAND(t, op.pass == PT_GROUPED_FORWARD ? PT_WRITTEN : PT_READ, "y", rows, outputs,
                      .tolerance.absolute = PT_NOISE * (double)inputs);
    op.weights = PT_OPERAND(t, weights ? PT_UPDATED : PT_READ, "weights", shape->groups * outputs,
                            inputs, .type = weights ? PT_FP32 : PT_NO_DTYPE,
                            .tolerance.absolute = PT_NOISE * (double)(longest + 1));
    if (t->mode & BIASED)
        op.bias = PT_OPERAND(t, weights ? PT_UPDATED : PT_READ, "bias", shape->groups, outputs,
                             .type = weights ? PT_FP32 : PT_NO_DTYPE,
                             .tolerance.absolute = PT_NOISE * (double)(longest + 1));
    PT_CALL(t, grouped_matmul, &op);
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
const struct pt_suite pt_scatter_suite = {scatter, PT_COUNT(batches),
                                          .modes = {{"plain", UNWEIGHTED}, {"weighted", WEIGHTED}}};
const struct pt_suite pt_combine_suite = {combine, PT_COUNT(batches),
                                          .modes = {{"plain", UNWEIGHTED}, {"weighted", WEIGHTED}}};
const struct pt_suite pt_combine_backward_suite = {combine_backward, PT_COUNT(batches),
                                                   .modes = {{"plain", WEIGHTED}}};
const struct pt_suite pt_grouped_matmul_suite = {
    grouped_matmul, PT_COUNT(groupings),
    .modes = {{"forward", PT_GROUPED_FORWARD},
              {"input", PT_GROUPED_INPUT},
              {"weights", PT_GROUPED_WEIGHTS},
              {"forward, bias", PT_GROUPED_FORWARD | BIASED},
              {"input, bias", PT_GROUPED_INPUT | BIASED},
              {"weights, bias", PT_GROUPED_WEIGHTS | BIASED}}};
