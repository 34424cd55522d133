#include "worker/train/trainer.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "model/groups.h"
#include "topology/layout/grid.h"
#include "worker/checkpoint/gradients.h"
#include "worker/layers/initial.h"
#include "worker/optim/expert_bias.h"
#include "worker/parallel/tracker.h"
#include "worker/train/auto_split.h"
#include "worker/train/workload.h"

/* Held-out conversations may take more batches, up to so many tokens. */
enum { DEFAULT_EVAL_BATCHES = 16, DEFAULT_EVAL_TOKENS = 1 << 20 };

void pt_trainer_seek(struct pt_trainer *trainer, struct pt_position position)
{
    const struct pt_options *options = trainer->options;
    int64_t samples = pt_dataset_describe(trainer->dataset).samples;
    int64_t epochs = pt_min(pt_max(options->epochs, 1), INT64_MAX / 4 / samples);
    int64_t left = pt_dataset_steps(trainer->dataset, position.samples, trainer->shard.job.batch,
                                    position.first + epochs * samples);
    trainer->position = position;
    trainer->steps = options->steps ? options->steps : pt_max(position.step + left, 1);
}

static int open_weights(struct pt_trainer *trainer, struct pt_error *error)
{
    const char *model = trainer->options->model;
    if (trainer->dry_run || !pt_path_is_directory(model))
        return 0;
    return pt_import_open(&trainer->import, &trainer->shard.job.model, model, error);
}

int pt_trainer_plan_memory(struct pt_trainer *trainer, int64_t workspace, struct pt_error *error)
{
    trainer->shard.attention_workspace = workspace;
    pt_memory_plan(&trainer->memory, &trainer->shard, &trainer->parameters, &trainer->schedule);
    const struct pt_memory_plan *plan = &trainer->memory;
    const double gib = 1 << 30;
    struct pt_device_info device = pt_engine_describe(trainer->engine);
    int64_t communicators = 0;
    if (trainer->engine->backend->uses_nccl)
        communicators = pt_stage_communicator_bytes(&trainer->shard.job, trainer->shard.at.pp);
    if (plan->total + communicators <= device.free_bytes)
        return 0;
    const struct pt_workload *job = &trainer->shard.job;
    bool laden = !job->split.count &&
                 trainer->shard.layers > pt_ceil_div(job->model.layers, job->degrees.pp);
    char fitted[128] = "";
    if (trainer->dataset && pt_dataset_describe(trainer->dataset).packed.conversations &&
        !trainer->options->seq && !trainer->job->spec.seq)
        snprintf(fitted, sizeof fitted,
                 "the conversations take --seq %d, so give auto that to plan for, or give a "
                 "shorter one, or ",
                 job->seq);
    return pt_refuse(
        error,
        "rank %d needs %.1f GiB (weights %.1f, gradients %.1f, optimizer %.1f, activations %.1f, "
        "communication %.1f), and %s has %.1f GiB free; %s%s%s",
        trainer->job->rank, (double)(plan->total + communicators) / gib,
        (double)plan->weights / gib, (double)plan->gradients / gib, (double)plan->optimizer / gib,
        (double)plan->activations / gib, (double)communicators / gib, device.name,
        (double)device.free_bytes / gib, fitted,
        laden ? "give its stage fewer layers with split=auto, or " : "",
        plan->activations > plan->total / 2 ? "lower mbs, raise tp or cp, or recompute more"
        : job->shard   ? "raise shard, or split the model further with tp, pp or zero"
        : job->compact ? "split the model further with tp, pp or zero"
                       : "split the model further with tp, pp or zero, or use state=compact");
}

static int fit_attention(struct pt_trainer *trainer, struct pt_error *error)
{
    const struct pt_shard *shard = &trainer->shard;
    enum pt_attention_path asked = trainer->options->attention;
    if (asked == PT_ATTENTION_CUDNN && !shard->attention_workspace)
        return pt_refuse(error,
                         "--attention cudnn needs an NVIDIA GPU, and this rank's backend is "
                         "%s; use --attention auto",
                         trainer->engine->name);
    if (asked != PT_ATTENTION_BUILTIN &&
        !pt_trainer_plan_memory(trainer, shard->attention_workspace, error))
        return 0;
    /* Our own attention needs no workspace. */
    return asked == PT_ATTENTION_CUDNN ? -1 : pt_trainer_plan_memory(trainer, 0, error);
}

