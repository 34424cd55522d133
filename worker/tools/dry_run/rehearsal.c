#include "worker/tools/dry_run/rehearsal.h"

#include <stdlib.h>

#include "common/arithmetic.h"
#include "topology/layout/grid.h"
#include "worker/tools/dry_run/recorder.h"

/* Round figures, about what a node of eight H100s with a 400 Gb/s port for each sustains. */
static const struct pt_rates nominal = {
    .flops = 600e12, .memory = 2.5e12, .near = 300e9, .far = 40e9, .latency = 10e-6, .node = 8};

static void summarise(struct pt_rehearsal *rehearsal, const struct pt_trainer *trainer,
                      const struct pt_device_use *use)
{
    struct pt_stage_summary *stage = &rehearsal->stages[trainer->shard.at.pp];
    int rank = trainer->job->rank;
    rehearsal->workload = trainer->shard.job;
    rehearsal->micro_batches = trainer->shard.micro_batches;
    if (use->peak_bytes > stage->peak_bytes) {
        stage->rank = rank;
        stage->peak_bytes = use->peak_bytes;
        stage->communicator_bytes =
            trainer->engine->backend->uses_nccl ? use->communicator_bytes : 0;
        stage->plan = trainer->memory;
    }
    for (int i = 0; i < PT_DIMENSION_COUNT; i++)
        stage->sent[i] = pt_max(stage->sent[i], trainer->mesh.sent[i]);
    stage->synchronizations = pt_max(stage->synchronizations, use->synchronizations);
}

static int run_rank(struct pt_rehearsal *rehearsal, const struct pt_job *job,
                    struct pt_engine *engine, struct pt_error *error)
{
    struct pt_trainer trainer = {
        .options = rehearsal->options, .job = job, .engine = engine, .rehearsal = true};
    struct pt_step_result result;
    struct pt_device_use use;
    if (pt_trainer_plan(&trainer, error) || pt_trainer_start(&trainer, error))
        return -1;
    pt_recorder_begin_step(engine->device);
    bool failed = pt_trainer_step(&trainer, 1, &result, error) ||
                  pt_recorder_finish(engine->device, &use, error);
    if (!failed)
        summarise(rehearsal, &trainer, &use);
    pt_trainer_close(&trainer);
    return failed ? -1 : 0;
}

static int record_rank(struct pt_rehearsal *rehearsal, int rank, struct pt_error *error)
{
    const struct pt_backend *backend = pt_recorder_backend(rehearsal->backend);
    struct pt_engine engine = {
        .name = rehearsal->backend, .backend = backend, .ops = backend->compute};
    struct pt_job job = rehearsal->job;
    job.rank = rank;
    job.rendezvous = (struct pt_rendezvous){.rank = rank, .world = job.spec.world};
    if (pt_recorder_open(&rehearsal->recording, rank, &engine.device, error))
        return -1;
    int status = run_rank(rehearsal, &job, &engine, error);
    pt_engine_close(&engine);
    return status;
}

int pt_rehearsal_record(struct pt_rehearsal *rehearsal, struct pt_error *error)
{
    const struct pt_spec *spec = &rehearsal->job.spec;
    if (pt_recording_open(&rehearsal->recording, spec->world, error))
        return -1;
    if (!(rehearsal->stages = calloc(spec->degrees.pp, sizeof *rehearsal->stages)))
        return pt_out_of_memory(error);
    for (int rank = 0; rank < spec->world; rank++)
        if (record_rank(rehearsal, rank, error))
            return -1;
    return 0;
}

static void add_times(struct pt_rehearsal *rehearsal, int rank, const struct pt_rank_times *times)
{
    struct pt_stage_summary *stage =
        &rehearsal->stages[pt_grid_coordinates(&rehearsal->job.spec, rank).pp];
    double busy = times->busy[PT_PHASE_F] + times->busy[PT_PHASE_B] + times->busy[PT_PHASE_W];
    rehearsal->end = pt_later(rehearsal->end, times->end);
    if (busy <= stage->busy)
        return;
    stage->busy = busy;
    for (int phase = PT_PHASE_F; phase < PT_PHASE_COUNT; phase++)
        stage->passes[phase] = times->busy[phase] / rehearsal->micro_batches;
}

int pt_rehearsal_replay(struct pt_rehearsal *rehearsal, struct pt_watcher *watcher,
                        struct pt_error *error)
{
    int world = rehearsal->recording.world;
    struct pt_replay replay = {
        .recording = &rehearsal->recording,
        .rates = nominal,
        .watcher = watcher,
        .times = calloc(world, sizeof(struct pt_rank_times)),
    };
    if (!replay.times)
        return pt_out_of_memory(error);
    int status = pt_replay_run(&replay, error);
    for (int rank = 0; rank < world; rank++)
        add_times(rehearsal, rank, &replay.times[rank]);
    rehearsal->rates = replay.rates;
    rehearsal->calls = replay.calls;
    free(replay.times);
    return status;
}

void pt_rehearsal_free(struct pt_rehearsal *rehearsal)
{
    pt_recording_free(&rehearsal->recording);
    free(rehearsal->stages);
}
