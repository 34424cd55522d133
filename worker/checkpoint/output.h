/*
 * One value for each of a model's weights, as safetensors under Hugging Face's names. Every
 * writer derives the same files from the model, and fills in the pieces that it has.
 */
#ifndef PENTAD_WORKER_CHECKPOINT_OUTPUT_H
#define PENTAD_WORKER_CHECKPOINT_OUTPUT_H

#include "worker/checkpoint/storage.h"
#include "worker/optim/adamw.h"

struct pt_output_file {
    char *path;                  /* from malloc(): the caller sets it after planning */
    int first, count;            /* of the tensors */
    struct pt_safetensors *open; /* from the first write on */
};

struct pt_output {
    const struct pt_model *model;
    bool trained;                /* it has only what AdamW trains: under LoRA, the adapters */
    struct pt_storage *storages; /* sorted by name */
    struct pt_stored_tensor *tensors;
    struct pt_output_file *files;
    int count, file_count;
    int64_t bytes; /* of all tensors */
};

/* A file holds at most `file_bytes` of tensors, or a single one. Close it even if this fails. */
int pt_output_plan(struct pt_output *output, const struct pt_model *model, bool trained,
                   enum pt_dtype type, int64_t file_bytes, struct pt_error *error);

/* Makes the files. One writer calls it, and has returned before any writes. */
int pt_output_create(const struct pt_output *output, struct pt_error *error);

/* `context` is the output, and `values` lie row by row with no gaps. */
int pt_output_write(void *context, const struct pt_segment *piece, float *values,
                    struct pt_error *error);

/* What this rank owns of the optimizer's master weights; or with no optimizer, of the gradients. */
int pt_output_write_owned(struct pt_output *output, const struct pt_replica *replica,
                          const struct pt_optimizer *optimizer, struct pt_error *error);

/* `status` is the outcome so far, which this returns unless the files could not be stored. */
int pt_output_close(struct pt_output *output, int status, struct pt_error *error);

#endif
