#include "worker/train/auto_split.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/arithmetic.h"
#include "common/clock.h"
#include "common/load_balance.h"
#include "model/groups.h"
#include "model/memory.h"
#include "topology/layout/grid.h"
#include "topology/layout/spec.h"

/* Times within this ratio count as equal, so that noise does not tell like devices apart. */
static const double alike = 1.08;

/* Sets each time to the least of those that it is alike. */
static void merge_alike(struct pt_load *loads, int count)
{
    for (double done = 0;;) {
        double least = INFINITY;
        for (int i = 0; i < count; i++)
            if (loads[i].seconds > done)
                least = fmin(least, loads[i].seconds);
        if (isinf(least))
            return;
        for (int i = 0; i < count; i++)
            if (loads[i].seconds > done && loads[i].seconds <= least * alike)
                loads[i].seconds = least;
        done = least;
    }
}

/* The head's work, in layers. */
static double head_weight(const struct pt_workload *job)
{
    const struct pt_model *model = &job->model;
    double head = pt_unit_counts(model, pt_model_unit(model, model->layers), job->seq).flops;
    return head * model->layers / (pt_model_counts(model, job->seq).flops - head);
}

/* The bytes that the rank at `at` would need with so many layers; 0 if that cannot be told. */
static int64_t bytes_with(const struct pt_workload *job, const struct pt_degrees *at, int layers)
{
    struct pt_workload candidate = *job;
    candidate.model.layers = layers * job->degrees.pp;
    if (candidate.model.layers > PT_MAX_LAYERS)
        candidate.model.variants = 0;
    candidate.split = (struct pt_partition){.count = 1, .runs = {{layers, job->degrees.pp}}};
    candidate.shares = (struct pt_partition){0};
    candidate.batch = (int)pt_round_up(job->batch, (int64_t)job->degrees.dp * job->mbs);
    struct pt_shard shard;
    struct pt_parameters parameters = {0};
    struct pt_memory_plan plan = {0};
    struct pt_error reported_later;
    if (!pt_shard_init(&shard, &candidate, at, &reported_later) &&
        !pt_parameters_describe(&parameters, &shard, &reported_later)) {
        struct pt_schedule schedule = pt_schedule_copies(&shard.pipeline, at->pp);
        pt_memory_plan(&plan, &shard, &parameters, &schedule);
    }
    pt_parameters_free(&parameters);
    return plan.total;
}

