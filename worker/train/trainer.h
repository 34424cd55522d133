/* One rank of a training run: all its parts, and the step that ties them together. */
#ifndef PENTAD_WORKER_TRAIN_TRAINER_H
#define PENTAD_WORKER_TRAIN_TRAINER_H

#include <limits.h>

#include "model/schedule.h"
#include "worker/checkpoint/import.h"
#include "worker/checkpoint/manifest.h"
#include "worker/data/batch.h"
#include "worker/layers/stage.h"
#include "worker/monitor/monitor.h"
#include "worker/options.h"
#include "worker/parallel/job.h"

struct pt_trainer {
    /* The caller sets these, and zeroes the rest. */
    const struct pt_options *options;
    const struct pt_job *job;
    struct pt_engine *engine;
    const struct pt_model *model; /* NULL to read it from --model */
    bool dry_run;  /* the backend computes nothing, so no weights are read or made up */
    bool resuming; /* the caller loads the optimizer, and then calls pt_trainer_publish() */
    /* Of the checkpoint that it resumes, which knows its tokens even if --model does not. */
    struct {
        char path[PATH_MAX];
        bool tokenized; /* on rank 0: it has read no text as bytes */
    } resumed;
    /* Optional. Asked late in each step; the votes travel with the loss, and so cost nothing. */
    struct pt_votes (*vote)(void *voter);
    void *voter;
    /* Optional. Each step sends its timings of the step before. */
    struct pt_monitor *monitor;

    /* From pt_trainer_plan(), which keeps a `dataset` that is there already. */
    struct pt_shard shard;
    struct pt_parameters parameters;
    struct pt_schedule schedule;
    struct pt_memory_plan memory;
    struct pt_dataset *dataset, *held_out;
    struct pt_import import; /* has no files if the model starts from scratch */
    int64_t steps;
    enum pt_attention_path attention; /* from pt_preflight_run() */

    /* From pt_trainer_start(). */
    struct pt_mesh mesh;
    struct pt_replica replica;
    struct pt_optimizer optimizer;
    struct pt_stage stage;
    struct pt_batcher batcher, held_out_batcher;
    struct pt_token_counts counts; /* of the batch that was loaded last */
    struct pt_position position;
    int64_t steps_here; /* begun by this process */
    /* Only with `vote`, and on all ranks: the last step or evaluation lacked data, and has changed
     * nothing. */
    bool starved;
    struct pt_error data_fault; /* why, on the ranks that met it; PT_OK on the others */
};

/* The first part of pt_trainer_plan(), which a rank that works alone may also call before it. */
int pt_trainer_resolve(struct pt_trainer *trainer, struct pt_workload *workload,
                       struct pt_error *error);
/* Checks all the input that can be checked up front. Waits only for rank 0 to survey the data. */
int pt_trainer_plan(struct pt_trainer *trainer, struct pt_error *error);
/* Plans the memory again, for so many bytes of attention's workspace, and checks that it fits. */
int pt_trainer_plan_memory(struct pt_trainer *trainer, int64_t workspace, struct pt_error *error);
/* Sets the position and, unless --steps is given, as many steps as finish the epochs. */
void pt_trainer_seek(struct pt_trainer *trainer, struct pt_position position);
/* Joins the other ranks, allocates, and loads the first weights. */
int pt_trainer_start(struct pt_trainer *trainer, struct pt_error *error);
/* Spreads the weights that each rank has loaded. Every rank calls it. */
void pt_trainer_publish(struct pt_trainer *trainer);
/* Steps count from 1. */
int pt_trainer_step(struct pt_trainer *trainer, int64_t step, struct pt_step_result *result,
                    struct pt_error *error);
/* How many an evaluation takes: the first of `held_out`, or with none, of `dataset`. */
int64_t pt_trainer_eval_batches(const struct pt_trainer *trainer);
/* The mean cross-entropy of those. Every rank calls it. */
int pt_trainer_evaluate(struct pt_trainer *trainer, double *loss, struct pt_error *error);
/* Every rank calls it, after a run that went well. After a failure, peers may never answer. */
void pt_trainer_close(struct pt_trainer *trainer);

/*
 * In inputs.c. Sets `dataset` and `held_out`. Every rank calls it.
 * It takes as long as tokenizing does, where text has not been through the model's tokenizer yet.
 */
int pt_inputs_open(struct pt_trainer *trainer, const struct pt_workload *job,
                   struct pt_error *error);

/*
 * Opens the inputs now if they may be conversations, which turn the document mask on and decide the
 * default seq. Every rank calls it.
 */
int pt_inputs_settle(struct pt_trainer *trainer, struct pt_workload *job, struct pt_error *error);

#endif
