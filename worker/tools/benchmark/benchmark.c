/*
 * Whole steps run first and the ceilings last, so that nothing but training is in the peak memory,
 * and no measurement shares the device with another's buffers.
 */
#include "worker/tools/benchmark/benchmark.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "common/arithmetic.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"
#include "worker/monitor/console.h"
#include "worker/tools/benchmark/report.h"
#include "worker/train/workload.h"

enum { DEFAULT_STEPS = 3, WARM_UP_STEPS = 1, MOST_MBS = 1024 };

/* The cpu backend works in the process's own memory, and is done when a call returns. */
static bool on_host(const struct pt_engine *engine)
{
    return !strcmp(engine->name, "cpu");
}

static int time_steps(struct pt_trainer *trainer, struct pt_measurements *measured,
                      struct pt_error *error)
{
    double *seconds = calloc(WARM_UP_STEPS + measured->steps, sizeof *seconds);
    if (!seconds)
        return pt_out_of_memory(error);
    int status = 0;
    for (int64_t i = 0; i < WARM_UP_STEPS + measured->steps && !status; i++) {
        struct pt_step_result result;
        double start = pt_now();
        status = pt_trainer_step(trainer, i + 1, &result, error);
        seconds[i] = pt_now() - start;
    }
    double *timed = seconds + WARM_UP_STEPS;
    measured->seconds = pt_median(timed, measured->steps);
    measured->fastest = timed[0];
    measured->slowest = timed[measured->steps - 1];
    free(seconds);
    return status;
}

/* A step frees nothing, so what is taken after it is the peak. */
static struct pt_footprint footprint(const struct pt_trainer *trainer, int64_t free_before)
{
    const struct pt_engine *engine = trainer->engine;
    struct pt_device_info device;
    struct rusage usage;
    engine->backend->device->describe(engine->device, &device);
    getrusage(RUSAGE_SELF, &usage);
    int64_t resident = (int64_t)usage.ru_maxrss * 1024;
    return (struct pt_footprint){
        .planned = trainer->memory.total,
        .device = on_host(engine) ? resident : free_before - device.free_bytes,
        .host = resident,
    };
}

static int train(struct pt_trainer *trainer, struct pt_measurements *measured,
                 struct pt_error *error)
{
    struct pt_step_result last;
    trainer->steps = WARM_UP_STEPS + measured->steps + 1;
    if (pt_trainer_start(trainer, error) || time_steps(trainer, measured, error))
        return -1;
    measured->memory = footprint(trainer, measured->device.free_bytes);
    if (pt_profile_step(&measured->profile, trainer, trainer->steps, !on_host(trainer->engine),
                        &last, error))
        return -1;
    measured->loss = last.loss;
    pt_trainer_close(trainer);
    return 0;
}

/* Adds the other ranks' ceilings and memory to rank 0's. */
static int gather(const struct pt_job *job, struct pt_measurements *measured,
                  struct pt_error *error)
{
    struct {
        double flops;
        struct pt_footprint memory;
    } share = {measured->ceilings.flops, measured->memory};
    char key[32];
    snprintf(key, sizeof key, "benchmark/%d", job->rank);
    if (job->rank != 0)
        return pt_store_put(job->store, key, &share, sizeof share, error);

    struct pt_footprint *most = &measured->memory;
    measured->job_ceiling = share.flops;
    for (int rank = 1; rank < measured->ranks; rank++) {
        snprintf(key, sizeof key, "benchmark/%d", rank);
        if (pt_store_get(job->store, key, &share, sizeof share, error))
            return -1;
        measured->job_ceiling += share.flops;
        most->planned = pt_max(most->planned, share.memory.planned);
        most->device = pt_max(most->device, share.memory.device);
        most->host = pt_max(most->host, share.memory.host);
    }
    return 0;
}

static int write_failed(const char *place, struct pt_error *error)
{
    return pt_fail(error, "cannot write the results%s: %s; send them elsewhere", place,
                   strerror(errno));
}

