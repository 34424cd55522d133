#include "worker/train/balance/measure.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/arithmetic.h"
#include "common/clock.h"
#include "model/groups.h"
#include "topology/layout/grid.h"
#include "worker/train/balance/divide.h"

enum { MOST_TOKENS = 4096, MOST_WIDTH = 8192, KEY_SIZE = 32 };

/* Each window spans many turns of a shared core. The first ones let a GPU's clock settle. */
enum { WINDOWS = 10 };
static const double window_seconds = 0.2;

/* The three matmuls of one of the model's MLP matrices. */
struct exercise {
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

static int run_for(const struct pt_engine *engine, const struct exercise *with, double seconds,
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

/* The second best window: a passing disturbance only ever slows, and must not set a run's portions.
 */
static int find_rate(const struct pt_engine *engine, const struct exercise *with, double *flops,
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

    struct exercise with = {0};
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