int pt_trainer_resolve(struct pt_trainer *trainer, struct pt_workload *workload,
                       struct pt_error *error)
{
    if (pt_workload_resolve(workload, trainer->model, trainer->options, trainer->job,
                            trainer->engine, error) ||
        pt_inputs_settle(trainer, workload, error))
        return -1;
    return pt_workload_check_expert_queue(workload, error);
}

int pt_trainer_plan(struct pt_trainer *trainer, struct pt_error *error)
{
    const char *gradients = trainer->options->gradients;
    if (gradients && pt_path_exists(gradients))
        return pt_refuse(error, "--gradients %s exists already; name a new file", gradients);

    struct pt_workload workload;
    struct pt_degrees at = pt_grid_coordinates(&trainer->job->spec, trainer->job->rank);
    struct pt_shard *shard = &trainer->shard;
    if (pt_trainer_resolve(trainer, &workload, error) ||
        pt_balance(&workload, trainer->job, trainer->engine, error) ||
        pt_shard_init(shard, &workload, &at, error) || open_weights(trainer, error) ||
        pt_parameters_describe(&trainer->parameters, shard, error) ||
        pt_schedule_build(&trainer->schedule, &shard->pipeline, at.pp, error) ||
        fit_attention(trainer, error))
        return -1;
    /* Last, since it may take long to prepare. */
    if (!trainer->dataset && pt_inputs_open(trainer, &shard->job, error))
        return -1;
    pt_trainer_seek(trainer, (struct pt_position){0});
    return 0;
}

static int load_weights(struct pt_trainer *trainer, struct pt_error *error)
{
    struct pt_initializer initializer = {&trainer->shard.job.model, trainer->options->seed};
    struct pt_weight_source source = {pt_initial_weights, &initializer};
    struct pt_weight_source saved =
        trainer->import.files ? (struct pt_weight_source){pt_imported_weights, &trainer->import}
                              : source;
    if (pt_load_frozen(&trainer->replica, saved, error))
        return -1;
    if (trainer->resuming)
        return 0;
    source = trainer->shard.job.model.lora.rank ? source : saved;
    return pt_optimizer_load_weights(&trainer->optimizer, source, error);
}

void pt_trainer_publish(struct pt_trainer *trainer)
{
    if (trainer->resuming)
        pt_optimizer_complete(&trainer->optimizer);
    for (int i = 0; i < trainer->parameters.bucket_count; i++) {
        pt_replica_publish(&trainer->replica, i);
        pt_replica_publish_frozen(&trainer->replica, i);
    }
}

static int open_batchers(struct pt_trainer *trainer, struct pt_error *error)
{
    struct pt_tensor batch = pt_stage_buffer(&trainer->stage, PT_BATCH);
    if (pt_batcher_open(&trainer->batcher, &trainer->shard, trainer->dataset, batch, error))
        return -1;
    if (!trainer->held_out)
        return 0;
    return pt_batcher_open(&trainer->held_out_batcher, &trainer->shard, trainer->held_out, batch,
                           error);
}

static int join(struct pt_trainer *trainer, struct pt_error *error)
{
    struct pt_engine *engine = trainer->engine;
    pt_tracker_enter(engine->tracker, PT_ACTIVITY_JOINING);
    if (pt_engine_connect(engine, &trainer->job->rendezvous, error) ||
        pt_mesh_join(&trainer->mesh, engine, &trainer->job->spec, &trainer->shard.job,
                     trainer->job->rank, error))
        return -1;
    pt_tracker_enter(engine->tracker, PT_ACTIVITY_STARTING);
    return 0;
}

int pt_trainer_start(struct pt_trainer *trainer, struct pt_error *error)
{
    const struct pt_options *options = trainer->options;
    const struct pt_shard *shard = &trainer->shard;
    trainer->stage = (struct pt_stage){
        .shard = shard,
        .memory = &trainer->memory,
        .schedule = &trainer->schedule,
        .replica = &trainer->replica,
        .seed = options->seed,
        .balance_weight =
            options->aux_loss < 0 ? shard->job.model.balance_weight : options->aux_loss,
    };
    if (join(trainer, error) ||
        pt_replica_open(&trainer->replica, &trainer->mesh, shard, &trainer->parameters, error) ||
        pt_optimizer_open(&trainer->optimizer, &trainer->replica, &options->adamw,
                          shard->job.compact, options->seed, error) ||
        pt_stage_open(&trainer->stage, error) || open_batchers(trainer, error))
        return -1;
    if (!trainer->dry_run && load_weights(trainer, error))
        return -1;
    pt_import_close(&trainer->import);
    /* Only now, so that no rank waits in a collective while it has files left to read. */
    if (!trainer->resuming)
        pt_trainer_publish(trainer);
    return 0;
}

