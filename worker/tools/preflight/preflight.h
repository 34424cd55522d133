/*
 * The check before the first step on a GPU. The backend's libraries are held to its own kernels on
 * the job's shapes, and those to the CPU's on small ones.
 */
#ifndef PENTAD_WORKER_TOOLS_PREFLIGHT_PREFLIGHT_H
#define PENTAD_WORKER_TOOLS_PREFLIGHT_PREFLIGHT_H

#include "kernels/trace/tracer.h"
#include "worker/train/trainer.h"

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
 * trainer's `attention`, and plans its memory again. Free the result even if this fails.
 */
int pt_preflight_run(struct pt_preflight *preflight, struct pt_trainer *trainer,
                     void (*tell)(const struct pt_error *), struct pt_error *error);
void pt_preflight_free(struct pt_preflight *preflight);

#endif
