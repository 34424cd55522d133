#include "worker/monitor/monitor.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "common/arithmetic.h"
#include "model/tensors.h"
#include "planner/cost/gpu_types.h"
#include "worker/monitor/roofline.h"

enum {
    DEFAULT_STALL_TIMEOUT = 600,
    MEMORY_EVERY = 100, /* steps: asking a driver for the free memory is slow */
    INFO_WORDS = sizeof(struct pt_rank_info) / sizeof(int32_t),
    TIMING_WORDS = sizeof(struct pt_timings) / sizeof(float),
    HEATMAP_ARRAYS = 4,
    HEATMAP_RANKS_PER_STEP = 32,
};

/* Long enough to come near the peak, and short enough that no run notices. */
static const double MATMUL_SECONDS = 0.002;

static struct pt_device_info describe_device(const struct pt_engine *engine)
{
    struct pt_device_info device;
    engine->backend->device->describe(engine->device, &device);
    return device;
}

static int find_peak(struct pt_rank_info *info, const struct pt_engine *engine,
                     struct pt_error *error)
{
    struct pt_device_info device = describe_device(engine);
    struct pt_device_types types;
    struct pt_error unknown;
    if (pt_device_types_read(NULL, &types, error))
        return -1;
    const struct pt_device_type *type = pt_device_type_find(&types, device.name, &unknown);
    bool single = engine->backend->compute_type == PT_FP32;
    info->peak = type ? type->peak[single ? PT_PRECISION_32 : PT_PRECISION_16] : 0;
    pt_device_types_free(&types);
    if (info->peak > 0)
        return 0;

    struct pt_microbenchmark matmul;
    if (pt_microbenchmark_open(&matmul, engine, PT_MICROBENCHMARK_MATMUL, MATMUL_SECONDS, error))
        return -1;
    info->peak = 2 * pow((double)matmul.out.rows, 3) / matmul.seconds;
    info->peak_is_measured = true;
    pt_microbenchmark_close(&matmul);
    return 0;
}

static uint32_t stall_timeout(const struct pt_monitor *monitor)
{
    int64_t given = *monitor->stall_timeout;
    return given < 0 ? DEFAULT_STALL_TIMEOUT : (uint32_t)pt_min(given, INT32_MAX);
}

int pt_monitor_open(struct pt_monitor *monitor, bool for_mfu, struct pt_error *error)
{
    const struct pt_job *job = monitor->job;
    struct pt_engine *engine = monitor->engine;
    if (pt_tracker_open(&engine->tracker, engine, job->spec.world, error))
        return -1;
    monitor->watchdog.tracker = engine->tracker;
    monitor->watchdog.store = job->store;
    /* Libraries start and connect in silence, up to the end of the first step. */
    uint32_t patience = stall_timeout(monitor);
    monitor->watchdog.patience = patience ? (uint32_t)pt_max(patience, job->timeout) : 0;
    if (pt_watchdog_start(&monitor->watchdog, error))
        return -1;
    return for_mfu ? find_peak(&monitor->info, engine, error) : 0;
}

static void describe_rank(struct pt_monitor *monitor, const struct pt_mesh *mesh,
                          const struct pt_shard *shard)
{
    struct pt_rank_info *info = &monitor->info;
    const struct pt_group *groups[PT_DIMENSION_COUNT] = {
        [PT_TP] = &mesh->tensor,
        [PT_CP] = &mesh->context,
        [PT_DP] = &mesh->replicas[PT_REPLICA_DATA],
        [PT_PP] = &mesh->pipeline,
        [PT_EP] = &mesh->expert,
    };
    snprintf(info->node, sizeof info->node, "%.*s", (int)sizeof info->node - 1, monitor->job->node);
    for (int i = 0; i < PT_DIMENSION_COUNT; i++)
        info->groups[i] = groups[i]->size > 1 ? groups[i]->first : -1;

    const int work[] = {shard->layers, shard->micro_batches, shard->first_stage, shard->last_stage};
    struct pt_device_info device = describe_device(monitor->engine);
    for (int i = 0; i < PT_COUNT(work); i++)
        info->work = pt_mix64(info->work + work[i]);
    for (const char *letter = device.name; *letter; letter++)
        info->work = pt_mix64(info->work + (unsigned char)*letter);
}

