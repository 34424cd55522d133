/* Routing tokens to experts, and moving them there and back. */
#include "kernels/cpu/operations.h"

static float *counts_of(const struct pt_routing *routing, int64_t row)
{
    return pt_row(routing->counts, (routing->first_row + row) / routing->length);
}

static bool is_padding(const struct pt_routing *routing, int64_t row)
{
    return routing->padding.data && pt_int_row(routing->padding, 0)[row];
}

static bool is_taken(int32_t expert, const int32_t *choices, int64_t count)
{
    for (int64_t j = 0; j < count; j++)
        if (choices[j] == expert)
            return true;
    return false;
}

/* One token's probabilities, and how to rank them. */
struct scores {
    const float *p, *bias;
    int32_t experts, group_size;
    uint32_t groups; /* a bit for each that may be chosen from */
};

PT_INLINE float score_of(const struct scores *scores, int32_t expert)
{
    return scores->p[expert] + (scores->bias ? scores->bias[expert] : 0);
}

static float worth_of_group(const struct scores *scores, int group)
{
    float best = -INFINITY, second = -INFINITY;
    for (int32_t i = 0; i < scores->group_size; i++) {
        float score = score_of(scores, group * scores->group_size + i);
        if (score > second) {
            second = score > best ? best : score;
            best = score > best ? score : best;
        }
    }
    return scores->group_size > 1 ? best + second : best;
}

static void limit_to_best_groups(struct scores *scores, int groups, int top_groups)
{
    float worth[32];
    scores->group_size = scores->experts / groups;
    scores->groups = 0;
    for (int group = 0; group < groups; group++)
        worth[group] = worth_of_group(scores, group);
    for (int group = 0; group < groups; group++) {
        int ahead = 0;
        for (int other = 0; other < groups; other++)
            ahead += other < group ? worth[other] >= worth[group] : worth[other] > worth[group];
        scores->groups |= (uint32_t)(ahead < top_groups) << group;
    }
}

/* Starts from an expert that is free, so that it finds one even if all comparisons are false. */
static int32_t best_free_expert(const struct scores *scores, const int32_t *choices, int64_t count)
{
    int32_t best = 0, size = scores->group_size;
    float highest = -INFINITY;
    while (is_taken(best, choices, count))
        best++;
    for (int32_t group = 0; group * size < scores->experts; group++) {
        if (!(scores->groups >> group & 1))
            continue;
        for (int32_t expert = group * size; expert < (group + 1) * size; expert++)
            if (score_of(scores, expert) > highest && !is_taken(expert, choices, count)) {
                best = expert;
                highest = score_of(scores, expert);
            }
    }
    return best;
}

PT_INLINE void to_probabilities(const struct pt_routing *op, float *p)
{
    int64_t experts = op->probabilities.cols;
    if (op->logit_bias.data)
        pt_add_scaled(p, op->logit_bias.data, 1, experts);
    if (op->sigmoid) {
#pragma omp simd
        for (int64_t expert = 0; expert < experts; expert++)
            p[expert] = pt_sigmoid(p[expert]);
    } else {
        double sum = pt_exponentiate(p, experts, pt_largest(p, experts));
        pt_scale_row(p, p, (float)(1 / sum), experts);
    }
}

PT_LOOP(route_row, const struct pt_routing *op, int64_t row)
{
    float *p = pt_row(op->probabilities, row), *weights = pt_row(op->weights, row);
    int32_t *choices = pt_int_row(op->choices, row), experts = (int32_t)op->probabilities.cols;
    int64_t k = op->choices.cols;
    to_probabilities(op, p);
    struct scores scores = {p, op->balancing_bias.data, experts, experts, 1};
    if (op->groups > 1)
        limit_to_best_groups(&scores, op->groups, op->top_groups);

    double chosen = PT_ROUTING_EPSILON;
    for (int64_t j = 0; j < k; j++) {
        choices[j] = best_free_expert(&scores, choices, j);
        chosen += p[choices[j]];
    }
    for (int64_t j = 0; j < k; j++)
        weights[j] =
            op->scale * (op->raw_weights ? p[choices[j]] : (float)(p[choices[j]] / chosen));
}

