/*
 * All groups of a dimension start together, as in training, so they compete for NICs and switches.
 * The timings reach rank 0 through the store, and not through the links that are in doubt.
 */
#include "worker/tools/links/links.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/clock.h"
#include "worker/tools/links/report.h"

enum { ALIGNMENT = 4 }; /* elements: NCCL is slower on parts that are not multiples of 16 bytes */

struct load {
    int64_t kib;
    int calls; /* in a trial */
};

/* A GPU needs large transfers to fill its links, and several to hide the barrier's skew. */
static const struct load gpu_load = {128 << 10, 8}, host_load = {4 << 10, 1};

struct bench {
    struct pt_engine *engine;
    struct pt_mesh mesh;
    struct load load;
    int64_t elements; /* in a transfer, before its parts are rounded up */
    struct pt_tensor sent, received, spare;
    float *host;
    struct pt_message *messages;
    struct pt_link_record record;
};

static const struct pt_group *group_of(const struct pt_mesh *mesh, enum pt_dimension dimension)
{
    const struct pt_group *const groups[PT_DIMENSION_COUNT] = {
        [PT_TP] = &mesh->tensor,
        [PT_CP] = &mesh->context,
        [PT_DP] = &mesh->copies[PT_COPIES_DATA],
        [PT_PP] = &mesh->pipeline,
        [PT_EP] = &mesh->expert,
    };
    return groups[dimension];
}

static int allocate(struct bench *bench, int world, struct pt_error *error)
{
    const struct pt_engine *engine = bench->engine;
    int64_t room = bench->elements + (int64_t)ALIGNMENT * world;
    bench->host = calloc(room, sizeof *bench->host);
    bench->messages = calloc(2 * (size_t)world, sizeof *bench->messages);
    if (!bench->host || !bench->messages)
        return pt_out_of_memory(error);
    if (pt_engine_allocate(engine, PT_FP32, room, &bench->sent, error) ||
        pt_engine_allocate(engine, PT_FP32, room, &bench->received, error) ||
        pt_engine_allocate(engine, PT_FP32, 1, &bench->spare, error))
        return -1;
    engine->ops->fill(engine->device, bench->spare, 0);
    return 0;
}

static struct pt_link_call prepare(const struct bench *bench, const struct pt_link_test *test)
{
    const struct pt_link_transfer *transfer = test->transfer;
    const struct pt_group *group = group_of(&bench->mesh, test->dimension);
    int64_t part =
        pt_round_up(pt_ceil_div(bench->elements, pt_link_parts(transfer, group->size)), ALIGNMENT);
    struct pt_link_call call = {
        .group = group,
        .part = part,
        .sent = pt_reshape(bench->sent, 1, part * (transfer->sends_to_each ? group->size : 1)),
        .received =
            pt_reshape(bench->received, 1, part * (transfer->receives_from_each ? group->size : 1)),
        .messages = bench->messages,
    };
    for (int64_t at = 0; at < call.sent.cols; at++)
        bench->host[at] = pt_link_term(group->index, at);
    pt_engine_upload(bench->engine, call.sent, bench->host);
    return call;
}

static int run_trial(const struct bench *bench, const struct pt_link_transfer *transfer,
                     const struct pt_link_call *call, double *seconds, struct pt_error *error)
{
    const struct pt_engine *engine = bench->engine;
    engine->ops->fill(engine->device, call->received, PT_LINK_UNTOUCHED);
    if (pt_barrier(&bench->mesh.world, bench->spare, error))
        return -1;
    double began = pt_now();
    for (int i = 0; i < bench->load.calls; i++)
        pt_wait(engine, transfer->start(call));
    if (engine->backend->device->synchronize(engine->device, error))
        return -1;
    *seconds = (pt_now() - began) / bench->load.calls;
    return 0;
}

static int run_test(const struct bench *bench, const struct pt_link_test *test,
                    struct pt_link_timing *timing, struct pt_error *error)
{
    const struct pt_link_transfer *transfer = test->transfer;
    struct pt_link_call call = prepare(bench, test);
    *timing = (struct pt_link_timing){.members = call.group->size,
                                      .first = call.group->first,
                                      .part_bytes = call.part * pt_dtype_size(PT_FP32)};
    double warm_up; /* in which kernels load and buffers are first touched */
    if (run_trial(bench, transfer, &call, &warm_up, error))
        return -1;
    for (int trial = 0; trial < PT_LINK_TRIALS; trial++)
        if (run_trial(bench, transfer, &call, &timing->seconds[trial], error))
            return -1;

