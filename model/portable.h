/* A config.json for other programs to read. */
#ifndef PENTAD_MODEL_PORTABLE_H
#define PENTAD_MODEL_PORTABLE_H

#include <jansson.h>

#include "model/model.h"

/* Respells the config that `model` was read from, so that transformers 4 and 5 read that model. */
int pt_config_make_portable(json_t *config, const struct pt_model *model, struct pt_error *error);

#endif
