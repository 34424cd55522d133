/* Where a step's time went on one rank. */
#ifndef PENTAD_WORKER_PARALLEL_TIMINGS_H
#define PENTAD_WORKER_PARALLEL_TIMINGS_H

#include "common/degrees.h"
#include "worker/parallel/expert.h"

/* docs/formats.md defines them. */
enum pt_time_category {
    PT_TIME_COMPUTE,
    PT_TIME_WAITING, /* plus a pt_dimension */
    PT_TIME_BUBBLE = PT_TIME_WAITING + PT_DIMENSION_COUNT,
    PT_TIME_SYNC,
    PT_TIME_DATA,
    PT_TIME_CHECKPOINT,
    PT_TIME_EVALUATION,
    PT_TIME_OTHER,
    PT_TIME_COUNT,
};

static inline const char *pt_time_category_name(enum pt_time_category category)
{
    static const char *const names[PT_TIME_COUNT] = {
        "compute", [PT_TIME_BUBBLE] = "bubble", "sync", "data", "checkpoint", "evaluation",
        "other"};
    return names[category] ? names[category]
                           : pt_dimension_name((enum pt_dimension)(category - PT_TIME_WAITING));
}

/* Nothing but floats, since it travels as a term of a sum. */
struct pt_timings {
    float seconds[PT_TIME_COUNT];
    float writer_seconds; /* of the checkpoint's: waiting for the last save to be written */
    struct pt_expert_load load;
    float host_gib, free_gib;
};

static inline double pt_timings_total(const struct pt_timings *timings)
{
    double total = 0;
    for (int i = 0; i < PT_TIME_COUNT; i++)
        total += timings->seconds[i];
    return total;
}

#endif
