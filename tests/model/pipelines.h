/* The pipelines that the tests of schedules go through. */
#ifndef PENTAD_TESTS_MODEL_PIPELINES_H
#define PENTAD_TESTS_MODEL_PIPELINES_H

#include "model/schedule.h"
#include "tests/common/unit.h"

enum { MAX_STAGES = 8, MAX_CHUNKS = 5, MAX_MICRO_BATCHES = 4 * MAX_STAGES + 3 };

#define expect(pipeline, condition)                                                                \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("%s, %d stages, %d chunks, %d micro-batches: not %s",                         \
                     pt_schedule_name((pipeline)->kind), (pipeline)->stages, (pipeline)->chunks,   \
                     (pipeline)->micro_batches, #condition);                                       \
    } while (0)

static inline void for_each_pipeline(void (*check)(const struct pt_pipeline *))
{
    for (int kind = PT_SCHEDULE_1F1B; kind < PT_SCHEDULE_COUNT; kind++)
        for (int stages = 1; stages <= MAX_STAGES; stages++) {
            int most = kind == PT_SCHEDULE_INTERLEAVED && stages > 1 ? MAX_CHUNKS : 1;
            for (int chunks = 1; chunks <= most; chunks++)
                for (int count = 1; count <= 4 * stages + 3; count++)
                    check(&(struct pt_pipeline){kind, stages, chunks, count});
        }
}

#endif