    if (pt_barrier(&bench->mesh.world, bench->spare, error) ||
        pt_engine_fetch(bench->engine, bench->host, call.received, error))
        return -1;
    for (int64_t at = 0; at < call.received.cols; at++)
        timing->wrong += bench->host[at] != transfer->expected(&call, at);
    return 0;
}

/* After a failure the device's memory stays, since a collective may still be using it. */
static int run_tests(struct bench *bench, const struct pt_job *job, struct pt_error *error)
{
    struct pt_engine *engine = bench->engine;
    if (allocate(bench, job->spec.world, error) || pt_store_barrier(job->store, error) ||
        pt_engine_connect(engine, &job->rendezvous, error) ||
        pt_mesh_join_bare(&bench->mesh, engine, &job->spec, job->rank, error))
        return -1;
    for (int i = 0; i < PT_LINK_TESTS; i++)
        if (group_of(&bench->mesh, pt_link_tests[i].dimension)->size > 1 &&
            run_test(bench, &pt_link_tests[i], &bench->record.timings[i], error))
            return -1;
    pt_engine_disconnect(engine);
    pt_engine_release(engine, bench->sent);
    pt_engine_release(engine, bench->received);
    pt_engine_release(engine, bench->spare);
    return 0;
}

static const char *record_key(int rank, char key[32])
{
    snprintf(key, 32, "links %d", rank);
    return key;
}

static int check_data(const struct pt_link_record *records, int world, struct pt_error *error)
{
    for (int i = 0; i < PT_LINK_TESTS; i++)
        for (int rank = 0; rank < world; rank++)
            if (records[rank].timings[i].wrong)
                return pt_fail(error,
                               "the %s of %s brought %lld wrong values to rank %d on %s; train "
                               "nothing on that group's nodes until their devices and links are "
                               "tested",
                               pt_link_tests[i].transfer->name,
                               pt_dimension_name(pt_link_tests[i].dimension),
                               (long long)records[rank].timings[i].wrong, rank, records[rank].node);
    return 0;
}

static int report(const struct pt_options *options, const struct pt_job *job,
                  const struct pt_engine *engine, struct pt_error *error)
{
    int world = job->spec.world;
    struct pt_link_record *records = calloc(world, sizeof *records);
    int status = records ? 0 : pt_out_of_memory(error);
    char key[32];
    for (int rank = 0; !status && rank < world; rank++)
        status =
            pt_store_get(job->store, record_key(rank, key), &records[rank], sizeof *records, error);
    const struct pt_link_report report = {
        &job->spec, engine->kinds.count > 1 ? "a bridge" : engine->name, records, options->json};
    if (!status)
        status = pt_link_report_print(&report, stdout, error);
    if (!status)
        status = check_data(records, world, error);
    free(records);
    return status;
}

int pt_measure_links(const struct pt_options *options, const struct pt_job *job,
                     struct pt_engine *engine, struct pt_error *error)
{
    if (job->spec.world == 1)
        return pt_refuse(error, "one rank has no links to measure; start several, with srun "
                                "--parallel-layout or pentad run");
    bool on_gpus = engine->kinds.count == 1 && !strcmp(engine->name, "cuda");
    struct bench bench = {.engine = engine, .load = on_gpus ? gpu_load : host_load};
    bench.elements =
        (options->link_size ? options->link_size : bench.load.kib) * 1024 / pt_dtype_size(PT_FP32);
    memcpy(bench.record.node, job->node, sizeof bench.record.node);
    int status = run_tests(&bench, job, error);
    free(bench.host);
    free(bench.messages);

    char key[32];
    if (status || pt_store_put(job->store, record_key(job->rank, key), &bench.record,
                               sizeof bench.record, error))
        return -1;
    if (job->rank == 0 && report(options, job, engine, error))
        return -1;
    return pt_store_barrier(job->store, error);
}
