/* The router of a mixture of experts: softmax or sigmoids, and top-k, a warp for each token. */
#include <float.h>

#include "kernels/gpu/grid.cuh"

using namespace pt;

template <typename F>
static PT_DEVICE void for_each_expert(const pt_routing &op, F f)
{
    for (int expert = lane_index(); expert < op.probabilities.cols; expert += WARP)
        f(expert);
}

/* In place. Each lane touches only its own experts. */
static PT_DEVICE void softmax(const pt_routing &op, float *p)
{
    float top = -INFINITY, sum = 0;
    for_each_expert(op, [&](int e) { top = fmaxf(top, p[e]); });
    top = warp_reduce(top, maximum());
    for_each_expert(op, [&](int e) { sum += expf(p[e] - top); });
    sum = warp_reduce(sum, plus());
    for_each_expert(op, [&](int e) { p[e] = expf(p[e] - top) / sum; });
}

static PT_DEVICE void to_probabilities(const pt_routing &op, float *p)
{
    if (op.logit_bias.data)
        for_each_expert(op, [&](int e) { p[e] += to_float(*at(op.logit_bias, 0, e)); });
    if (op.sigmoid)
        for_each_expert(op, [&](int e) { p[e] = 1 / (1 + expf(-p[e])); });
    else
        softmax(op, p);
    __syncwarp(); /* from here on, lanes read each other's */
}

/* A candidate is (score, number), with NaN as -FLT_MAX, so that any two are ordered. */
static PT_DEVICE float2 candidate(float score, int number)
{
    return {fmaxf(score, -FLT_MAX), (float)number};
}

static PT_DEVICE bool precedes(float2 a, float2 b)
{
    return a.x > b.x || (a.x == b.x && a.y < b.y);
}

/* Warp-wide: the best after `previous` of the candidates that each lane's `offer` passes on. */
template <typename Offer>
static PT_DEVICE float2 best_after(float2 previous, Offer offer)
{
    auto better = [](float2 a, float2 b) { return precedes(a, b) ? a : b; };
    float2 best = {-INFINITY, 0};
    offer([&](float2 offered) {
        if (precedes(previous, offered))
            best = better(best, offered);
    });
    return warp_reduce(best, better);
}

static PT_DEVICE float score_of(const pt_routing &op, const float *p, int expert)
{
    return p[expert] + (op.balancing_bias.data ? *at<float>(op.balancing_bias, 0, expert) : 0);
}

/* A bit for each group that may be chosen from. A lane weighs one group of `size` experts. */
static PT_DEVICE uint32_t best_groups(const pt_routing &op, const float *p, int size)
{
    const bool busy = lane_index() < op.groups;
    float best = -INFINITY, second = -INFINITY;
    for (int i = 0; busy && i < size; i++) {
        const float score = score_of(op, p, lane_index() * size + i);
        second = fmaxf(second, fminf(best, score));
        best = fmaxf(best, score);
    }
    const float2 own = candidate(size > 1 ? best + second : best, lane_index());
    float2 choice = {INFINITY, -1};
    uint32_t groups = 0;
    for (int j = 0; j < op.top_groups; j++) {
        choice = best_after(choice, [&](auto consider) { consider(own); });
        groups |= 1U << (int)choice.y;
    }
    return groups;
}

template <bool Grouped>
static __global__ void route_kernel(pt_routing op)
{
    const int size = Grouped ? (int)op.probabilities.cols / op.groups : 1;
    for_each_row(op.probabilities.rows, [&](int64_t row) {
        float *p = at<float>(op.probabilities, row);
        int32_t *choices = at<int32_t>(op.choices, row);
        to_probabilities(op, p);
        const uint32_t groups = Grouped ? best_groups(op, p, size) : 0;

        float2 choice = {INFINITY, -1};
        float total = PT_ROUTING_EPSILON;
        for (int j = 0; j < op.choices.cols; j++) {
            choice = best_after(choice, [&](auto consider) {
                for_each_expert(op, [&](int e) {
                    const bool open = !Grouped || groups >> e / size & 1;
                    consider(candidate(open ? score_of(op, p, e) : -INFINITY, e));
                });
            });
            total += p[(int)choice.y];
            if (lane_index() == j % WARP)
                choices[j] = (int32_t)choice.y;
        }
        for (int j = lane_index(); j < op.choices.cols; j += WARP)
            *at<float>(op.weights, row, j) =
                op.scale * (p[choices[j]] / (op.raw_weights ? 1 : total));
    });
}

static PT_DEVICE bool is_padding(const pt_routing &op, int64_t row)
{
    return op.padding.data && *at<int32_t>(op.padding, 0, row);
}

