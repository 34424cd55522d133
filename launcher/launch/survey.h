/* Finding out what this task has to tell the others. */
#ifndef PENTAD_LAUNCHER_LAUNCH_SURVEY_H
#define PENTAD_LAUNCHER_LAUNCH_SURVEY_H

#include "common/secret.h"
#include "launcher/launch/endpoint.h"
#include "launcher/launch/exchange/exchange.h"
#include "launcher/launch/node_records.h"
#include "model/traffic.h"

/* A task's record, and all that it points to. Start from all zeros. */
struct pt_survey {
    struct pt_record record;
    char visible[PT_DEVICE_LIST_SIZE], usable[PT_USABLE_TEXT_SIZE];
    char layout[PT_SPEC_TEXT_SIZE], cpus[3 * PT_MAX_CPUS];
};

/* Starts zeroed, which leaves each node the path that it has found for itself. */
struct pt_job_topology {
    char *paths;             /* pt_paths_write's, for the caller to free */
    struct pt_error unknown; /* or why there are none */
};

/* A leader's, likewise. Free it even after a failure. */
struct pt_node_survey {
    struct pt_summary summary; /* with the fields that the node's tasks have no part in */
    struct pt_host host;
    struct pt_node node;
    struct pt_endpoint endpoint;

    /* On task 0. */
    struct pt_model model; /* if one was asked for */
    struct pt_job_topology topology;
    char secret[PT_SECRET_SIZE], model_path[PATH_MAX], sizes[PT_SIZES_TEXT_SIZE];
};

void pt_survey_task(const struct pt_request *request, struct pt_survey *survey);

/* `own` is the caller's record as a task. */
int pt_survey_node(const struct pt_request *request, const struct pt_exchange *exchange,
                   const struct pt_record *own, struct pt_node_survey *survey,
                   struct pt_error *error);

void pt_node_survey_free(struct pt_node_survey *survey);

#endif
