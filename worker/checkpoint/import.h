/* Starting from the weights in a Hugging Face directory. Each rank reads only what it updates. */
#ifndef PENTAD_WORKER_CHECKPOINT_IMPORT_H
#define PENTAD_WORKER_CHECKPOINT_IMPORT_H

#include "worker/checkpoint/storage.h"

struct pt_import {
    const struct pt_model *model;
    const char *directory;
    struct pt_safetensors *files;
    const char *widened; /* the format of those weights that are quantised; NULL if none is */
};

/*
 * Checks that every tensor of the model is there, in its shape, and nothing else that counts but a
 * tied model's head: see pt_import_has_own_head. Close it even if this fails.
 */
int pt_import_open(struct pt_import *import, const struct pt_model *model, const char *directory,
                   struct pt_error *error);
void pt_import_close(struct pt_import *import);

/*
 * Whether the config ties the head to the embedding, yet both are saved and they differ.
 * transformers 5 then unties them, and so must the caller. Reads both, so one rank should ask.
 */
int pt_import_has_own_head(const struct pt_model *model, const char *directory, bool *own,
                           struct pt_error *error);

/*
 * Hashes about 1/parts of the weights. The sum over all parts, modulo 2^64, depends only on their
 * values: not on `parts`, nor on the files, names and types that they are saved in.
 */
int pt_import_digest(const struct pt_import *import, int part, int parts, uint64_t *sum,
                     struct pt_error *error);

/* A hash of the files' sizes, inodes and times. While it is unchanged, so is the digest. */
uint64_t pt_import_stamp(const struct pt_import *import);

/* A pt_weight_source. */
int pt_imported_weights(void *import, const struct pt_segment *piece, float *values,
                        struct pt_error *error);

#endif
