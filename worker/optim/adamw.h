/* AdamW with gradient clipping, over the parts of the buckets that this rank updates. */
#ifndef PENTAD_WORKER_OPTIM_ADAMW_H
#define PENTAD_WORKER_OPTIM_ADAMW_H

#include "worker/parallel/data_zero.h"

struct pt_adamw_settings {
    double beta1, beta2, epsilon;
    double weight_decay; /* of matrices; norms and biases have none */
    double clip;         /* the largest gradient norm; 0 for no limit */
};

/* The fp32 arrays from which all else follows. Checkpoints hold them in this order. */
enum pt_state { PT_STATE_MASTER, PT_STATE_EXP_AVG, PT_STATE_EXP_AVG_SQ, PT_STATE_COUNT };

struct pt_optimizer {
    struct pt_replica *replica;
    struct pt_adamw_settings settings;
    bool compact;  /* see pt_adamw */
    uint64_t seed; /* of its rounding */
    /* There is no master if the weights are fp32 themselves. A compact one is their remainders. */
    struct pt_tensor arrays[PT_STATE_COUNT];
};

/* Close it even if this fails. */
int pt_optimizer_open(struct pt_optimizer *optimizer, struct pt_replica *replica,
                      const struct pt_adamw_settings *settings, bool compact, uint64_t seed,
                      struct pt_error *error);
void pt_optimizer_close(struct pt_optimizer *optimizer);

/* Where the first weights come from: fills `values` with a piece, row by row with no gaps. */
struct pt_weight_source {
    int (*read)(void *context, const struct pt_segment *piece, float *values, struct pt_error *);
    void *context;
};

/*
 * One array in fp32, for an extent of the weights that this rank updates. A compact one is unpacked
 * over that extent's gradients, so it is for use between steps, and lasts until the next such call.
 */
struct pt_tensor pt_optimizer_state(const struct pt_optimizer *optimizer, enum pt_state which,
                                    const struct pt_bucket *bucket, struct pt_extent extent);

/* Sets the master weights, and from them the weights that this rank updates. */
int pt_optimizer_load_weights(struct pt_optimizer *optimizer, struct pt_weight_source source,
                              struct pt_error *error);

/*
 * Sets only the parts of one array that this rank owns, so that a job reads a checkpoint once
 * however many copies it keeps. Once all ranks have set all arrays, each calls the second.
 */
int pt_optimizer_restore(struct pt_optimizer *optimizer, enum pt_state which,
                         struct pt_weight_source source, struct pt_error *error);
void pt_optimizer_complete(struct pt_optimizer *optimizer);

/* Sets this rank's shard of each frozen bucket. They have no master. */
int pt_load_frozen(const struct pt_replica *replica, struct pt_weight_source source,
                   struct pt_error *error);

/*
 * Adds the squares of the gradients that this rank owns to `total`. Each element has one owner,
 * so the sum over all ranks is the squared norm, whatever is copied, tied or split.
 */
void pt_optimizer_add_squares(const struct pt_optimizer *optimizer, struct pt_tensor total);

/*
 * `squares` is that sum over all ranks. Nothing changes unless both it and `loss` are finite.
 * `step` counts the updates from 1.
 */
void pt_optimizer_step(struct pt_optimizer *optimizer, int64_t step, double lr,
                       struct pt_tensor squares, struct pt_tensor loss);

#endif
