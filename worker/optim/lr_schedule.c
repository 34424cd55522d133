#include "worker/optim/lr_schedule.h"

#include <math.h>

#include "common/arithmetic.h"

double pt_learning_rate(const struct pt_lr_schedule *schedule, int64_t step, int64_t steps)
{
    double warmup =
        schedule->warmup < 1 ? ceil(schedule->warmup * (double)steps) : schedule->warmup;
    if ((double)step <= warmup)
        return schedule->peak * (double)step / warmup;
    if (schedule->shape == PT_LR_CONSTANT)
        return schedule->peak;

    int64_t start = (int64_t)warmup, length = schedule->decay ? schedule->decay : steps - start;
    if (schedule->shape == PT_LR_WSD) {
        start = pt_max(steps - (schedule->decay ? schedule->decay : pt_ceil_div(steps, 5)), start);
        length = steps - start;
    }
    double done = fmin(fmax((double)(step - start) / (double)length, 0), 1);
    double left = schedule->shape == PT_LR_COSINE ? (1 + cos(M_PI * done)) / 2 : 1 - done;
    return schedule->floor + (schedule->peak - schedule->floor) * left;
}
