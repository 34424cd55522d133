/* Clipping and the AdamW update, in one pass over the parameters. */
#include "kernels/compact.h"
#include "kernels/cpu/operations.h"

enum { PIECE = 1 << 12 };

/* What is the same for all elements. */
struct rule {
    float clipping, decay, step, unbias, beta1, beta2, epsilon;
};

struct element {
    float weight, exp_avg, exp_avg_sq;
};

struct update {
    const struct pt_adamw *op;
    struct rule rule;
};

PT_INLINE struct element advance(struct rule rule, float weight, float exp_avg, float exp_avg_sq,
                                 float gradient)
{
    float g = gradient * rule.clipping;
    float m = rule.beta1 * exp_avg + (1 - rule.beta1) * g;
    float v = rule.beta2 * exp_avg_sq + (1 - rule.beta2) * g * g;
    return (struct element){
        weight * rule.decay - rule.step * m / (sqrtf(v) * rule.unbias + rule.epsilon), m, v};
}

PT_LOOP(update_piece, const struct update *update, int64_t piece)
{
    const struct pt_adamw *op = update->op;
    const struct rule rule = update->rule;
    int64_t first = piece * PIECE, end = pt_min(first + PIECE, op->master.cols);
    const float *gradient = op->gradient.data;
    float *weights = op->weights.data, *master = op->master.data;
    float *exp_avg = op->exp_avg.data, *exp_avg_sq = op->exp_avg_sq.data;
#pragma omp simd
    for (int64_t i = first; i < end; i++) {
        struct element next = advance(rule, master[i], exp_avg[i], exp_avg_sq[i], gradient[i]);
        exp_avg[i] = next.exp_avg;
        exp_avg_sq[i] = next.exp_avg_sq;
        master[i] = next.weight;
        weights[i] = next.weight;
    }
}

/* The elements from `first` up to `end` have consecutive indices. */
PT_INLINE void update_compact_run(const struct update *update, int64_t first, int64_t end)
{
    const struct pt_adamw *op = update->op;
    const struct rule rule = update->rule;
    const uint64_t key = op->key;
    const int64_t shift = pt_index_of(op->indices, first) - first;
    const float *gradient = op->gradient.data;
    float *weights = op->weights.data, *master = op->master.data;
    uint16_t *exp_avg = op->exp_avg.data, *exp_avg_sq = op->exp_avg_sq.data;
#pragma omp simd
    for (int64_t i = first; i < end; i++) {
        struct element next = advance(rule, master[i], pt_compact_join(exp_avg[i], 0),
                                      pt_compact_join(exp_avg_sq[i], 0), gradient[i]);
        uint32_t noise = pt_compact_noise(key, shift + i);
        exp_avg[i] = pt_compact_high(next.exp_avg, noise);
        exp_avg_sq[i] = pt_compact_high(next.exp_avg_sq, noise >> 16);
        master[i] = next.weight;
        weights[i] = next.weight;
    }
}

PT_LOOP(update_compact_piece, const struct update *update, int64_t piece)
{
    const struct pt_indices *indices = &update->op->indices;
    int64_t end = pt_min((piece + 1) * PIECE, update->op->master.cols);
    for (int64_t first = piece * PIECE, next; first < end; first = next) {
        int64_t row_end = first + indices->stride - (indices->skipped + first) % indices->stride;
        next = indices->stride == indices->pitch ? end : pt_min(row_end, end);
        update_compact_run(update, first, next);
    }
}

void pt_cpu_adamw(struct pt_device *device, const struct pt_adamw *op)
{
    float norm = sqrtf(*pt_row(op->sum_squares, 0));
    if (!isfinite(norm) || !isfinite(*pt_row(op->loss, 0)))
        return;
    const struct rule rule = {
        .clipping = op->clip > 0 ? fminf(1, op->clip / (norm + 1e-6F)) : 1,
        .decay = 1 - op->lr * op->weight_decay,
        .step = op->lr / op->correction1,
        .unbias = 1 / sqrtf(op->correction2),
        .beta1 = op->beta1,
        .beta2 = op->beta2,
        .epsilon = op->epsilon,
    };
    pt_cpu_for(device, pt_ceil_div(op->master.cols, PIECE), (int64_t)4 * PIECE,
               op->exp_avg.type == PT_BF16 ? update_compact_piece : update_piece,
               &(struct update){op, rule});
}

PT_LOOP(pack_piece, const struct pt_pack_state *op, int64_t piece)
{
    float *wide = op->wide.data;
    uint16_t *high = op->high.data;
    int16_t *low = op->low.data;
    for (int64_t i = piece * PIECE; i < pt_min((piece + 1) * PIECE, op->wide.cols); i++) {
        if (op->unpack) {
            wide[i] = pt_compact_join(high[i], (int16_t)(low ? low[i] : 0));
            continue;
        }
        high[i] = pt_compact_high(wide[i], PT_TO_NEAREST);
        if (low)
            low[i] = pt_compact_low(wide[i]);
    }
}

void pt_cpu_pack_state(struct pt_device *device, const struct pt_pack_state *op)
{
    pt_cpu_for(device, pt_ceil_div(op->wide.cols, PIECE), PIECE, pack_piece, op);
}
