/*
 * A pipeline schedule: the list of what one stage does in a step.
 *
 * The model is cut into stages * chunks pieces, and chunk c of stage s is piece c * stages + s. So
 * the stage after the last is the first, in the next chunk.
 */
#ifndef PENTAD_MODEL_SCHEDULE_H
#define PENTAD_MODEL_SCHEDULE_H

#include <stdbool.h>

#include "common/error.h"
#include "common/strategy.h"

enum pt_action_kind {
    PT_FORWARD,
    PT_BACKWARD, /* the next two at once */
    PT_BACKWARD_INPUT,
    PT_BACKWARD_WEIGHTS,
    /* The transfers, in the order of the boundaries that they carry. */
    PT_RECEIVE_INPUT,
    PT_SEND_OUTPUT,
    PT_RECEIVE_GRADIENT,
    PT_SEND_GRADIENT,
};

/*
 * The residual stream at the two ends of a chunk, and its gradient. Each lies in one of the stage's
 * boundary buffers, also where the embedding or the head stands in for a neighbour.
 *
 *                        input        output      doutput     dinput
 *   PT_FORWARD           reads (1)    writes
 *   PT_BACKWARD_INPUT    reads        reads (2)   reads (3)   writes
 *   PT_BACKWARD_WEIGHTS  reads                    reads       reads (4)
 *
 * (1) Writes it in the model's first piece. (2) Only in the last piece. (3) Writes it there.
 * (4) Only in the first piece. Where an action has no use for one, its number is -1.
 */
enum pt_boundary { PT_IN, PT_OUT, PT_D_OUT, PT_D_IN, PT_BOUNDARY_COUNT };

struct pt_action {
    enum pt_action_kind kind;
    int micro_batch;
    /*
     * This transfer and the next go out together. Neighbours that both send first would otherwise
     * wait for each other.
     */
    bool paired;
    int chunk;
    bool final; /* the step's last action to add to this chunk's weight gradients */
    int saved;  /* which copy of the saved activations, from forward to the end of backward */
    int kept;   /* which copy of what PT_BACKWARD_INPUT leaves for PT_BACKWARD_WEIGHTS; else 0 */
    int boundaries[PT_BOUNDARY_COUNT]; /* a transfer has just one */
};

/*
 * Transfers are only started, in order, on one stream. A computation first waits for the latest
 * transfer of each boundary buffer that it names, and for no other. The step ends once the last
 * transfer is over.
 */
struct pt_schedule {
    struct pt_action *actions;
    int count;
    /* How many copies of each there are. `kept` is 0 if backward is never split. */
    int in_flight, kept, boundaries;
};

struct pt_pipeline {
    enum pt_schedule_kind kind;
    int stages, chunks, micro_batches; /* `chunks` is over 1 only if interleaved over 2+ stages */
};

static inline bool pt_action_is_transfer(const struct pt_action *action)
{
    return action->kind >= PT_RECEIVE_INPUT;
}

static inline bool pt_action_is_send(const struct pt_action *action)
{
    return action->kind == PT_SEND_OUTPUT || action->kind == PT_SEND_GRADIENT;
}

/* Which of its boundaries a transfer has. */
static inline enum pt_boundary pt_transfer_boundary(const struct pt_action *transfer)
{
    return (enum pt_boundary)(transfer->kind - PT_RECEIVE_INPUT);
}

/* 1 if a transfer's peer holds the next piece of the model, -1 if the previous one. */
static inline int pt_transfer_side(const struct pt_action *transfer)
{
    return transfer->kind == PT_SEND_OUTPUT || transfer->kind == PT_RECEIVE_GRADIENT ? 1 : -1;
}

/* The numbers of copies that `pt_schedule_build` gives, without the actions, in constant time. */
struct pt_schedule pt_schedule_copies(const struct pt_pipeline *pipeline, int stage);

/* Free the result even if this fails. */
int pt_schedule_build(struct pt_schedule *schedule, const struct pt_pipeline *pipeline, int stage,
                      struct pt_error *error);
void pt_schedule_free(struct pt_schedule *schedule);

#endif