static int save_results(const struct pt_measurements *measured, const char *path,
                        struct pt_error *error)
{
    FILE *file = fopen(path, "wxe");
    if (!file)
        return write_failed(" to --results", error);
    int status = pt_benchmark_print_json(file, measured, error);
    return ferror(file) | fclose(file) ? write_failed(" to --results", error) : status;
}

static int report(const struct pt_measurements *measured, const struct pt_options *options,
                  struct pt_error *error)
{
    if (!options->json)
        pt_benchmark_print_text(measured);
    else if (pt_benchmark_print_json(stdout, measured, error))
        return -1;
    if (fflush(stdout) || ferror(stdout))
        return write_failed("", error);
    return options->results ? save_results(measured, options->results, error) : 0;
}

/* Whether a lone rank's plan leaves a tenth of the device for the check and the profile. */
static bool fits(struct pt_workload job, int mbs, int64_t free_bytes)
{
    struct pt_shard shard;
    struct pt_parameters parameters = {0};
    struct pt_schedule schedule = {0};
    struct pt_memory_plan plan = {.total = INT64_MAX};
    struct pt_error ignored;
    job.mbs = mbs;
    if (!pt_shard_init(&shard, &job, &(struct pt_degrees){0}, &ignored) &&
        !pt_parameters_describe(&parameters, &shard, &ignored) &&
        !pt_schedule_build(&schedule, &shard.pipeline, 0, &ignored))
        pt_memory_plan(&plan, &shard, &parameters, &schedule);
    pt_schedule_free(&schedule);
    pt_parameters_free(&parameters);
    return plan.total <= free_bytes - free_bytes / 10;
}

/* On one GPU, unless it is given, mbs is the largest that divides the batch and fits. */
static int fill_device(struct pt_options *options, const struct pt_job *job,
                       const struct pt_engine *engine, struct pt_error *error)
{
    struct pt_workload workload;
    struct pt_device_info device;
    if (options->mbs || job->spec.mbs || job->spec.world > 1 || on_host(engine))
        return 0;
    if (pt_workload_resolve(&workload, NULL, options, job, engine, error))
        return -1;
    engine->backend->device->describe(engine->device, &device);
    for (int mbs = 1; mbs <= pt_min(workload.batch, MOST_MBS); mbs++)
        if (workload.batch % mbs == 0 && fits(workload, mbs, device.free_bytes))
            options->mbs = mbs;
    return 0;
}

int pt_benchmark(const struct pt_options *given, const struct pt_job *job, struct pt_engine *engine,
                 struct pt_error *error)
{
    if (job->rank == 0 && given->results && pt_path_exists(given->results))
        return pt_refuse(error, "--results %s exists already; name a new file", given->results);
    struct pt_options options = *given;
    struct pt_trainer trainer = {.options = &options, .job = job, .engine = engine};
    struct pt_preflight preflight = {0};
    if (fill_device(&options, job, engine, error) || pt_trainer_plan(&trainer, error) ||
        pt_preflight_run(&preflight, &trainer, pt_console_tell, error) ||
        pt_store_barrier(job->store, error)) {
        pt_preflight_free(&preflight);
        return -1;
    }
    struct pt_measurements measured = {
        .job = trainer.shard.job,
        .backend = engine->name,
        .ranks = job->spec.world,
        .attention = trainer.attention,
        .preflight = &preflight,
        .steps = options.steps ? options.steps : DEFAULT_STEPS,
    };
    engine->backend->device->describe(engine->device, &measured.device);
    pt_make_plain(measured.device.name);

    /* All ranks measure their ceilings at once, since they share power and memory in a step too. */
    bool failed = train(&trainer, &measured, error) || pt_store_barrier(job->store, error) ||
                  pt_ceilings_measure(&measured.ceilings, engine, error) ||
                  gather(job, &measured, error) ||
                  (job->rank == 0 && report(&measured, &options, error));
    free(measured.profile.entries);
    pt_preflight_free(&preflight);
    return failed ? -1 : 0;
}
