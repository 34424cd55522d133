#include "worker/tools/preflight/calls.h"

#include "worker/parallel/pipeline.h"
#include "worker/tools/dry_run/recorder.h"

static int run_passes(const struct pt_trainer *trainer, const struct pt_engine *engine,
                      struct pt_error *error)
{
    const struct pt_shard *shard = &trainer->shard;
    struct pt_mesh mesh = {0};
    struct pt_replica replica = {0};
    struct pt_stage stage = {.shard = shard,
                             .memory = &trainer->memory,
                             .schedule = &trainer->schedule,
                             .replica = &replica};
    if (pt_mesh_join(&mesh, engine, &trainer->job->spec, shard, &trainer->parameters, error))
        return -1;
    bool failed = pt_replica_open(&replica, &mesh, shard, &trainer->parameters, error) ||
                  pt_stage_open(&stage, error);
    if (!failed) {
        pt_replica_clear_gradients(&replica);
        failed = pt_pipeline_run(&stage, NULL, error);
    }
    pt_stage_close(&stage);
    pt_replica_close(&replica);
    return failed ? -1 : 0;
}

int pt_observe_calls(const struct pt_trainer *trainer, struct pt_observer *observer,
                     struct pt_error *error)
{
    const struct pt_backend *backend = pt_recorder_backend("cuda");
    struct pt_engine engine = {.backend = backend, .ops = backend->compute};
    struct pt_recording recording;
    bool failed = pt_recording_open(&recording, trainer->job->spec.world, error) ||
                  pt_recorder_open(&recording, trainer->job->rank, &engine.device, error);
    if (!failed) {
        pt_recorder_listen(engine.device, observer);
        failed = pt_engine_connect(&engine, &trainer->job->rendezvous, error) ||
                 run_passes(trainer, &engine, error);
        pt_engine_close(&engine);
    }
    pt_recording_free(&recording);
    return failed ? -1 : 0;
}
