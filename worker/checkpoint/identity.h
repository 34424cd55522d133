/* Whether --model is the model that a checkpoint's run began with. */
#ifndef PENTAD_WORKER_CHECKPOINT_IDENTITY_H
#define PENTAD_WORKER_CHECKPOINT_IDENTITY_H

#include "worker/checkpoint/import.h"
#include "worker/checkpoint/origin.h"
#include "worker/checkpoint/reader.h"
#include "worker/options.h"
#include "worker/parallel/job.h"

/*
 * Refuses a config of another shape, and lists in `changes` how its mathematics differs; "" if it
 * does not. Unties the head of `origin` if the run did so with its saved weights.
 */
int pt_identity_compare_configs(struct pt_origin *origin, const struct pt_checkpoint *then,
                                struct pt_error *changes, struct pt_error *error);

/* Whether --model is the run's own --export, which has taken the place of its first weights. */
bool pt_identity_is_in_place(const struct pt_options *options, const struct pt_manifest *then);

/* The digest of the weights, on rank 0; never 0. Every rank calls it, and reads a part of them. */
int pt_identity_digest(const struct pt_import *import, const struct pt_job *job, uint64_t *digest,
                       struct pt_error *error);

/* Likewise in one process, for the weights in `directory`; 0 if it has none for that model. */
uint64_t pt_identity_digest_alone(const struct pt_model *model, const char *directory);

/* The digest of the run's first weights, as far as the checkpoint shows; `now` where it cannot. */
uint64_t pt_identity_first_weights(const struct pt_checkpoint *then, const struct pt_origin *origin,
                                   uint64_t now);

#endif