/* A block counts one expert in one sequence. */
static __global__ void count_kernel(pt_routing op)
{
    const int32_t *choices = at<int32_t>(op.choices, 0);
    const int64_t experts = op.counts.cols, k = op.choices.cols;
    for_each_row(op.counts.rows * experts, [&](int64_t cell) {
        const int64_t sequence = cell / experts, expert = cell % experts;
        const int64_t start = sequence * op.length - op.first_row, stop = start + op.length;
        const int64_t end = (stop < op.choices.rows ? stop : op.choices.rows) * k;
        int count = 0;
        for (int64_t i = (start > 0 ? start : 0) * k + thread_index(); i < end; i += blockDim.x)
            count += choices[i] == expert && !is_padding(op, (int)i / (int)k);
        const float total = block_reduce((float)count, plus());
        if (thread_index() == 0)
            *at<float>(op.counts, sequence, expert) = total;
    });
}

void pt_gpu_route(pt_device *device, const pt_routing *op)
{
    run(device, "route", op->groups > 1 ? kernel<route_kernel<true>> : kernel<route_kernel<false>>,
        per_row(device, op->probabilities.rows, WARP), *op);
    const int threads = threads_for(op->length * op->choices.cols, 16);
    run(device, "route", kernel<count_kernel>,
        per_row(device, pt_tensor_count(op->counts), threads), *op);
}

/*
 * The weights are a softmax over the chosen logits alone, so both terms have the gradient of a
 * softmax: w (dw - w . dw) for the chosen experts, and p (counts - b) for the balance. Raw weights
 * are part of the softmax over all logits, which gives w dw for the chosen and -p (w . dw) for all.
 * With sigmoids those are the gradients of ln p, whose slope is 1 - p, and raw weights give w dw.
 * The gradient of ln w is w dw.
 */
static __global__ void route_backward_kernel(pt_route_backward op)
{
    const pt_routing &routing = op.routing;
    const int experts = (int)routing.probabilities.cols, k = (int)routing.choices.cols;
    for_each_row(op.dlogits.rows, [&](int64_t row) {
        const float *p = at<float>(routing.probabilities, row);
        const float *counts = at<float>(routing.counts, (routing.first_row + row) / routing.length);
        const int32_t *choices = at<int32_t>(routing.choices, row);
        const float *w = at<float>(routing.weights, row), *dlog = at<float>(op.dlog_weights, row);

        float2 sums = {0, 0};
        for_each_expert(routing, [&](int e) {
            sums = plus()(sums, {p[e] * counts[e], counts[e]});
        });
        sums = warp_reduce(sums, plus());
        const float per_token = is_padding(routing, row) ? 0 : (float)k / sums.y;
        float balance = sums.x, mean_dw = 0, per_count = op.balance_scale * per_token;
        if (routing.sigmoid) {
            float total = 0;
            for_each_expert(routing, [&](int e) { total += p[e]; });
            total = warp_reduce(total, plus()) + PT_ROUTING_EPSILON;
            balance /= total;
            per_count /= total;
        }
        if (lane_index() == 0)
            *at<float>(op.balance, 0, row) = balance * per_token;
        for (int j = 0; j < k; j++)
            mean_dw += dlog[j];
        const float from_all = routing.raw_weights && !routing.sigmoid ? mean_dw : 0;
        const float from_chosen = routing.raw_weights ? 0 : mean_dw / routing.scale;

        for_each_column(0, op.dlogits.cols, [&](int col) {
            vector d = generate([&](int i) {
                const int e = col + i;
                return e < experts ? p[e] * (per_count * (counts[e] - balance) - from_all) : 0;
            });
            for (int j = 0; j < k; j++) {
                const float term = dlog[j] - w[j] * from_chosen;
                d = d + generate([&](int i) { return choices[j] == col + i ? term : 0; });
            }
            if (routing.sigmoid)
                d = d * generate([&](int i) { return col + i < experts ? 1 - p[col + i] : 0; });
            store(at(op.dlogits, row, col), d);
        });
    });
}

static __global__ void load_kernel(pt_tensor load, pt_tensor counts)
{
    for_each_item(counts.cols, [&](int64_t expert) {
        float sum = 0;
        for (int64_t row = 0; row < counts.rows; row++)
            sum += *at<float>(counts, row, expert);
        *at<float>(load, 0, expert) += sum;
    });
}

void pt_gpu_route_backward(pt_device *device, const pt_route_backward *op)
{
    const pt_tensor &counts = op->routing.counts;
    run(device, "route_backward", kernel<route_backward_kernel>,
        per_row(device, op->dlogits.rows, WARP), *op);
    if (op->load.data)
        run(device, "route_backward", kernel<load_kernel>, per_item(device, counts.cols), op->load,
            counts);
}

static __global__ void balance_kernel(pt_balance_experts op)
{
    if (!isfinite(*at<float>(op.sum_squares, 0)) || !isfinite(*at<float>(op.loss, 0)))
        return;
    for_each_item(op.bias.cols, [&](int64_t expert) {
        const float load = *at<float>(op.load, 0, expert);
        *at<float>(op.bias, 0, expert) += op.rate * (float)((load < op.even) - (load > op.even));
    });
}

void pt_gpu_balance_experts(pt_device *device, const pt_balance_experts *op)
{
    run(device, "balance_experts", kernel<balance_kernel>, per_item(device, op->bias.cols), *op);
}
