/* The router of a mixture of experts: softmax and top-k, with a warp for each token. */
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

/* A candidate is (probability, expert), with NaN as -1, so that any two are ordered. */
static PT_DEVICE bool precedes(float2 a, float2 b)
{
    return a.x > b.x || (a.x == b.x && a.y < b.y);
}

static PT_DEVICE float2 best_after(const pt_routing &op, const float *p, float2 previous)
{
    auto better = [](float2 a, float2 b) { return precedes(a, b) ? a : b; };
    float2 best = {-INFINITY, 0};
    for_each_expert(op, [&](int e) {
        const float2 candidate = {fmaxf(p[e], -1), (float)e};
        if (precedes(previous, candidate))
            best = better(best, candidate);
    });
    return warp_reduce(best, better);
}

static __global__ void route_kernel(pt_routing op)
{
    for_each_row(op.probabilities.rows, [&](int64_t row) {
        float *p = at<float>(op.probabilities, row);
        int32_t *choices = at<int32_t>(op.choices, row);
        softmax(op, p);

        float2 choice = {INFINITY, 0};
        float total = 0;
        for (int j = 0; j < op.choices.cols; j++) {
            choice = best_after(op, p, choice);
            total += choice.x;
            if (lane_index() == j % WARP)
                choices[j] = (int32_t)choice.y;
        }
        __syncwarp(); /* the chosen probabilities were written by other lanes */
        for (int j = lane_index(); j < op.choices.cols; j += WARP)
            *at<float>(op.weights, row, j) = p[choices[j]] / (op.raw_weights ? 1 : total);
    });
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
            count += choices[i] == expert;
        const float total = block_reduce((float)count, plus());
        if (thread_index() == 0)
            *at<float>(op.counts, sequence, expert) = total;
    });
}

void pt_gpu_route(pt_device *device, const pt_routing *op)
{
    run(device, "route", kernel<route_kernel>, per_row(device, op->probabilities.rows, WARP), *op);
    const int threads = threads_for(op->length * op->choices.cols, 16);
    run(device, "route", kernel<count_kernel>,
        per_row(device, pt_tensor_count(op->counts), threads), *op);
}

/*
 * The weights are a softmax over the chosen logits alone, so both terms have the gradient of a
 * softmax: w (dw - w . dw) for the chosen experts, and p (counts - b) for the balance. Raw weights
 * are part of the softmax over all logits, which gives w dw for the chosen and -p (w . dw) for all.
 */
static __global__ void route_backward_kernel(pt_route_backward op)
{
    const pt_routing &routing = op.routing;
    const int experts = (int)routing.probabilities.cols, k = (int)routing.choices.cols;
    for_each_row(op.dlogits.rows, [&](int64_t row) {
        const float *p = at<float>(routing.probabilities, row);
        const float *counts = at<float>(routing.counts, (routing.first_row + row) / routing.length);
        const int32_t *choices = at<int32_t>(routing.choices, row);
        const float *w = at<float>(routing.weights, row), *dw = at<float>(op.dweights, row);

        float balance = 0, mean_dw = 0;
        for_each_expert(routing, [&](int e) { balance += p[e] * counts[e]; });
        balance = warp_reduce(balance, plus());
        if (lane_index() == 0)
            *at<float>(op.balance, 0, row) = balance;
        for (int j = 0; j < k; j++)
            mean_dw += w[j] * dw[j];
        const float from_all = routing.raw_weights ? mean_dw : 0;
        const float from_chosen = routing.raw_weights ? 0 : mean_dw;

        for_each_column(0, op.dlogits.cols, [&](int col) {
            vector d = generate([&](int i) {
                const int e = col + i;
                return e < experts ? p[e] * (op.balance_scale * (counts[e] - balance) - from_all)
                                   : 0;
            });
            for (int j = 0; j < k; j++) {
                const float term = w[j] * (dw[j] - from_chosen);
                d = d + generate([&](int i) { return choices[j] == col + i ? term : 0; });
            }
            store(at(op.dlogits, row, col), d);
        });
    });
}

void pt_gpu_route_backward(pt_device *device, const pt_route_backward *op)
{
    run(device, "route_backward", kernel<route_backward_kernel>,
        per_row(device, op->dlogits.rows, WARP), *op);
}