void pt_cpu_route(struct pt_device *device, const struct pt_routing *op)
{
    int64_t rows = op->probabilities.rows, experts = op->probabilities.cols, k = op->choices.cols;
    pt_cpu_for(device, rows, 4 * experts * k, route_row, op);
    pt_cpu_fill(device, op->counts, 0);
    for (int64_t row = 0; row < rows && !pt_cpu_failed(device); row++)
        for (int64_t j = 0; j < k && !is_padding(op, row); j++)
            counts_of(op, row)[pt_int_row(op->choices, row)[j]] += 1;
}

/*
 * The shares are a softmax of ln p, and so are weights that are not raw, over the chosen alone. Raw
 * ones are part of the softmax over all experts, or else sigmoids, whose ln has the slope 1 - p.
 */
PT_LOOP(route_backward_row, const struct pt_route_backward *op, int64_t row)
{
    const struct pt_routing *routing = &op->routing;
    const float *p = pt_row(routing->probabilities, row), *counts = counts_of(routing, row);
    const float *weights = pt_row(routing->weights, row), *dlogs = pt_row(op->dlog_weights, row);
    const int32_t *choices = pt_int_row(routing->choices, row);
    float *dlogits = pt_row(op->dlogits, row);
    int64_t experts = routing->probabilities.cols, k = routing->choices.cols;

    double total = routing->sigmoid ? PT_ROUTING_EPSILON + pt_total(p, experts) : 1;
    double per_token = is_padding(routing, row) ? 0 : (double)k / pt_total(counts, experts);
    double balance = pt_dot(p, counts, experts) / total, mean = pt_total(dlogs, k);
    double over_all = routing->raw_weights && !routing->sigmoid ? mean : 0;
    double over_chosen = routing->raw_weights ? 0 : mean / routing->scale;
    double per_count = op->balance_scale * per_token / total;
    for (int64_t expert = 0; expert < experts; expert++)
        dlogits[expert] = (float)(p[expert] * (per_count * (counts[expert] - balance) - over_all));
    for (int64_t j = 0; j < k; j++)
        dlogits[choices[j]] += (float)(dlogs[j] - weights[j] * over_chosen);
    for (int64_t expert = 0; routing->sigmoid && expert < experts; expert++)
        dlogits[expert] *= 1 - p[expert];
    pt_clear(dlogits + experts, op->dlogits.cols - experts);
    pt_row(op->balance, 0)[row] = (float)(balance * per_token);
}

void pt_cpu_route_backward(struct pt_device *device, const struct pt_route_backward *op)
{
    pt_cpu_for(device, op->dlogits.rows, 4 * op->dlogits.cols, route_backward_row, op);
    if (op->load.data)
        pt_cpu_sum_rows(device, op->load, op->routing.counts);
}

void pt_cpu_balance_experts(struct pt_device *device, const struct pt_balance_experts *op)
{
    if (pt_cpu_failed(device) || !isfinite(*pt_row(op->sum_squares, 0)) ||
        !isfinite(*pt_row(op->loss, 0)))
        return;
    const float *load = pt_row(op->load, 0);
    float *bias = pt_row(op->bias, 0);
    for (int64_t expert = 0; expert < op->bias.cols; expert++)
        bias[expert] += op->rate * (float)((load[expert] < op->even) - (load[expert] > op->even));
}

/* Negative if the expert is in none. */
static int bin_of(const struct pt_sort *op, int32_t expert)
{
    int bin = expert < op->first ? -1 : (expert - op->first) / op->width;
    return bin < op->starts.cols ? bin : -1;
}

/* Leaves in each slot the bin that gets a copy, and the part's counts in its row of the starts. */
static void count_part(const struct pt_sort *op, int part)
{
    int32_t *counts = pt_int_row(op->starts, part);
    memset(counts, 0, op->starts.cols * sizeof *counts);
    for (int64_t row = part ? op->part_ends[part - 1] : 0; row < op->part_ends[part]; row++) {
        int32_t *slots = pt_int_row(op->slots, row);
        for (int64_t j = 0; j < op->choices.cols; j++) {
            int bin = bin_of(op, pt_int_row(op->choices, row)[j]);
            slots[j] = bin < 0 || is_taken(bin, slots, j) ? -1 : bin;
            if (slots[j] >= 0)
                counts[bin]++;
            if (bin >= 0 && op->sizes.data)
                pt_int_row(op->sizes, bin)[1]++;
        }
    }
}

