/* Rotary position embedding. */
#include "kernels/cpu/operations.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/vector.h"

PT_LOOP(rotate_row, row)
{
    const struct pt_rope *op = operation;
    int64_t half = op->table.cols / 2;
    int64_t position =
        op->positions.data ? pt_int_row(op->positions, 0)[row] : row % op->table.rows;
    const float *cosines = pt_row(op->table, position), *sines = cosines + half;
    float sign = op->inverse ? -1 : 1;
    for (int64_t first = 0; first < op->x.cols; first += op->table.cols) {
        float *head = pt_row(op->x, row) + first;
#pragma omp simd
        for (int64_t i = 0; i < half; i++) {
            float a = head[i], b = head[half + i], sine = sign * sines[i];
            head[i] = a * cosines[i] - b * sine;
            head[half + i] = b * cosines[i] + a * sine;
        }
    }
}

void pt_cpu_rope(struct pt_device *device, const struct pt_rope *op)
{
    pt_cpu_for(device, op->x.rows, op->x.cols, rotate_row, op);
}
