/* Starting from the weights in a Hugging Face folder. Each rank reads only what it updates. */
#ifndef PENTAD_WORKER_CHECKPOINT_IMPORT_H
#define PENTAD_WORKER_CHECKPOINT_IMPORT_H

#include "worker/checkpoint/names.h"

struct pt_import {
    const struct pt_model *model;
    const char *folder;
    struct pt_safetensors *files;
    /* Stored weights that the config has no place for: how many, and the name of one. */
    int unused;
    const char *unused_name;
};

/* Checks that every tensor of the model is there, in its shape. Close it even if this fails. */
int pt_import_open(struct pt_import *import, const struct pt_model *model, const char *folder,
                   struct pt_error *error);
void pt_import_close(struct pt_import *import);

/* A pt_weight_source. */
int pt_imported_weights(void *import, const struct pt_segment *piece, float *values,
                        struct pt_error *error);

#endif