static void cast_votes(const struct pt_trainer *trainer, struct pt_tensor totals)
{
    const struct pt_engine *engine = trainer->engine;
    struct pt_votes votes = trainer->vote ? trainer->vote(trainer->voter) : (struct pt_votes){0};
    if (votes.save)
        engine->ops->fill(engine->device, pt_cols(totals, PT_TOTAL_SAVE_VOTES, 1), 1);
    if (votes.stop)
        engine->ops->fill(engine->device, pt_cols(totals, PT_TOTAL_STOP_VOTES, 1), 1);
}

/*
 * In a run that saves, a rank that cannot read its part of a batch goes through the pass on blanks,
 * so that its peers hear of it at the end. A loss that is not finite holds the update back.
 */
static int load_batch(struct pt_trainer *trainer, struct pt_batcher *batcher, int64_t first,
                      struct pt_tensor totals, struct pt_error *error)
{
    const struct pt_engine *engine = trainer->engine;
    bool failed = pt_batcher_load(batcher, engine, first, error);
    if (failed && !trainer->vote)
        return -1;
    trainer->stage.documents = batcher->documents;
    trainer->stage.first_sample = first;
    trainer->counts = pt_dataset_count(batcher->dataset, first, batcher->batch);
    trainer->stage.tokens = trainer->counts.tokens;
    trainer->stage.trained_tokens = trainer->counts.trained;
    engine->ops->fill(engine->device, totals, 0);
    if (failed) {
        trainer->data_fault = *error;
        engine->ops->fill(engine->device, pt_cols(totals, PT_TOTAL_DATA_FAULTS, 1), 1);
        engine->ops->fill(engine->device, pt_cols(totals, PT_TOTAL_LOSS, 1), NAN);
    }
    return 0;
}

/* Leaves the reduced gradients in the replica, and the whole job's sums in `totals`. */
static int compute_gradients(struct pt_trainer *trainer, struct pt_tensor totals,
                             struct pt_error *error)
{
    const struct pt_engine *engine = trainer->engine;
    pt_tracker_enter(engine->tracker, PT_ACTIVITY_DATA);
    if (load_batch(trainer, &trainer->batcher, trainer->position.samples, totals, error))
        return -1;
    pt_tracker_enter(engine->tracker, PT_ACTIVITY_COMPUTING);
    pt_replica_clear_gradients(&trainer->replica);
    if (pt_stage_run(&trainer->stage, error))
        return -1;
    pt_replica_finish_gradients(&trainer->replica);
    pt_optimizer_add_squares(&trainer->optimizer, pt_cols(totals, PT_TOTAL_SQUARES, 1));
    cast_votes(trainer, totals);
    pt_all_reduce(&trainer->mesh.world, totals);
    if (trainer->monitor)
        pt_monitor_send(trainer->monitor);
    return 0;
}

static int fetch_totals(struct pt_trainer *trainer, float sums[PT_TOTAL_COUNT],
                        struct pt_error *error)
{
    if (pt_engine_fetch(trainer->engine, sums, pt_stage_buffer(&trainer->stage, PT_TOTALS), error))
        return -1;
    trainer->starved = sums[PT_TOTAL_DATA_FAULTS] > 0;
    return 0;
}

static int write_gradients(struct pt_trainer *trainer, struct pt_error *error)
{
    float sums[PT_TOTAL_COUNT];
    struct pt_tensor spare = pt_cols(pt_stage_buffer(&trainer->stage, PT_TOKEN_LOSSES), 0, 1);
    if (fetch_totals(trainer, sums, error))
        return -1;
    return trainer->starved
               ? 0
               : pt_gradients_save(trainer->options->gradients, &trainer->shard.job.model,
                                   &trainer->replica, spare, error);
}

