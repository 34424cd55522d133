/*
 * A GPU's kernel can be shorter than its launch, and repeating it would feed it from L2 and spoil
 * what it updates in place. So each call runs once, queued behind a copy that outlasts the launch
 * and sweeps the cache, and the time of that copy alone is taken off.
 */
#include "worker/tools/benchmark/profile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/clock.h"
#include "worker/monitor/roofline.h"

static const double FLUSH_SECONDS = 150e-6;
/* A difference of two times can come out as nothing, and no kernel is shorter than this. */
static const double SHORTEST_KERNEL = 1e-6, SHORTEST_CALL = 1e-9;

/* Stands in for the engine's device during the step. */
struct profile_probe {
    struct pt_observer observer;
    struct pt_engine real;
    struct pt_microbenchmark cache_flush; /* has no memory unless the device is queued */
    struct pt_profile *profile;
    bool out_of_memory;
};

static const struct pt_engine *behind(struct pt_device *probe)
{
    return &((struct profile_probe *)probe)->real;
}

static void describe(struct pt_device *probe, struct pt_device_info *info)
{
    behind(probe)->backend->device->describe(behind(probe)->device, info);
}

static void upload(struct pt_device *probe, struct pt_tensor to, const void *host)
{
    pt_engine_upload(behind(probe), to, host);
}

static void download(struct pt_device *probe, void *host, struct pt_tensor from)
{
    behind(probe)->backend->device->download(behind(probe)->device, host, from);
}

static int synchronize(struct pt_device *probe, struct pt_error *error)
{
    return behind(probe)->backend->device->synchronize(behind(probe)->device, error);
}

static void wait_for(struct pt_device *probe, struct pt_event event)
{
    behind(probe)->backend->collective->wait(behind(probe)->device, event);
}

/* What a step may ask of its device. */
static const struct pt_device_api probe_api = {
    .describe = describe,
    .upload = upload,
    .download = download,
    .synchronize = synchronize,
};

/* The time at which the device had finished. A failure sticks to it, and the step reports that. */
static double finished(struct profile_probe *probe)
{
    struct pt_error ignored;
    synchronize((struct pt_device *)probe, &ignored);
    return pt_now();
}

static double time_call(struct profile_probe *probe, const struct pt_call *call)
{
    double start = finished(probe);
    if (probe->cache_flush.memory.data) {
        pt_microbenchmark_run(&probe->cache_flush);
        double middle = finished(probe);
        pt_microbenchmark_run(&probe->cache_flush);
        start = middle + (middle - start);
    }
    pt_call_run(call, probe->real.ops, probe->real.device);
    return finished(probe) - start;
}

static bool alike(const struct pt_call *a, const struct pt_call *b)
{
    return a->bytes == b->bytes && a->operation == b->operation && a->variant == b->variant &&
           !memcmp(a->shape, b->shape, sizeof a->shape);
}

/* NULL if there is no memory for a new one. */
static struct pt_profile_entry *entry_for(struct pt_profile *profile, const struct pt_call *call)
{
    for (int i = 0; i < profile->count; i++)
        if (alike(&profile->entries[i].call, call))
            return &profile->entries[i];
    if (profile->count == profile->capacity) {
        int capacity = 2 * profile->capacity + 16;
        void *entries = reallocarray(profile->entries, capacity, sizeof *profile->entries);
        if (!entries)
            return NULL;
        profile->entries = entries;
        profile->capacity = capacity;
    }
    struct pt_profile_entry *entry = &profile->entries[profile->count++];
    *entry = (struct pt_profile_entry){.call = *call};
    entry->call.arguments = NULL;
    return entry;
}

static void notice(struct pt_observer *observer, const struct pt_call *call)
{
    struct profile_probe *probe = (struct profile_probe *)observer;
    struct pt_profile_entry *entry = entry_for(probe->profile, call);
    if (entry && entry->calls < PT_PROFILE_SAMPLES)
        entry->samples[entry->calls] = time_call(probe, call);
    else
        pt_call_run(call, probe->real.ops, probe->real.device);
    if (entry)
        entry->calls++;
    else
        probe->out_of_memory = true;
}

double pt_median(double *values, int64_t count)
{
    qsort(values, count, sizeof *values, pt_ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static int longest_first(const void *a, const void *b)
{
    const struct pt_profile_entry *left = a, *right = b;
    double totals[] = {left->seconds * (double)left->calls, right->seconds * (double)right->calls};
    return pt_ascending(&totals[1], &totals[0]);
}

static void summarise(struct pt_profile *profile, double shortest)
{
    for (int i = 0; i < profile->count; i++) {
        struct pt_profile_entry *entry = &profile->entries[i];
        int64_t samples = pt_min(entry->calls, PT_PROFILE_SAMPLES);
        entry->seconds = fmax(pt_median(entry->samples, samples), shortest);
    }
    qsort(profile->entries, profile->count, sizeof *profile->entries, longest_first);
}

static int step_through(struct profile_probe *probe, struct pt_trainer *trainer, int64_t step,
                        struct pt_step_result *result, struct pt_error *error)
{
    struct pt_backend backend = *probe->real.backend;
    struct pt_collective_api collective;
    if (backend.collective) {
        collective = *backend.collective;
        collective.wait = wait_for;
        collective.fetch = NULL;
        backend.collective = &collective;
    }
    backend.device = &probe_api;
    backend.compute = &pt_observer_api;

    struct pt_engine *engine = trainer->engine;
    engine->backend = &backend;
    engine->ops = backend.compute;
    engine->device = (struct pt_device *)probe;
    int status = pt_trainer_step(trainer, step, result, error);
    *engine = probe->real;
    return status;
}

int pt_profile_step(struct pt_profile *profile, struct pt_trainer *trainer, int64_t step,
                    bool queued, struct pt_step_result *result, struct pt_error *error)
{
    struct profile_probe probe = {
        .observer = {notice}, .real = *trainer->engine, .profile = profile};
    if (queued && pt_microbenchmark_open(&probe.cache_flush, &probe.real, PT_MICROBENCHMARK_COPY,
                                         PT_NO_RECIPE, FLUSH_SECONDS, error))
        return -1;
    if (step_through(&probe, trainer, step, result, error))
        return -1;
    pt_microbenchmark_close(&probe.cache_flush);
    if (probe.out_of_memory)
        return pt_out_of_memory(error);
    summarise(profile, queued ? SHORTEST_KERNEL : SHORTEST_CALL);
    return 0;
}
