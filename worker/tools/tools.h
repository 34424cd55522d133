/* What pentad-train does besides training. */
#ifndef PENTAD_WORKER_TOOLS_TOOLS_H
#define PENTAD_WORKER_TOOLS_TOOLS_H

#include "kernels/trace/tracer.h"
#include "worker/train/trainer.h"

/* --dry-run: reports one step of every rank of a layout, in this process, with nothing computed. */
int pt_dry_run(const struct pt_options *options, struct pt_error *error);

/* --benchmark: how fast each operation and a whole step run, beside what the device can do. Every
 * rank calls it, and rank 0 prints. */
int pt_benchmark(const struct pt_options *given, const struct pt_job *job, struct pt_engine *engine,
                 struct pt_error *error);

/* --measure-links, likewise: how fast each dimension's groups communicate. Wrong data is a failure,
 * after the report. */
int pt_measure_links(const struct pt_options *options, const struct pt_job *job,
                     struct pt_engine *engine, struct pt_error *error);

/*
 * The check before the first step on a GPU. The backend's libraries are held to its own kernels on
 * the job's shapes, and those to the CPU's on small ones.
 */
struct pt_preflight {
    struct pt_library_info libraries;
    /* One for each shape that a library was tried on. The calls have no arguments. */
    struct pt_preflight_entry {
        struct pt_call call;
        struct pt_library_choice choice;
    } * entries;
    int count;
    double seconds;
};

/*
 * Between pt_trainer_plan() and pt_trainer_start(). It waits for no other rank. It sets the
 * trainer's `attention`, and plans its memory again. Free the entries even if this fails.
 */
int pt_preflight_run(struct pt_preflight *preflight, struct pt_trainer *trainer,
                     void (*tell)(const struct pt_error *), struct pt_error *error);

#endif
