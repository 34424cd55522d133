/*
 * The record of a supervised run: a file with one JSON object a line, each with an "event".
 * `pentad supervise` and the program that it runs both append to it, and seldom at the same time.
 * Each opens the file afresh, which is when NFS shows one client what another has written.
 */
#ifndef PENTAD_COMMON_RUN_RECORD_H
#define PENTAD_COMMON_RUN_RECORD_H

#include <stdint.h>

#include "common/json.h"

/* For the tasks. Slurm forwards SLURM_* even under --export=NONE. */
#define PT_RECORD_VARIABLE "SLURM_PENTAD_RECORD"
#define PT_RESTARTS_VARIABLE "SLURM_PENTAD_RESTARTS" /* of the step, inside this allocation */
/* A number that no other start has. An event with another in its "start" is a straggler's. */
#define PT_START_VARIABLE "SLURM_PENTAD_START"

/* Adds a line with the event, the time and `fields`, which it takes over. The file must exist. */
int pt_run_record_append(const char *path, const char *event, json_t *fields,
                         struct pt_error *error);

typedef void pt_event_visitor(void *context, const char *event, const json_t *fields);

/* Visits the events from `*offset` on, and moves that past them. It passes over a damaged line. */
int pt_run_record_read(const char *path, int64_t *offset, pt_event_visitor *visit, void *context,
                       struct pt_error *error);

#endif