int pt_trainer_step(struct pt_trainer *trainer, int64_t step, struct pt_step_result *result,
                    struct pt_error *error)
{
    const struct pt_options *options = trainer->options;
    const struct pt_workload *job = &trainer->shard.job;
    struct pt_tensor totals = pt_stage_buffer(&trainer->stage, PT_TOTALS);
    pt_tracker_begin_step(trainer->engine->tracker, step);
    memset(trainer->mesh.sent, 0, sizeof trainer->mesh.sent);
    if (compute_gradients(trainer, totals, error))
        return -1;
    if (trainer->steps_here++ == 0 && options->gradients && write_gradients(trainer, error))
        return -1;
    double lr = pt_learning_rate(&options->lr, step, trainer->steps);
    pt_engine_begin(trainer->engine, "optimizer", -1);
    pt_optimizer_step(&trainer->optimizer, trainer->position.updates + 1, lr,
                      pt_cols(totals, PT_TOTAL_SQUARES, 1), pt_cols(totals, PT_TOTAL_LOSS, 1));
    pt_expert_bias_step(&trainer->replica, job, trainer->counts.tokens, options->expert_bias_rate,
                        pt_cols(totals, PT_TOTAL_SQUARES, 1), pt_cols(totals, PT_TOTAL_LOSS, 1));
    pt_engine_end(trainer->engine);

    float sums[PT_TOTAL_COUNT];
    if (fetch_totals(trainer, sums, error))
        return -1;
    *result = (struct pt_step_result){
        .step = step,
        .loss = sums[PT_TOTAL_LOSS] / (double)trainer->counts.trained,
        .balance_loss = sums[PT_TOTAL_BALANCE] * pt_balance_factor(&trainer->stage),
        .gradient_norm = sqrt((double)sums[PT_TOTAL_SQUARES]),
        .lr = lr,
        .tokens = trainer->counts.tokens,
        .trained_tokens = trainer->counts.trained,
        .skipped = !isfinite(sums[PT_TOTAL_LOSS]) || !isfinite(sums[PT_TOTAL_SQUARES]),
        .votes = {sums[PT_TOTAL_SAVE_VOTES] > 0, sums[PT_TOTAL_STOP_VOTES] > 0},
    };
    memcpy(result->sent, trainer->mesh.sent, sizeof result->sent);
    if (trainer->starved)
        return 0;
    trainer->position.step = step;
    trainer->position.updates += !result->skipped;
    trainer->position.samples =
        pt_dataset_advance(trainer->dataset, trainer->position.samples, job->batch, 1);
    return 0;
}

int64_t pt_trainer_eval_batches(const struct pt_trainer *trainer)
{
    const struct pt_workload *job = &trainer->shard.job;
    const struct pt_dataset *dataset = trainer->held_out ? trainer->held_out : trainer->dataset;
    struct pt_dataset_info data = pt_dataset_describe(dataset);
    int64_t whole = pt_max(pt_dataset_steps(dataset, 0, job->batch, data.samples), 1);
    int64_t asked = trainer->options->eval_batches;
    if (!data.packed.conversations)
        return asked ? asked : pt_min(whole, DEFAULT_EVAL_BATCHES);
    int64_t most = pt_max(DEFAULT_EVAL_BATCHES, DEFAULT_EVAL_TOKENS / job->batch / job->seq);
    return pt_min(whole, asked ? asked : most);
}

int pt_trainer_evaluate(struct pt_trainer *trainer, double *loss, struct pt_error *error)
{
    const struct pt_workload *job = &trainer->shard.job;
    struct pt_tensor totals = pt_stage_buffer(&trainer->stage, PT_TOTALS);
    struct pt_batcher *batcher = trainer->held_out ? &trainer->held_out_batcher : &trainer->batcher;
    int64_t batches = pt_trainer_eval_batches(trainer), trained = 0;
    double sum = 0;
    trainer->stage.evaluating = true;
    for (int64_t i = 0; i < batches && !trainer->starved; i++) {
        float sums[PT_TOTAL_COUNT];
        if (load_batch(trainer, batcher, i * job->batch, totals, error) ||
            pt_stage_run(&trainer->stage, error))
            return -1;
        pt_all_reduce(&trainer->mesh.world, totals);
        if (fetch_totals(trainer, sums, error))
            return -1;
        sum += sums[PT_TOTAL_LOSS];
        trained += trainer->counts.trained;
    }
    *loss = sum / (double)trained;
    trainer->stage.evaluating = false;
    return 0;
}

void pt_trainer_close(struct pt_trainer *trainer)
{
    pt_engine_disconnect(trainer->engine);
    pt_batcher_close(&trainer->batcher);
    pt_batcher_close(&trainer->held_out_batcher);
    pt_stage_close(&trainer->stage);
    pt_optimizer_close(&trainer->optimizer);
    pt_replica_close(&trainer->replica);
    pt_dataset_close(trainer->dataset);
    pt_dataset_close(trainer->held_out);
    pt_schedule_free(&trainer->schedule);
    pt_parameters_free(&trainer->parameters);
}
