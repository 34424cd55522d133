#include "worker/monitor/monitor.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/rendezvous/system.h"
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
    PAUSE_NS = 100 * 1000 * 1000,
    LEAST_BYTES = 4096, /* in one pause: more than this thread and idle libraries read */
};

/* Long enough to come near the peak, and short enough that no run notices. */
static const double MATMUL_SECONDS = 0.002;

_Static_assert(sizeof(struct pt_rank_progress) <= PT_HEARTBEAT_MAX_REPORT,
               "a progress must fit in a heartbeat");

/* All that the process has read and written, as the kernel counts it; 0 if it does not. */
static int64_t bytes_moved(int counters)
{
    char text[64] = ""; /* it starts "rchar: N\nwchar: N\n" */
    int64_t total = 0;
    if (counters < 0 || pread(counters, text, sizeof text - 1, 0) < 0)
        return 0;
    for (const char *at = text; (at = strstr(at, "char:")); at++)
        total += strtoll(at + strlen("char:"), NULL, 10);
    return total;
}

static bool pause_unless_stopped(struct pt_monitor *monitor)
{
    const long second = 1000000000;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + PAUSE_NS) / second;
    until.tv_nsec = (until.tv_nsec + PAUSE_NS) % second;
    return sem_timedwait(&monitor->stop, &until) != 0;
}

/*
 * The thread that takes a rank's heartbeat, since the main thread may be the one that is stuck. A
 * load or a save may take any time, for as long as its files move.
 */
static void *watchdog(void *argument)
{
    struct pt_monitor *monitor = argument;
    int counters = open("/proc/self/io", O_RDONLY | O_CLOEXEC);
    int64_t bytes = 0;
    uint32_t transfers = 0;
    for (bool last = false;; last = !pause_unless_stopped(monitor)) {
        int64_t before = bytes;
        bytes = bytes_moved(counters);
        transfers += bytes - before >= LEAST_BYTES;

        struct pt_rank_progress progress;
        struct pt_heartbeat heartbeat = {.size = sizeof progress};
        heartbeat.progress = pt_tracker_locate(monitor->engine->tracker, &progress) + transfers;
        memcpy(heartbeat.report, &progress, sizeof progress);
        heartbeat.patience = monitor->patience;
        pt_store_heartbeat(monitor->job->store, &heartbeat);
        if (last)
            break;
    }
    if (counters >= 0)
        close(counters);
    return NULL;
}

static int find_peak(struct pt_rank_info *info, const struct pt_engine *engine,
                     enum pt_recipe recipe, struct pt_error *error)
{
    struct pt_device_info device = pt_engine_describe(engine);
    struct pt_device_types types;
    struct pt_error unknown;
    if (pt_device_types_read(NULL, &types, error))
        return -1;
    const struct pt_device_type *type = pt_device_type_find(&types, device.name, &unknown);
    info->peak = type ? type->peak[pt_precision_of(engine->backend->compute_type, recipe)] : 0;
    pt_device_types_free(&types);
    if (info->peak > 0)
        return 0;

    struct pt_microbenchmark matmul;
    if (pt_microbenchmark_open(&matmul, engine, PT_MICROBENCHMARK_MATMUL, recipe, MATMUL_SECONDS,
                               error))
        return -1;
    info->peak = pt_microbenchmark_flops(&matmul);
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
    sem_init(&monitor->stop, 0, 0);
    /* Libraries start and connect in silence, up to the end of the first step. */
    uint32_t patience = stall_timeout(monitor);
    monitor->patience = patience ? (uint32_t)pt_max(patience, job->timeout) : 0;
    if (pt_thread_start(&monitor->watchdog, watchdog, monitor, error))
        return -1;
    return for_mfu ? find_peak(&monitor->info, engine, monitor->recipe, error) : 0;
}

static double stage_flops(const struct pt_shard *shard)
{
    const struct pt_model *model = &shard->job.model;
    int seq = shard->job.seq;
    double flops = shard->last_stage
                       ? pt_unit_counts(model, pt_model_unit(model, model->layers), seq).flops
                       : 0;
    for (int chunk = 0; chunk < shard->pipeline.chunks; chunk++) {
        struct pt_span span = pt_chunk_layers(shard, chunk);
        for (int layer = span.first; layer < span.first + span.count; layer++)
            flops += pt_unit_counts(model, pt_model_unit(model, layer), seq).flops;
    }
    return flops;
}

static void describe_rank(struct pt_monitor *monitor, const struct pt_mesh *mesh,
                          const struct pt_shard *shard)
{
    struct pt_rank_info *info = &monitor->info;
    snprintf(info->node, sizeof info->node, "%.*s", (int)sizeof info->node - 1, monitor->job->node);
    for (int i = 0; i < PT_DIMENSION_COUNT; i++)
        info->groups[i] = pt_mesh_along(mesh, i)->size > 1 ? pt_mesh_along(mesh, i)->first : -1;

    info->stage_flops = (float)stage_flops(shard);
    info->stage_layers = (float)shard->layers;
    const int64_t work[] = {shard->layers, shard->micro_batches, shard->first_stage,
                            shard->last_stage, (int64_t)info->stage_flops};
    struct pt_device_info device = pt_engine_describe(monitor->engine);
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
    run->device = pt_engine_describe(monitor->engine);
    run->peak_dtype = pt_precision_label(workload->dtype, monitor->recipe);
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
    return pt_analyzer_open(&monitor->analyzer, monitor->run.ranks, world, error);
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
        own->free_gib = (float)pt_engine_describe(monitor->engine).free_bytes * 0x1p-30F;
    monitor->unsent = true;
    monitor->patience = stall_timeout(monitor);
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
    int world = monitor->world->size;
    review->run = &monitor->run;
    review->timings = summarise(monitor->table, world);
    pt_diagnose(monitor->analyzer, monitor->table, &review->diagnosis);
    map->finished = add_to_heatmap(map, monitor->table, world) || last || review->diagnosis.is_news;
    review->heatmap = map->finished ? map : NULL;
    if (map->finished)
        pt_peers_medians(monitor->analyzer, map->compute, map->usual);
}

void pt_monitor_close(struct pt_monitor *monitor)
{
    struct pt_engine *engine = monitor->engine;
    pt_tracker_enter(engine->tracker, PT_ACTIVITY_CLOSING);
    sem_post(&monitor->stop); /* it takes one more heartbeat, by which the job goes until it ends */
    pthread_join(monitor->watchdog, NULL);
    sem_destroy(&monitor->stop);
    pt_tracker_close(engine->tracker);
    engine->tracker = NULL;
    pt_engine_release(engine, monitor->gathered);
    pt_analyzer_close(monitor->analyzer);
    free(monitor->heatmap.total);
    free(monitor->table);
    free(monitor->run.ranks);
}
