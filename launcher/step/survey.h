/* Finding out what this task has to tell the others. */
#ifndef PENTAD_LAUNCHER_STEP_SURVEY_H
#define PENTAD_LAUNCHER_STEP_SURVEY_H

#include "common/model/traffic.h"
#include "common/secret.h"
#include "launcher/step/endpoint.h"
#include "launcher/step/own_gpus.h"
#include "launcher/step/request.h"
#include "topology/layout/host.h"

/* The record, and all that it points to. Start from all zeros. */
struct pt_survey {
    struct pt_record record;
    struct pt_model model; /* on task 0, if one was asked for */
    struct pt_endpoint endpoint;
    struct pt_own_gpus gpus;
    char name[PT_HOST_NAME_SIZE], layout[PT_SPEC_TEXT_SIZE], leader[16];
    char cpus[3 * PT_MAX_CPUS], secret[PT_SECRET_SIZE], model_path[PATH_MAX];
    char sizes[PT_SIZES_TEXT_SIZE];
    unsigned char host[PT_HOST_RECORD_SIZE];
};

/* Only a node's leader reads its hardware, and only task 0 the model. */
int pt_survey(const struct pt_request *request, const struct pt_exchange *exchange,
              struct pt_survey *survey, struct pt_error *error);

#endif
