/* Settling what to train, from the command line, the layout and the backend. */
#ifndef PENTAD_WORKER_TRAIN_WORKLOAD_H
#define PENTAD_WORKER_TRAIN_WORKLOAD_H

#include "worker/options.h"
#include "worker/parallel/job.h"

/*
 * Gives the model LoRA as the options ask. `otherwise` stands in for what they leave out: the
 * layout's rank, or all that a checkpoint records.
 */
int pt_workload_adapt(struct pt_model *model, const struct pt_options *options,
                      struct pt_lora otherwise, struct pt_error *error);

/* Refuses options that need LoRA if the model has none, and an export over the weights in `base`.
 */
int pt_workload_check_lora(const struct pt_model *model, const char *base,
                           const struct pt_options *options, struct pt_error *error);

/* Refuses any conflict among the three. The verdict is the same on every rank. */
int pt_workload_resolve(struct pt_workload *workload, const struct pt_model *model,
                        const struct pt_options *options, const struct pt_job *job,
                        const struct pt_engine *engine, struct pt_error *error);

/* By --dtype, or else by the layout. */
struct pt_dtype_option pt_asked_dtype(const struct pt_options *options, const struct pt_spec *spec);
int pt_workload_check_dtype(const struct pt_options *options, const struct pt_spec *spec,
                            const struct pt_engine *engine, struct pt_error *error);

/* A heterogeneous step has a command line for each backend. Paths may differ, but none of this. */
struct pt_shared_options pt_workload_shared_options(const struct pt_options *options);

#endif
