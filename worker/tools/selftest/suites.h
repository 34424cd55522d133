/* The cases of each operation: every shape of a table, in every mode. */
#ifndef PENTAD_WORKER_TOOLS_SELFTEST_SUITES_H
#define PENTAD_WORKER_TOOLS_SELFTEST_SUITES_H

#include "common/arithmetic.h"
#include "worker/tools/selftest/trial.h"

struct pt_mode {
    const char *name;
    int flags;
};

struct pt_suite {
    const char *operation;
    void (*run)(struct pt_trial *);
    int shapes;
    int short_shapes[3];      /* those of the short test, then 0. If left out, shape 2 alone */
    int large_shapes;         /* so many at the end fill a GPU. They run in the last mode alone */
    bool library;             /* not part of the short test */
    struct pt_mode modes[12]; /* up to the first without a name, which there must be */
};

/* Each list ends with a suite that has no operation. */
extern const struct pt_suite pt_basic_suites[], pt_layer_suites[], pt_attention_suites[],
    pt_vocabulary_suites[], pt_expert_suites[], pt_collective_suites[];

/* The group that a rank is in on one stream. */
struct pt_team {
    struct pt_communicator *communicator;
    int size, index;
};

/* Every rank calls it, for pt_collective_suites. */
int pt_join_teams(struct pt_side side, int rank, int world, struct pt_team teams[PT_STREAM_COUNT],
                  struct pt_error *error);

#endif
