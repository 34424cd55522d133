/* The metrics file: one line of JSON for each step. Trouble with it never ends a run. */
#ifndef PENTAD_WORKER_MONITOR_METRICS_H
#define PENTAD_WORKER_MONITOR_METRICS_H

#include <jansson.h>
#include <stddef.h>

#include "worker/monitor/monitor.h"
#include "worker/options.h"

/* Where the lines of --metrics go: after this run's earlier ones, and never among another's. */
struct pt_metrics_file {
    /* The caller sets these five. */
    const struct pt_options *options; /* which say what the job is of; may be NULL */
    const char *path;                 /* NULL to write nothing */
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

void pt_metrics_file_close(struct pt_metrics_file *file);

/* What rank 0 knows of a step as soon as it is over. */
struct pt_step_record {
    struct pt_step_result result;
    double tokens_per_second;
    int64_t tokens_seen;
    bool has_experts, evaluated;
    bool evaluated_first; /* before this step, which is the first */
    bool eval_only;       /* no step was taken, so it has only its number and `eval_loss` */
    double eval_loss, initial_eval_loss;
};

/* Those numbers of a line that chart against the step. The caller owns them. */
json_t *pt_metrics_figures(const struct pt_step_record *record, const struct pt_review *review);

void pt_metrics_write(struct pt_metrics_file *file, const struct pt_step_record *record,
                      const struct pt_review *review);

#endif
