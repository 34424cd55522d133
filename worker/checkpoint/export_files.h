/* The files of a Hugging Face directory, apart from the weights themselves. */
#ifndef PENTAD_WORKER_CHECKPOINT_EXPORT_FILES_H
#define PENTAD_WORKER_CHECKPOINT_EXPORT_FILES_H

#include <jansson.h>

#include "worker/checkpoint/output.h"

/* Takes the reference to `json`, which is NULL if memory was short. */
int pt_export_write_json(const char *directory, const char *name, json_t *json,
                         struct pt_error *error);

/* Gives the output's files their paths in `directory`. */
int pt_export_name_weights(struct pt_output *output, const char *directory, struct pt_error *error);

/* Respells the directory's tokenizer_config.json, if transformers 4 and 5 would not agree on it. */
int pt_export_adapt_tokenizer(const char *directory, struct pt_error *error);

/* Only if there are several files. */
int pt_export_write_index(const struct pt_output *output, const char *directory,
                          struct pt_error *error);

/* The config that `text` holds and `model` was read from, with the type that an export stores. */
int pt_export_write_config(const char *text, const struct pt_model *model, const char *directory,
                           struct pt_error *error);

#endif
