#include "worker/train/balance/divide.h"

#include <math.h>
#include <stdlib.h>

#include "common/arithmetic.h"
#include "common/load_balance.h"
#include "model/memory.h"
#include "topology/layout/grid.h"
#include "topology/layout/uneven.h"

/* Times within this ratio count as equal, so that noise does not tell like devices apart. */
static const double alike = 1.08;

/* Sets each time to the least of those that it is alike. */
static void merge_alike(struct pt_taker *takers, int count)
{
    for (double done = 0;;) {
        double least = INFINITY;
        for (int i = 0; i < count; i++)
            if (takers[i].seconds > done)
                least = fmin(least, takers[i].seconds);
        if (isinf(least))
            return;
        for (int i = 0; i < count; i++)
            if (takers[i].seconds > done && takers[i].seconds <= least * alike)
                takers[i].seconds = least;
        done = least;
    }
}

static void hand_out(struct pt_taker *takers, int count, int items)
{
    merge_alike(takers, count);
    pt_hand_out(takers, count, items); /* if all are full, the memory check will say so */
}

static int record(struct pt_partition *portions, const struct pt_taker *takers, int count,
                  int repeat, struct pt_error *error)
{
    *portions = (struct pt_partition){0};
    for (int i = 0; i < count; i++)
        if (!pt_partition_append(portions, takers[i].items, repeat))
            return pt_refuse(error,
                             "the measured speeds change over %d times from one stage or replica "
                             "to the next; number like devices together, or give split and "
                             "shares yourself",
                             PT_MOST_RUNS);
    return 0;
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
    candidate.split = candidate.shares = (struct pt_partition){0};
    candidate.batch = (int)pt_round_up(job->batch, (int64_t)job->degrees.dp * job->mbs);
    struct pt_shard shard;
    struct pt_parameters parameters = {0};
    struct pt_memory_plan plan = {0};
    struct pt_error reported_later;
    if (!pt_shard_init(&shard, &candidate, at, &reported_later) &&
        !pt_parameters_describe(&parameters, &shard, &reported_later)) {
        struct pt_schedule copies = pt_schedule_copies(&shard.pipeline, at->pp);
        pt_memory_plan(&plan, &shard, &parameters, &copies);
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
                         const struct pt_rank_speed *ranks, struct pt_taker *stages,
                         struct pt_error *error)
{
    int count = job->degrees.pp;
    for (int stage = 0; stage < count; stage++) {
        stages[stage] = (struct pt_taker){.copies = 1, .items = job->vpp};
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
    hand_out(stages, count, job->model.layers);
    if (count * job->vpp > job->model.layers) {
        job->split = (struct pt_partition){0}; /* for pt_shard_init() to refuse */
        return 0;
    }
    return record(&job->split, stages, count, 1, error);
}

static int divide_micro_batches(struct pt_workload *job, const struct pt_spec *spec,
                                const struct pt_rank_speed *ranks, struct pt_taker *blocks,
                                struct pt_error *error)
{
    int block = pt_uneven_block(spec), count = job->degrees.dp / block, stages = job->degrees.pp;
    int64_t unit = (int64_t)block * job->mbs;
    if (job->batch % unit || job->batch / unit < count) {
        job->shares = (struct pt_partition){0}; /* for pt_shard_init() to refuse */
        return 0;
    }
    for (int i = 0; i < count; i++)
        blocks[i] = (struct pt_taker){
            .copies = 1, .overhead = (stages - 1.0) / job->vpp, .items = 1, .most = job->batch};
    /* A replica goes at the pace of its busiest rank. */
    double head = head_weight(job);
    for (int rank = 0; rank < spec->world; rank++) {
        struct pt_degrees at = pt_grid_coordinates(spec, rank);
        double layers = job->split.count ? pt_partition_at(&job->split, at.pp)
                                         : (double)job->model.layers / stages;
        double seconds = (layers + (at.pp == stages - 1 ? head : 0)) / ranks[rank].flops;
        blocks[at.dp / block].seconds = fmax(blocks[at.dp / block].seconds, seconds);
    }
    hand_out(blocks, count, (int)(job->batch / unit));
    return record(&job->shares, blocks, count, block, error);
}

int pt_divide_work(struct pt_workload *job, const struct pt_spec *spec,
                   const struct pt_rank_speed *ranks, struct pt_error *error)
{
    struct pt_taker *takers = calloc(pt_max(job->degrees.pp, job->degrees.dp), sizeof *takers);
    if (!takers)
        return pt_out_of_memory(error);
    bool failed = (job->split.measured && divide_layers(job, spec, ranks, takers, error)) ||
                  (job->shares.measured && divide_micro_batches(job, spec, ranks, takers, error));
    free(takers);
    return failed ? -1 : 0;
}