void pt_cpu_sort(struct pt_device *device, const struct pt_sort *op)
{
    int parts = (int)op->starts.rows - 1;
    if (pt_cpu_failed(device))
        return;
    for (int64_t bin = 0; op->sizes.data && bin < op->starts.cols; bin++)
        pt_int_row(op->sizes, bin)[1] = 0;
    for (int part = 0; part < parts; part++)
        count_part(op, part);

    int32_t *next = pt_int_row(op->starts, parts), total = 0; /* it ends as the bins' ends */
    for (int64_t bin = 0; bin < op->starts.cols; bin++) {
        next[bin] = total;
        for (int part = 0; part < parts; part++) {
            int32_t *start = pt_int_row(op->starts, part) + bin, count = *start;
            *start = total;
            total += count;
        }
        if (op->sizes.data)
            pt_int_row(op->sizes, bin)[0] = total - next[bin];
        if (op->load.data)
            pt_row(op->load, 0)[bin] += (float)(total - next[bin]);
    }
    for (int64_t row = 0; row < op->slots.rows; row++) {
        int32_t *slots = pt_int_row(op->slots, row);
        for (int64_t j = 0; j < op->slots.cols; j++)
            slots[j] = slots[j] < 0 ? -1 : next[slots[j]]++;
    }
}

PT_INLINE float weight_of(const struct pt_dispatch *op, int64_t row, int64_t j)
{
    return op->weights.data ? pt_row(op->weights, row)[j] : 1;
}

PT_LOOP(scatter_row, const struct pt_dispatch *op, int64_t row)
{
    const float *token = pt_row(op->tokens, row);
    const int32_t *slots = pt_int_row(op->slots, row);
    for (int64_t j = 0; j < op->slots.cols; j++) {
        if (slots[j] < 0)
            continue;
        float *copy = pt_row(op->copies, slots[j]);
        if (op->weights.data)
            pt_scale_row(copy, token, weight_of(op, row, j), op->tokens.cols);
        else
            memcpy(copy, token, op->tokens.cols * sizeof *copy);
    }
}

void pt_cpu_scatter(struct pt_device *device, const struct pt_dispatch *op)
{
    pt_cpu_for(device, op->tokens.rows, op->slots.cols * op->tokens.cols, scatter_row, op);
}

PT_LOOP(combine_row, const struct pt_dispatch *op, int64_t row)
{
    float *token = pt_row(op->tokens, row);
    const int32_t *slots = pt_int_row(op->slots, row);
    if (!op->accumulate)
        pt_clear(token, op->tokens.cols);
    for (int64_t j = 0; j < op->slots.cols; j++)
        if (slots[j] >= 0)
            pt_add_scaled(token, pt_row(op->copies, slots[j]), weight_of(op, row, j),
                          op->tokens.cols);
}

void pt_cpu_combine(struct pt_device *device, const struct pt_dispatch *op)
{
    pt_cpu_for(device, op->tokens.rows, op->slots.cols * op->tokens.cols, combine_row, op);
}

PT_LOOP(combine_backward_row, const struct pt_combine_backward *op, int64_t row)
{
    for (int64_t j = 0; j < op->slots.cols; j++) {
        int32_t slot = pt_int_row(op->slots, row)[j];
        double sum = slot < 0 ? 0 : pt_dot(pt_row(op->x, slot), pt_row(op->dx, slot), op->x.cols);
        if (slot >= 0 && op->bias.data)
            sum += pt_dot(pt_row(op->bias, pt_int_row(op->choices, row)[j] - op->first),
                          pt_row(op->dcopies, slot), op->bias.cols);
        pt_row(op->dlog_weights, row)[j] = (float)sum;
    }
}

void pt_cpu_combine_backward(struct pt_device *device, const struct pt_combine_backward *op)
{
    pt_cpu_for(device, op->slots.rows, op->slots.cols * op->x.cols, combine_backward_row, op);
}
