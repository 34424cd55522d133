/* --tensorboard: the metrics as an event file, one for each job. Trouble with it never ends a run.
 */
#ifndef PENTAD_WORKER_MONITOR_TENSORBOARD_H
#define PENTAD_WORKER_MONITOR_TENSORBOARD_H

#include <jansson.h>
#include <stdint.h>

#include "common/file.h"

/*
 * TensorBoard takes a directory for one run. So the events go in DIR itself only if no other run's
 * are there, and otherwise in DIR/run-ID.
 */
struct pt_tensorboard {
    /* The caller sets these three. */
    const char *directory; /* NULL to write nothing */
    uint64_t run;
    void (*tell)(const struct pt_error *note);

    struct pt_file file;    /* opened for the first event; its `size` counts whole records */
    unsigned char *pending; /* the records that follow those */
    size_t pending_size;
    int64_t pending_step; /* of the first */
    bool troubled;
};

/* Makes the directory, and refuses one that cannot be written. */
int pt_tensorboard_check(const struct pt_tensorboard *board, struct pt_error *error);

/*
 * Writes each number in `figures` under its key, and those of an inner object as "outer/inner". A
 * job's first call undoes what earlier jobs wrote from that step on. It takes over `figures`.
 */
void pt_tensorboard_write(struct pt_tensorboard *board, int64_t step, json_t *figures);

void pt_tensorboard_close(struct pt_tensorboard *board);

#endif
