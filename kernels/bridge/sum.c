/* All-reduce across kinds. */
#include "kernels/bridge/state.h"

enum { PART_MULTIPLE = 64 }; /* elements: aligned for any backend, and worth a message */

/* In one step through the host, among all members. It suits a loss, or what a sweep leaves over. */
static void sum_directly(struct pt_bridge_group *group, enum pt_stream stream, struct pt_tensor x)
{
    struct pt_bridge *bridge = group->bridge;
    if (!pt_bridge_begin(bridge, stream) ||
        !pt_bridge_reserve(bridge, x.cols * pt_dtype_size(PT_FP32), 0))
        return;
    struct pt_tensor staged = pt_tensor_at(bridge->staging, PT_FP32, 1, x.cols);
    pt_bridge_download(bridge, staged, x);
    if (!pt_bridge_drain(bridge))
        return;
    pt_bridge_widen(staged, x.type);
    pt_bridge_start_errand(bridge, (struct pt_errand){PT_ERRAND_SUM, .group = &group->far,
                                                      .stream = stream, .sum = staged});
    if (pt_bridge_finish_errand(bridge))
        pt_bridge_upload(bridge, x, staged);
}

struct pt_event pt_bridge_all_reduce(struct pt_bridge_group *group, enum pt_stream stream,
                                     struct pt_tensor x)
{
    int64_t count = pt_tensor_count(x);
    int64_t part = count / group->size / PART_MULTIPLE * PART_MULTIPLE, swept = part * group->size;
    if (swept < count)
        sum_directly(group, stream, pt_reshape(pt_cols(x, swept, 0), 1, count - swept));
    if (swept == 0)
        return pt_bridge_end(group->bridge, (struct pt_crossing){.event.stream = stream});

    struct pt_bridge_sweep sweep = {.sums = true, .whole = pt_reshape(x, group->size, part)};
    sweep.part = pt_rows(sweep.whole, group->index, 1);
    pt_bridge_sweep(group, stream, sweep);
    sweep.sums = false;
    return pt_bridge_sweep(group, stream, sweep);
}
