/* Routing tokens to experts, and moving them there and back. */
#include "kernels/cpu/operations.h"

static float *counts_of(const struct pt_routing *routing, int64_t row)
{
    return pt_row(routing->counts, (routing->first_row + row) / routing->length);
}

static bool is_taken(int32_t expert, const int32_t *choices, int64_t count)
{
    for (int64_t j = 0; j < count; j++)
        if (choices[j] == expert)
            return true;
    return false;
}

/* Starts from an expert that is free, so that it finds one even if all comparisons are false. */
static int32_t best_free_expert(const float *p, int64_t experts, const int32_t *choices,
                                int64_t count)
{
    int32_t best = 0;
    while (is_taken(best, choices, count))
        best++;
    for (int32_t expert = best + 1; expert < experts; expert++)
        if (p[expert] > p[best] && !is_taken(expert, choices, count))
            best = expert;
    return best;
}

PT_LOOP(route_row, const struct pt_routing *op, int64_t row)
{
    float *p = pt_row(op->probabilities, row), *weights = pt_row(op->weights, row);
    int32_t *choices = pt_int_row(op->choices, row);
    int64_t experts = op->probabilities.cols, k = op->choices.cols;
    double sum = pt_exponentiate(p, experts, pt_largest(p, experts));
    pt_scale_row(p, p, (float)(1 / sum), experts);

    double chosen = 0;
    for (int64_t j = 0; j < k; j++) {
        choices[j] = best_free_expert(p, experts, choices, j);
        chosen += p[choices[j]];
    }
    for (int64_t j = 0; j < k; j++)
        weights[j] = op->raw_weights ? p[choices[j]] : (float)(p[choices[j]] / chosen);
}

void pt_cpu_route(struct pt_device *device, const struct pt_routing *op)
{
    int64_t rows = op->probabilities.rows, experts = op->probabilities.cols, k = op->choices.cols;
    pt_cpu_for(device, rows, 4 * experts * k, route_row, op);
    pt_cpu_fill(device, op->counts, 0);
    for (int64_t row = 0; row < rows && !pt_cpu_failed(device); row++)
        for (int64_t j = 0; j < k; j++)
            counts_of(op, row)[pt_int_row(op->choices, row)[j]] += 1;
}

/*
 * Both terms are softmax gradients. Raw weights are part of the softmax over all experts, and
 * scaled ones are a softmax over the chosen logits alone.
 */
PT_LOOP(route_backward_row, const struct pt_route_backward *op, int64_t row)
{
    const struct pt_routing *routing = &op->routing;
    const float *p = pt_row(routing->probabilities, row), *counts = counts_of(routing, row);
    const float *weights = pt_row(routing->weights, row), *dweights = pt_row(op->dweights, row);
    const int32_t *choices = pt_int_row(routing->choices, row);
    float *dlogits = pt_row(op->dlogits, row);
    int64_t experts = routing->probabilities.cols, k = routing->choices.cols;

    double balance = pt_dot(p, counts, experts), mean = pt_dot(weights, dweights, k);
    double over_all = routing->raw_weights ? mean : 0, over_chosen = mean - over_all;
    for (int64_t expert = 0; expert < experts; expert++)
        dlogits[expert] =
            (float)(p[expert] * (op->balance_scale * (counts[expert] - balance) - over_all));
    for (int64_t j = 0; j < k; j++)
        dlogits[choices[j]] += (float)(weights[j] * (dweights[j] - over_chosen));
    pt_clear(dlogits + experts, op->dlogits.cols - experts);
    pt_row(op->balance, 0)[row] = (float)balance;
}

void pt_cpu_route_backward(struct pt_device *device, const struct pt_route_backward *op)
{
    pt_cpu_for(device, op->dlogits.rows, 4 * op->dlogits.cols, route_backward_row, op);
}

PT_INLINE float *copy_of(const struct pt_dispatch *op, int64_t row, int64_t j)
{
    return pt_row(op->copies, pt_int_row(op->slots, row)[j]);
}

PT_INLINE float weight_of(const struct pt_dispatch *op, int64_t row, int64_t j)
{
    return op->weights.data ? pt_row(op->weights, row)[j] : 1;
}

PT_LOOP(scatter_row, const struct pt_dispatch *op, int64_t row)
{
    const float *token = pt_row(op->tokens, row);
    for (int64_t j = 0; j < op->slots.cols; j++)
        pt_scale_row(copy_of(op, row, j), token, weight_of(op, row, j), op->tokens.cols);
}

void pt_cpu_scatter(struct pt_device *device, const struct pt_dispatch *op)
{
    pt_cpu_for(device, op->tokens.rows, op->slots.cols * op->tokens.cols, scatter_row, op);
}

PT_LOOP(combine_row, const struct pt_dispatch *op, int64_t row)
{
    float *token = pt_row(op->tokens, row);
    pt_clear(token, op->tokens.cols);
    for (int64_t j = 0; j < op->slots.cols; j++)
        pt_add_scaled(token, copy_of(op, row, j), weight_of(op, row, j), op->tokens.cols);
}

void pt_cpu_combine(struct pt_device *device, const struct pt_dispatch *op)
{
    pt_cpu_for(device, op->tokens.rows, op->slots.cols * op->tokens.cols, combine_row, op);
}

PT_LOOP(combine_backward_row, const struct pt_dispatch *op, int64_t row)
{
    const float *token = pt_row(op->tokens, row);
    for (int64_t j = 0; j < op->slots.cols; j++)
        pt_row(op->weights, row)[j] = (float)pt_dot(token, copy_of(op, row, j), op->tokens.cols);
}

void pt_cpu_combine_backward(struct pt_device *device, const struct pt_dispatch *op)
{
    pt_cpu_for(device, op->tokens.rows, op->slots.cols * op->tokens.cols, combine_backward_row, op);
}
