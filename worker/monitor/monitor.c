#include "worker/monitor/monitor.h"

#include <math.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "common/arithmetic.h"
#include "worker/monitor/cards.h"
#include "worker/tools/benchmark/figures.h"

enum {
    DEFAULT_STALL_TIMEOUT = 600,
    MEMORY_EVERY = 100, /* steps: asking a driver for the free memory is slow */
};

static uint32_t stall_timeout(const struct pt_options *options)
{
    return options->stall_timeout < 0 ? DEFAULT_STALL_TIMEOUT
                                      : (uint32_t)pt_min(options->stall_timeout, INT32_MAX);
}

int pt_monitor_open(struct pt_monitor *monitor, struct pt_trainer *trainer, struct pt_error *error)
{
    const struct pt_job *job = trainer->job;
    struct pt_engine *engine = trainer->engine;
    monitor->trainer = trainer;
    if (pt_tracker_open(&engine->tracker, engine, job->spec.world, error))
        return -1;
    monitor->watch.tracker = engine->tracker;
    monitor->watch.store = job->store;
    /* Libraries start and connect in silence, up to the end of the first step. */
    uint32_t patience = stall_timeout(trainer->options);
    monitor->watch.patience = patience ? (uint32_t)pt_max(patience, job->timeout) : 0;
    if (pt_watch_start(&monitor->watch, error))
        return -1;
    return trainer->options->metrics ? pt_card_find_peak(&monitor->card, engine, error) : 0;
}

static int open_reviewer(struct pt_monitor *monitor, struct pt_error *error)
{
    const struct pt_trainer *trainer = monitor->trainer;
    struct pt_setting *setting = &monitor->setting;
    int world = trainer->job->spec.world;
    struct pt_throughput sizes = pt_throughput_of(&(struct pt_measurements){
        .job = trainer->shard.job, .ranks = world, .seconds = 1, .job_ceiling = 1});
    *setting = (struct pt_setting){
        .spec = &trainer->job->spec,
        .backend = trainer->engine->name,
        .cards = monitor->cards,
        .tokens_per_step = sizes.tokens,
        .flops_per_token = sizes.flops_per_token,
    };
    trainer->engine->backend->device->describe(trainer->engine->device, &setting->device);
    for (const struct pt_card *card = monitor->cards; card < monitor->cards + world; card++) {
        setting->attention |= card->attention;
        setting->peak += card->peak;
        setting->peak_is_measured |= card->peak_is_measured;
        setting->planned_gib = fmaxf(setting->planned_gib, card->planned_gib);
    }
    if (pt_peers_open(&monitor->peers, monitor->cards, world, error) ||
        pt_heat_open(&monitor->heat, &monitor->peers, error))
        return -1;
    return pt_diagnostician_open(&monitor->doctor, &monitor->peers, error);
}

int pt_monitor_start(struct pt_monitor *monitor, struct pt_error *error)
{
    struct pt_trainer *trainer = monitor->trainer;
    if (pt_tally_open(&monitor->tally, &trainer->shard, error) ||
        pt_ledger_open(&monitor->ledger, &trainer->mesh.world, error) ||
        pt_cards_gather(&monitor->card, trainer, &monitor->cards, error) ||
        (trainer->job->rank == 0 && open_reviewer(monitor, error)))
        return -1;
    trainer->tally = &monitor->tally;
    trainer->ledger = &monitor->ledger;
    return 0;
}

void pt_monitor_end_step(struct pt_monitor *monitor)
{
    const struct pt_engine *engine = monitor->trainer->engine;
    struct pt_figures *own = &monitor->ledger.own;
    pt_tracker_collect(engine->tracker, own);
    own->load = pt_tally_take(&monitor->tally);
    struct rusage usage;
    if (!getrusage(RUSAGE_SELF, &usage))
        own->host_gib = (float)usage.ru_maxrss * 0x1p-20F;
    if (monitor->steps++ % MEMORY_EVERY == 0) {
        struct pt_device_info device;
        engine->backend->device->describe(engine->device, &device);
        own->free_gib = (float)device.free_bytes * 0x1p-30F;
    }
    monitor->ledger.posted = true;
    monitor->watch.patience = stall_timeout(monitor->trainer->options);
}

int pt_monitor_hurry(struct pt_monitor *monitor, struct pt_error *error)
{
    const struct pt_engine *engine = monitor->trainer->engine;
    pt_ledger_send(&monitor->ledger);
    return engine->connected ? engine->backend->device->synchronize(engine->device, error) : 0;
}

static struct pt_figures summarise(const struct pt_figures *table, int world)
{
    struct pt_figures all = table[0];
    double sums[PT_ACCOUNT_COUNT] = {0};
    for (const struct pt_figures *rank = table; rank < table + world; rank++) {
        for (int i = 0; i < PT_ACCOUNT_COUNT; i++)
            sums[i] += rank->seconds[i];
        all.load.expert = fmaxf(all.load.expert, rank->load.expert);
        all.load.rank = fmaxf(all.load.rank, rank->load.rank);
        all.load.rounds = fmaxf(all.load.rounds, rank->load.rounds);
        all.host_gib = fmaxf(all.host_gib, rank->host_gib);
        all.free_gib = fminf(all.free_gib, rank->free_gib);
    }
    for (int i = 0; i < PT_ACCOUNT_COUNT; i++)
        all.seconds[i] = (float)(sums[i] / world);
    return all;
}

void pt_monitor_review(struct pt_monitor *monitor, bool last, struct pt_review *review)
{
    const struct pt_figures *table = monitor->ledger.table;
    review->setting = &monitor->setting;
    review->figures = summarise(table, monitor->peers.world);
    pt_diagnose(monitor->doctor, table, &review->diagnosis);
    bool due = pt_heat_add(&monitor->heat, table) || last || review->diagnosis.is_news;
    review->heat = due ? &monitor->heat : NULL;
    if (due)
        pt_heat_finish(&monitor->heat);
}

void pt_monitor_close(struct pt_monitor *monitor)
{
    struct pt_engine *engine = monitor->trainer->engine;
    pt_tracker_enter(engine->tracker, PT_ACTIVITY_CLOSING);
    pt_watch_stop(&monitor->watch);
    pt_tracker_close(engine->tracker);
    engine->tracker = NULL;
    pt_tally_close(&monitor->tally);
    pt_ledger_close(&monitor->ledger);
    pt_diagnostician_close(monitor->doctor);
    pt_heat_close(&monitor->heat);
    pt_peers_close(&monitor->peers);
    free(monitor->cards);
}