static int gather_rank_info(struct pt_monitor *monitor, struct pt_error *error)
{
    const struct pt_engine *engine = monitor->engine;
    const struct pt_group *world = monitor->world;
    struct pt_tensor all;
    if (world->index == 0 && !(monitor->run.ranks = calloc(world->size, sizeof monitor->info)))
        return pt_out_of_memory(error);
    if (pt_engine_allocate(engine, PT_INT32, (int64_t)world->size * INFO_WORDS, &all, error))
        return -1;
    struct pt_tensor own = pt_cols(all, (int64_t)world->index * INFO_WORDS, INFO_WORDS);
    pt_engine_upload(engine, own, &monitor->info);
    pt_all_gather(world, all, own);
    if (world->index == 0)
        engine->backend->device->download(engine->device, monitor->run.ranks, all);
    if (engine->backend->device->synchronize(engine->device, error))
        return -1;
    pt_engine_release(engine, all);
    return 0;
}

static void describe_run(struct pt_monitor *monitor, const struct pt_workload *workload)
{
    struct pt_run_info *run = &monitor->run;
    run->spec = &monitor->job->spec;
    run->backend = monitor->engine->name;
    run->device = describe_device(monitor->engine);
    run->tokens_per_step = (int64_t)workload->batch * workload->seq;
    run->flops_per_token = (int64_t)pt_model_counts(&workload->model, workload->seq).flops;
    for (const struct pt_rank_info *rank = run->ranks; rank < run->ranks + run->spec->world;
         rank++) {
        run->attention |= rank->attention;
        run->peak += rank->peak;
        run->peak_is_measured |= rank->peak_is_measured;
        run->planned_gib = fmaxf(run->planned_gib, rank->planned_gib);
    }
}

int pt_monitor_start(struct pt_monitor *monitor, const struct pt_mesh *mesh,
                     const struct pt_shard *shard, struct pt_error *error)
{
    struct pt_heatmap *map = &monitor->heatmap;
    int world = mesh->world.size;
    monitor->world = &mesh->world;
    describe_rank(monitor, mesh, shard);
    if ((world > 1 && pt_engine_allocate(monitor->engine, PT_FP32, (int64_t)world * TIMING_WORDS,
                                         &monitor->gathered, error)) ||
        gather_rank_info(monitor, error))
        return -1;
    if (monitor->job->rank != 0)
        return 0;

    describe_run(monitor, &shard->job);
    monitor->table = calloc(world, sizeof *monitor->table);
    map->total = calloc(world, HEATMAP_ARRAYS * sizeof(float));
    if (!monitor->table || !map->total)
        return pt_out_of_memory(error);
    map->compute = map->total + world;
    map->data = map->compute + world;
    map->usual = map->data + world;
    if (pt_peers_open(&monitor->peers, monitor->run.ranks, world, error))
        return -1;
    return pt_analyzer_open(&monitor->analyzer, &monitor->peers, error);
}

void pt_monitor_end_step(struct pt_monitor *monitor, struct pt_expert_load load)
{
    struct pt_timings *own = &monitor->timings;
    pt_tracker_collect(monitor->engine->tracker, own);
    own->load = load;
    struct rusage usage;
    if (!getrusage(RUSAGE_SELF, &usage))
        own->host_gib = (float)usage.ru_maxrss * 0x1p-20F;
    if (monitor->steps++ % MEMORY_EVERY == 0)
        own->free_gib = (float)describe_device(monitor->engine).free_bytes * 0x1p-30F;
    monitor->unsent = true;
    monitor->watchdog.patience = stall_timeout(monitor);
}

