#include "kernels/cpu/threads.h"

#ifdef __SSE2__
#include <pmmintrin.h>
#endif

#include "common/arithmetic.h"

enum {
    WORK_PER_THREAD = 1 << 16, /* some tens of microseconds: about what waking a thread costs */
    TURNS_PER_THREAD = 8,      /* so that uneven items, or a core that is shared, even out */
};

int pt_cpu_team(const struct pt_device *device, int64_t work)
{
    return (int)pt_max(1, pt_min(device->threads, work / WORK_PER_THREAD));
}

struct loop {
    void (*body)(const void *operation, int64_t item);
    const void *operation;
};

/*
 * A trained model's softmaxes are full of subnormal numbers, and many x86 processors take a hundred
 * times as long over each. The mode belongs to the thread, so the caller gets its own back.
 */
static void run_items(struct loop loop, int64_t first, int64_t end)
{
#ifdef __SSE2__
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#endif
    for (int64_t item = first; item < end; item++)
        loop.body(loop.operation, item);
#ifdef __SSE2__
    _mm_setcsr(mode);
#endif
}

void pt_cpu_for(struct pt_device *device, int64_t count, int64_t cost, const pt_loop body,
                const void *operation)
{
    if (device->progress)
        device->progress(device);
    if (pt_cpu_failed(device))
        return;
    int team = (int)pt_min(count, pt_cpu_team(device, count * cost));
    struct loop loop = {body[device->isa], operation};
    if (team <= 1) {
        run_items(loop, 0, count);
        return;
    }
    int64_t turn = 1 + count / team / TURNS_PER_THREAD;
#pragma omp parallel for num_threads(team) schedule(dynamic)
    for (int64_t first = 0; first < count; first += turn)
        run_items(loop, first, pt_min(count, first + turn));
}
