/* Where the lines of --metrics go: after this run's earlier ones, and never among another's. */
#ifndef PENTAD_WORKER_MONITOR_METRICS_FILE_H
#define PENTAD_WORKER_MONITOR_METRICS_FILE_H

#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>

#include "common/error.h"

/* Every line has these ends. */
#define PT_METRICS_LINE_START "{\"format\": "
#define PT_METRICS_LINE_END ", \"run\": \"%016" PRIx64 "\"}\n"

struct pt_metrics_file {
    /* The caller sets these four. */
    const char *path; /* NULL to write nothing */
    uint64_t run;
    bool owns_unnamed; /* lines with no "run" are this run's */
    void (*tell)(const struct pt_error *note);

    bool open, plain; /* a plain file is opened for the first line */
    int descriptor;
    bool started;  /* there has been a line */
    char *pending; /* what could not be written yet */
    size_t pending_size;
    bool troubled, torn;
};

/* Refuses a file that cannot be written, or that holds anything but metrics. It changes none. */
int pt_metrics_file_check(struct pt_metrics_file *file, struct pt_error *error);

/* Does not wait for a pipe. What cannot be written now is tried again with the next line. */
void pt_metrics_file_append(struct pt_metrics_file *file, const char *line, size_t size);

void pt_metrics_file_close(struct pt_metrics_file *file);

#endif
