/*
 * A metrics file as one run: rising steps, without those that a later job went back on. The file
 * is read twice, so that no step has to be kept.
 */
#ifndef PENTAD_LAUNCHER_REPORT_HISTORY_H
#define PENTAD_LAUNCHER_REPORT_HISTORY_H

#include <stdint.h>
#include <stdio.h>

#include "common/error.h"
#include "launcher/report/skim.h"

/* The lines of one job. */
struct pt_job_steps {
    int64_t first, last; /* the steps that it wrote */
    int64_t undone;      /* the first step that a later job began at */
};

struct pt_history {
    struct pt_job_steps *jobs;
    int64_t job_count, first_step, last_step;
    int64_t records;    /* lines with a step, superseded or not */
    int64_t unreadable; /* other lines, apart from blank ones and an unfinished last one */
    int64_t first_unreadable;

    const char *path;
    FILE *file;
    char *line;
    int64_t line_number, record, job, previous_step; /* where the reading is */
};

struct pt_step_line {
    int64_t step;
    struct pt_members fields; /* until the next is read */
};

/* Makes the first pass. Close it even if this fails. */
int pt_history_open(struct pt_history *history, const char *path, struct pt_error *error);
void pt_history_close(struct pt_history *history);

/* Returns 1 with the next step that counts, 0 after the last, or -1. */
int pt_history_next(struct pt_history *history, struct pt_step_line *line, struct pt_error *error);

#endif