static int most_layers(const struct pt_workload *job, const struct pt_degrees *at,
                       const struct pt_rank_speed *rank)
{
    struct pt_workload typed = *job;
    typed.dtype = rank->dtype;
    int low = job->vpp, high = job->model.layers;
    while (low < high) {
        int middle = high - (high - low) / 2;
        if (bytes_with(&typed, at, middle) <= rank->free_bytes)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static int divide_layers(struct pt_workload *job, const struct pt_spec *spec,
                         const struct pt_rank_speed *ranks, struct pt_load *stages,
                         struct pt_error *error)
{
    int count = job->degrees.pp;
    if (pt_workload_check_chunks(job, error))
        return -1;
    for (int stage = 0; stage < count; stage++) {
        int smallest = -1;
        for (int rank = 0; rank < spec->world; rank++) {
            if (pt_grid_coordinates(spec, rank).pp != stage)
                continue;
            stages[stage].seconds = fmax(stages[stage].seconds, 1 / ranks[rank].flops);
            if (smallest < 0 || ranks[rank].free_bytes < ranks[smallest].free_bytes)
                smallest = rank;
        }
        struct pt_degrees at = pt_grid_coordinates(spec, smallest);
        stages[stage].most = most_layers(job, &at, &ranks[smallest]);
    }
    stages[count - 1].overhead = head_weight(job);
    merge_alike(stages, count);
    /* If all are full, the memory check will say so. */
    return pt_balance_layers(stages, count, job->model.layers, job->vpp, &job->split, error);
}

static int divide_micro_batches(struct pt_workload *job, const struct pt_spec *spec,
                                const struct pt_rank_speed *ranks, struct pt_load *blocks,
                                struct pt_error *error)
{
    int block = pt_uneven_block(spec), count = job->degrees.dp / block, stages = job->degrees.pp;
    for (int i = 0; i < count; i++)
        blocks[i] = (struct pt_load){.overhead = (stages - 1.0) / job->vpp, .replicas = block};
    /* A replica goes at the pace of its busiest rank. */
    double head = head_weight(job);
    struct pt_partition split =
        job->split.count ? job->split : pt_default_split(&job->model, job->seq, stages, job->vpp);
    for (int rank = 0; rank < spec->world; rank++) {
        struct pt_degrees at = pt_grid_coordinates(spec, rank);
        double layers = pt_stage_layers(&split, stages, at.pp);
        double seconds = (layers + (at.pp == stages - 1 ? head : 0)) / ranks[rank].flops;
        blocks[at.dp / block].seconds = fmax(blocks[at.dp / block].seconds, seconds);
    }
    merge_alike(blocks, count);
    return pt_balance_micro_batches(blocks, count, job->batch, job->mbs, block, &job->shares,
                                    error);
}

int pt_divide_work(struct pt_workload *job, const struct pt_spec *spec,
                   const struct pt_rank_speed *ranks, struct pt_error *error)
{
    struct pt_load *loads = calloc(pt_max(job->degrees.pp, job->degrees.dp), sizeof *loads);
    if (!loads)
        return pt_out_of_memory(error);
    bool failed = (job->split.measured && divide_layers(job, spec, ranks, loads, error)) ||
                  (job->shares.measured && divide_micro_batches(job, spec, ranks, loads, error));
    free(loads);
    return failed ? -1 : 0;
}

enum { MOST_TOKENS = 4096, MOST_WIDTH = 8192, KEY_SIZE = 32 };

/* Each window spans many turns of a shared core. The first ones let a GPU's clock settle. */
enum { WINDOWS = 10 };
static const double window_seconds = 0.2;

/* The three matmuls of one of the model's MLP matrices. */
struct operands {
    struct pt_tensor x, y, dx, weight, dweight;
};

static int allocate(const struct pt_engine *engine, struct pt_tensor *tensor, enum pt_dtype type,
                    int64_t rows, int64_t cols, struct pt_error *error)
{
    if (pt_engine_allocate(engine, type, rows * cols, tensor, error))
        return -1;
    *tensor = pt_reshape(*tensor, rows, cols);
    engine->ops->fill(engine->device, *tensor, 1.0F / (float)cols);
    return 0;
}

static int run_for(const struct pt_engine *engine, const struct operands *with, double seconds,
                   double *flops, struct pt_error *error)
{
    const struct pt_matmul matmuls[] = {
        {.out = with->y, .a = with->x, .b = with->weight, .transpose_b = true},
        {.out = with->dx, .a = with->y, .b = with->weight},
        {.out = with->dweight, .a = with->y, .transpose_a = true, .b = with->x, .accumulate = true},
    };
    double each = 2.0 * (double)pt_tensor_count(with->y) * (double)with->x.cols;
    double start = pt_now(), elapsed = 0;
    for (int64_t done = 0, batch = 1; elapsed < seconds; batch = 1 + done / 8) {
        for (int64_t i = 0; i < batch * PT_COUNT(matmuls); i++)
            engine->ops->matmul(engine->device, &matmuls[i % PT_COUNT(matmuls)]);
        if (engine->backend->device->synchronize(engine->device, error))
            return -1;
        done += batch;
        elapsed = pt_now() - start;
        *flops = (double)(done * PT_COUNT(matmuls)) * each / elapsed;
    }
    return 0;
}

/* The second best window: a passing disturbance only ever slows, and must not set the partition. */
static int find_rate(const struct pt_engine *engine, const struct operands *with, double *flops,
                     struct pt_error *error)
{
    double best = 0;
    *flops = 0;
    for (int i = 0; i < WINDOWS; i++) {
        double rate = 0;
        if (run_for(engine, with, window_seconds, &rate, error))
            return -1;
        *flops = fmax(*flops, fmin(best, rate));
        best = fmax(best, rate);
    }
    return 0;
}

static int measure(const struct pt_workload *workload, const struct pt_job *job,
                   const struct pt_engine *engine, struct pt_rank_speed *speed,
                   struct pt_error *error)
{
    const struct pt_model *model = &workload->model;
    const struct pt_degrees *degrees = &workload->degrees;
    int64_t tokens =
        pt_min(pt_ceil_div((int64_t)workload->mbs * workload->seq, degrees->cp), MOST_TOKENS);
    int64_t ffn = pt_ceil_div(model->specs[0].mlp.width, pt_model_experts(model) ? 1 : degrees->tp);
    int64_t width = pt_round_up(pt_min(ffn, MOST_WIDTH), PT_WIDTH_MULTIPLE);
    struct pt_device_info device;
    engine->backend->device->describe(engine->device, &device);
    *speed = (struct pt_rank_speed){.free_bytes = device.free_bytes, .dtype = workload->dtype};
    if (engine->backend->uses_nccl)
        speed->free_bytes -=
            pt_stage_communicator_bytes(workload, pt_grid_coordinates(&job->spec, job->rank).pp);

    struct operands with = {0};
    /* All at once, since ranks may share cores, memory buses and power. */
    bool failed = allocate(engine, &with.x, workload->dtype, tokens, model->hidden, error) ||
                  allocate(engine, &with.dx, workload->dtype, tokens, model->hidden, error) ||
                  allocate(engine, &with.y, workload->dtype, tokens, width, error) ||
                  allocate(engine, &with.weight, workload->dtype, width, model->hidden, error) ||
                  allocate(engine, &with.dweight, PT_FP32, width, model->hidden, error) ||
                  pt_store_barrier(job->store, error) ||
                  find_rate(engine, &with, &speed->flops, error);
    const struct pt_tensor all[] = {with.x, with.dx, with.y, with.weight, with.dweight};
    for (int i = 0; i < PT_COUNT(all); i++)
        pt_engine_release(engine, all[i]);
    return failed ? -1 : 0;
}

static const char *key_of(int rank, char key[KEY_SIZE])
{
    snprintf(key, KEY_SIZE, "speed/%d", rank);
    return key;
}

static int decide(struct pt_workload *workload, const struct pt_job *job, struct pt_error *error)
{
    char key[KEY_SIZE];
    struct pt_rank_speed *ranks = calloc(job->spec.world, sizeof *ranks);
    bool failed = !ranks && pt_out_of_memory(error);
    for (int rank = 0; rank < job->spec.world && !failed; rank++)
        failed = pt_store_get(job->store, key_of(rank, key), &ranks[rank], sizeof *ranks, error);
    failed = failed || pt_divide_work(workload, &job->spec, ranks, error) ||
             pt_store_put(job->store, "split", &workload->split, sizeof workload->split, error) ||
             pt_store_put(job->store, "shares", &workload->shares, sizeof workload->shares, error);
    free(ranks);
    return failed ? -1 : 0;
}

int pt_balance(struct pt_workload *workload, const struct pt_job *job,
               const struct pt_engine *engine, struct pt_error *error)
{
    char key[KEY_SIZE];
    struct pt_rank_speed speed;
    if (!workload->split.measured && !workload->shares.measured)
        return 0;
    if (!job->store)
        return pt_refuse(error,
                         "%s=auto measures real devices, and a dry run has none; give the numbers",
                         workload->split.measured ? "split" : "shares");
    if (measure(workload, job, engine, &speed, error) ||
        pt_store_put(job->store, key_of(job->rank, key), &speed, sizeof speed, error))
        return -1;
    if (job->rank == 0)
        return decide(workload, job, error);
    if (pt_store_get(job->store, "split", &workload->split, sizeof workload->split, error))
        return -1;
    return pt_store_get(job->store, "shares", &workload->shares, sizeof workload->shares, error);
}
