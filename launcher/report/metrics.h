/*
 * A metrics file as one run: rising steps, without those that a later job went back on. The file
 * is read twice, so that no step has to be kept.
 */
#ifndef PENTAD_LAUNCHER_REPORT_METRICS_H
#define PENTAD_LAUNCHER_REPORT_METRICS_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "common/error.h"

enum { PT_MAX_MEMBERS = 64 };

/*
 * The members of an object are found in place. A week's metrics are a gigabyte, nearly all of it
 * numbers, and building a tree for each line takes several times as long as this. Inside a member's
 * value it checks only that strings and brackets close; Jansson reads those that hold text.
 */
struct pt_member {
    const char *key, *value;
    size_t key_size, value_size;
};

struct pt_skimmed {
    int count; /* any beyond PT_MAX_MEMBERS are passed over */
    struct pt_member members[PT_MAX_MEMBERS];
};

/* Returns what follows the object and any space, or NULL if `text` starts with no whole object. */
const char *pt_skim(const char *text, struct pt_skimmed *object);

/* NULL if it is not there, which the functions below take. */
const struct pt_member *pt_skim_find(const struct pt_skimmed *object, const char *key);

/* Leaves `object` empty if the member is none. */
void pt_skim_object(const struct pt_member *member, struct pt_skimmed *object);

/* NAN unless it is a finite number. True is 1. */
double pt_skim_number(const struct pt_member *member);

/* The member as an object that the caller owns, or NULL. */
json_t *pt_skim_tree(const struct pt_member *member);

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
    struct pt_skimmed fields; /* until the next is read */
};

/* Makes the first pass. Close it even if this fails. */
int pt_history_open(struct pt_history *history, const char *path, struct pt_error *error);
void pt_history_close(struct pt_history *history);

/* Returns 1 with the next step that counts, 0 after the last, or -1. */
int pt_history_next(struct pt_history *history, struct pt_step_line *line, struct pt_error *error);

#endif