/* A sum of rows that are otherwise zero: NCCL reduces by a tree, but gathers round a ring. */
void pt_monitor_send(struct pt_monitor *monitor)
{
    if (!monitor->unsent)
        return;
    const struct pt_group *world = monitor->world;
    const struct pt_engine *engine = monitor->engine;
    struct pt_tensor all = monitor->gathered;
    monitor->unsent = false;
    if (world->size == 1) {
        *monitor->table = monitor->timings;
        return;
    }
    engine->ops->fill(engine->device, all, 0);
    pt_engine_upload(engine, pt_cols(all, (int64_t)world->index * TIMING_WORDS, TIMING_WORDS),
                     &monitor->timings);
    pt_all_reduce(world, all);
    if (monitor->table)
        engine->backend->device->download(engine->device, monitor->table, all);
}

int pt_monitor_flush(struct pt_monitor *monitor, struct pt_error *error)
{
    const struct pt_engine *engine = monitor->engine;
    pt_monitor_send(monitor);
    return engine->connected ? engine->backend->device->synchronize(engine->device, error) : 0;
}

static struct pt_timings summarise(const struct pt_timings *table, int world)
{
    struct pt_timings all = table[0];
    double sums[PT_TIME_COUNT] = {0};
    for (const struct pt_timings *rank = table; rank < table + world; rank++) {
        for (int i = 0; i < PT_TIME_COUNT; i++)
            sums[i] += rank->seconds[i];
        all.load.expert = fmaxf(all.load.expert, rank->load.expert);
        all.load.rank = fmaxf(all.load.rank, rank->load.rank);
        all.load.rounds = fmaxf(all.load.rounds, rank->load.rounds);
        all.host_gib = fmaxf(all.host_gib, rank->host_gib);
        all.free_gib = fminf(all.free_gib, rank->free_gib);
    }
    for (int i = 0; i < PT_TIME_COUNT; i++)
        all.seconds[i] = (float)(sums[i] / world);
    return all;
}

/* Returns whether it now has enough steps to be written. */
static bool add_to_heatmap(struct pt_heatmap *map, const struct pt_timings *table, int world)
{
    if (map->finished) {
        map->steps = 0;
        memset(map->total, 0, world * (HEATMAP_ARRAYS * sizeof(float)));
    }
    for (int rank = 0; rank < world; rank++) {
        map->total[rank] += (float)pt_timings_total(&table[rank]);
        map->compute[rank] += table[rank].seconds[PT_TIME_COMPUTE];
        map->data[rank] += table[rank].seconds[PT_TIME_DATA];
    }
    return ++map->steps * HEATMAP_RANKS_PER_STEP >= world;
}

void pt_monitor_review(struct pt_monitor *monitor, bool last, struct pt_review *review)
{
    struct pt_heatmap *map = &monitor->heatmap;
    int world = monitor->peers.world;
    review->run = &monitor->run;
    review->timings = summarise(monitor->table, world);
    pt_diagnose(monitor->analyzer, monitor->table, &review->diagnosis);
    map->finished = add_to_heatmap(map, monitor->table, world) || last || review->diagnosis.is_news;
    review->heatmap = map->finished ? map : NULL;
    if (map->finished)
        pt_peers_medians(&monitor->peers, map->compute, map->usual);
}

void pt_monitor_close(struct pt_monitor *monitor)
{
    struct pt_engine *engine = monitor->engine;
    pt_tracker_enter(engine->tracker, PT_ACTIVITY_CLOSING);
    pt_watchdog_stop(&monitor->watchdog);
    pt_tracker_close(engine->tracker);
    engine->tracker = NULL;
    pt_engine_release(engine, monitor->gathered);
    pt_analyzer_close(monitor->analyzer);
    pt_peers_close(&monitor->peers);
    free(monitor->heatmap.total);
    free(monitor->table);
    free(monitor->run.ranks);
}
