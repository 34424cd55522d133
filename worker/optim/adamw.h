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
    struct pt_tensor exp_avg, exp_avg_sq;
    struct pt_tensor master; /* none if the weights are fp32 themselves */
};

/* Close it even if this fails. */
int pt_optimizer_open(struct pt_optimizer *optimizer, struct pt_replica *replica,
                      const struct pt_adamw_settings *settings, struct pt_error *error);
void pt_optimizer_close(struct pt_optimizer *optimizer);

/* Where the first weights come from: fills `values` with a piece, row by row with no gaps. */
struct pt_weight_source {
    int (*read)(void *context, const struct pt_segment *piece, float *values, struct pt_error *);
    void *context;
};

/* One array, for an extent of the weights that this rank updates. */
struct pt_tensor pt_optimizer_state(const struct pt_optimizer *optimizer, enum pt_state which,
                                    const struct pt_bucket *bucket, struct pt_extent extent);

/* Sets one array; and from the master weights, this rank's part of the weights. */
int pt_optimizer_load(struct pt_optimizer *optimizer, enum pt_state which,
                      struct pt_weight_source source, struct pt_error *error);

/* Sets the part of each frozen bucket that this rank owns. They have no master. */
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
