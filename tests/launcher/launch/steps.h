/* A launch's rounds for generated nodes, through the launcher's own encoding and placement. */
#ifndef PENTAD_TESTS_LAUNCHER_LAUNCH_STEPS_H
#define PENTAD_TESTS_LAUNCHER_LAUNCH_STEPS_H

#include "launcher/launch/step.h"

/* DGX H100s, each with its own UUIDs and 8 tasks that name the GPUs by those. */
struct generated_step {
    int nodes;
    int kinds;   /* node i has i % kinds NICs down */
    bool cyclic; /* as under srun -m cyclic */

    int tasks, rounds;
    struct pt_blob *bundles[3]; /* [rounds][tasks]: what each leader sends in each round */
    struct pt_summary *first;   /* of task 0's node */
    struct pt_blob *ours;       /* which that borrows */
};

#define GENERATED_LAYOUT "tp=8,cp=2,pp=8,ep=16"

/* Fills in all but the first three. Free it even after a failure. */
int generate_step(struct generated_step *step, struct pt_error *error);

/*
 * Does what task 0 does with the bundles, up to the placement and its own tasks' CPUs. `bytes`
 * becomes what it was sent in each round. Returns the number of ranks, or -1.
 */
int receive_step(const struct generated_step *step, size_t bytes[3], struct pt_error *error);

/* With the framing of the store, and of a relay. */
size_t bytes_over_tcp(const struct generated_step *step, const size_t bytes[3]);

/* With the keys, and with each value again at every later fence, as PMIx 4 and 5 send it. */
size_t bytes_through_pmix(const struct generated_step *step);

void free_generated_step(struct generated_step *step);

#endif
