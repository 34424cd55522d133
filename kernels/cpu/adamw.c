/* Clipping and the AdamW update, in one pass over the parameters. */
#include "kernels/cpu/operations.h"

enum { PIECE = 1 << 12 };

PT_LOOP(update_piece, const struct pt_adamw *op, int64_t piece)
{
    float norm = sqrtf(*pt_row(op->sum_squares, 0));
    if (!isfinite(norm) || !isfinite(*pt_row(op->loss, 0)))
        return;
    float clipping = op->clip > 0 ? fminf(1, op->clip / (norm + 1e-6F)) : 1;
    float decay = 1 - op->lr * op->weight_decay, step = op->lr / op->correction1;
    float unbias = 1 / sqrtf(op->correction2);
    float beta1 = op->beta1, beta2 = op->beta2, epsilon = op->epsilon;

    int64_t first = piece * PIECE, end = pt_min(first + PIECE, op->master.cols);
    const float *gradient = op->gradient.data;
    float *weights = op->weights.data, *master = op->master.data;
    float *exp_avg = op->exp_avg.data, *exp_avg_sq = op->exp_avg_sq.data;
#pragma omp simd
    for (int64_t i = first; i < end; i++) {
        float g = gradient[i] * clipping;
        float m = beta1 * exp_avg[i] + (1 - beta1) * g;
        float v = beta2 * exp_avg_sq[i] + (1 - beta2) * g * g;
        float updated = master[i] * decay - step * m / (sqrtf(v) * unbias + epsilon);
        exp_avg[i] = m;
        exp_avg_sq[i] = v;
        master[i] = updated;
        weights[i] = updated;
    }
}

void pt_cpu_adamw(struct pt_device *device, const struct pt_adamw *op)
{
    int64_t pieces = pt_ceil_div(pt_tensor_count(op->master), PIECE);
    pt_cpu_for(device, pieces, (int64_t)4 * PIECE, update_piece, op);
}
