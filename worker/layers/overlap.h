/*
 * Hides tensor parallelism's collectives under matmuls, in chunks of tokens.
 *
 * From one attention to the next, no token depends on another. So a module does not run such a
 * step, but queues it. When something needs all tokens, the queue runs as a software pipeline:
 * while one chunk is being gathered or reduced, the matmuls have another.
 */
#ifndef PENTAD_WORKER_LAYERS_OVERLAP_H
#define PENTAD_WORKER_LAYERS_OVERLAP_H

#include "worker/layers/pass.h"

/*
 * A branch that tensor ranks divide: row(f(columns(x))), with column-parallel layers and then a
 * row-parallel one. The caller runs f, from `wide` to `inner`, between the halves of each pass.
 */
struct pt_block {
    int columns, column_count; /* in pt_pass.linear. Their outputs lie side by side in `wide` */
    int row;
    struct pt_tensor wide, dwide, inner, dinner;
    /*
     * If f needs the tokens in order: room for one chunk of `wide` or `inner`. Otherwise all four
     * have the order in which chunks are gathered.
     */
    struct pt_tensor reordered;
};

/* It finds its rows with pt_chunk(). */
typedef void pt_step(const struct pt_pass *pass, const struct pt_block *block);

/* With all that a pass points to, as later modules overwrite that. */
struct pt_queued_step {
    pt_step *run;
    bool transfers;
    struct pt_pass pass;
    struct pt_block block;
    struct pt_linear linear[PT_MODULE_PARAMETERS];
    struct pt_adapter adapters[PT_MODULE_PARAMETERS];
    struct pt_dropout_mask dropout;
    struct pt_tensor carry;
};

struct pt_overlap {
    int count;
    struct pt_queued_step steps[12];
    struct pt_queued_step filler; /* if it has a `run` */
};

/*
 * Runs `step` on each of the chunks: at once if there is only one, and else by the next
 * pt_finish_steps(). `transfers` says that it ends by starting a collective.
 */
void pt_queue_step(const struct pt_pass *pass, const struct pt_block *block, int chunks,
                   pt_step *step, bool transfers);
void pt_finish_steps(struct pt_overlap *overlap);

/* Keeps a step that nothing waits for, until a collective has nothing else to hide it. */
void pt_keep_filler(const struct pt_pass *pass, const struct pt_block *block, pt_step *step);
void pt_run_filler(struct pt_overlap *overlap);

#endif
