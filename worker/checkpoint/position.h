/* How far a run has come. */
#ifndef PENTAD_WORKER_CHECKPOINT_POSITION_H
#define PENTAD_WORKER_CHECKPOINT_POSITION_H

#include <stdint.h>

struct pt_position {
    int64_t step;    /* steps done */
    int64_t updates; /* those of them that were not skipped */
    int64_t samples; /* the number of the next one */
    int64_t first;   /* the sample at which the run began on its present data */
};

#endif
