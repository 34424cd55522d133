/*
 * save-stall OPTION...: how long a save holds up training, against a memcpy() of the same state.
 * It takes pentad-train's options, with --checkpoint a new directory, and runs alone or as each
 * rank.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "worker/checkpoint/saver.h"
#include "worker/train/resume.h"

enum { ROUNDS = 7 };
enum measure { COPY, STALL, STEP, STEP_WHILE_WRITING, MEASURE_COUNT };

static struct pt_error error;

static _Noreturn void end_with(const struct pt_error *failure, bool report)
{
    if (report)
        fprintf(stderr, "save-stall: %s\n", failure->message);
    _exit((int)failure->status);
}

static void require(bool fine)
{
    if (!fine)
        end_with(&error, true);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double time_step(struct pt_trainer *trainer)
{
    struct pt_step_result result;
    double began = pt_now();
    require(!pt_trainer_step(trainer, trainer->position.step + 1, &result, &error));
    return pt_now() - began;
}

/* In turns, so that all measures meet the same noise. Both sides of the copy have their pages. */
static void measure(struct pt_resume *resume, struct pt_saver *saver, size_t bytes,
                    double seconds[MEASURE_COUNT][ROUNDS])
{
    struct pt_trainer *trainer = resume->trainer;
    void *other;
    require(!pt_engine_allocate_host(trainer->engine, (int64_t)bytes, &other, &error));
    for (int round = 0; round < ROUNDS; round++) {
        double began = pt_now();
        memcpy(other, saver->snapshot, bytes);
        seconds[COPY][round] = pt_now() - began;
        seconds[STEP][round] = time_step(trainer);

        began = pt_now();
        struct pt_manifest now = pt_resume_describe(resume);
        require(!pt_saver_start(saver, &trainer->optimizer, &now, true, &error));
        seconds[STALL][round] = pt_now() - began;
        seconds[STEP_WHILE_WRITING][round] = time_step(trainer);
        pt_saver_finish(saver);
        error = saver->failure;
        require(!saver->failures);
    }
    pt_engine_release_host(trainer->engine, other);
}

static void report(double seconds[MEASURE_COUNT][ROUNDS], size_t bytes)
{
    static const char *const names[] = {"memcpy", "stall", "step", "step while writing"};
    printf("rank 0 saves %.1f MB; medians of %d rounds\n", (double)bytes / 1e6, ROUNDS);
    for (int i = 0; i < MEASURE_COUNT; i++) {
        qsort(seconds[i], ROUNDS, sizeof(double), ascending);
        printf("%-20s %9.2f ms\n", names[i], 1e3 * seconds[i][ROUNDS / 2]);
    }
    printf("stall / memcpy       %9.2f\n", seconds[STALL][ROUNDS / 2] / seconds[COPY][ROUNDS / 2]);
}

int main(int argc, char **argv)
{
    static struct pt_options options;
    static struct pt_job job;
    static struct pt_engine engine;
    static struct pt_trainer trainer = {.options = &options, .job = &job, .engine = &engine};
    static struct pt_resume resume = {.trainer = &trainer, .options = &options};
    static struct pt_saver saver;
    require(!pt_options_parse(argc, argv, &options, &error) &&
            !pt_job_join(&job, end_with, &error) &&
            !pt_engine_open(&engine, options.backend, &job.local, &error) &&
            !pt_resume_choose(&resume, &error) && !pt_trainer_plan(&trainer, &error));
    pt_error_set(&error, PT_BAD_INPUT, "give --checkpoint a new directory");
    require(options.checkpoint && !trainer.resuming);
    require(!pt_resume_claim(&resume, &error) &&
            !pt_agreement_open(&resume.agreement, &job, &error) &&
            !pt_resume_open_saver(&resume, &saver, &error) && !pt_trainer_start(&trainer, &error));

    double seconds[MEASURE_COUNT][ROUNDS];
    size_t bytes = pt_index_payload(saver.region);
    measure(&resume, &saver, bytes, seconds);
    if (job.rank == 0)
        report(seconds, bytes);
    pt_saver_close(&saver);
    pt_resume_close(&resume);
    pt_trainer_close(&trainer);
    pt_engine_close(&engine);
    pt_job_leave(&job);
    return 0;
}
