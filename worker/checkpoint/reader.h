/* Reading any part of any tensor from one checkpoint, whatever layout wrote it. */
#ifndef PENTAD_WORKER_CHECKPOINT_READER_H
#define PENTAD_WORKER_CHECKPOINT_READER_H

#include "worker/checkpoint/lookup.h"
#include "worker/optim/adamw.h"

#define PT_PASSING_OVER "passing over the damaged checkpoint %s: %s"

struct pt_checkpoint {
    char path[PATH_MAX];
    struct pt_manifest manifest;
    struct pt_model model;
    /* After a failure: the fault lies in this checkpoint's files, so an earlier one may serve. */
    bool damaged;
    enum pt_state reading; /* the array that pt_checkpoint_read() reads; the caller sets it */

    struct pt_lookup lookup;
    struct pt_file file; /* the last that was read */
    int64_t file_number;
    /* Rows that tensor ranks had divided come from several regions in turn, and so does each layer.
     */
    struct pt_region_cache {
        struct pt_block_cache last;
        int32_t region;
        int64_t used; /* the value of `reads` then; 0 if never */
    } caches[32];
    int64_t reads;
};

/* Reads and verifies the manifest and the config alone. There is nothing to close. */
int pt_checkpoint_inspect(struct pt_checkpoint *checkpoint, const char *path,
                          struct pt_error *error);

/* Also the index. Close it even if this fails. */
int pt_checkpoint_open(struct pt_checkpoint *checkpoint, const char *path, struct pt_error *error);
void pt_checkpoint_close(struct pt_checkpoint *checkpoint);

/* A pt_weight_source, whose context is the checkpoint. It verifies what it reads. */
int pt_checkpoint_read(void *context, const struct pt_segment *piece, float *values,
                       struct pt_error *error);

/*
 * As pt_changing_each(), in the order of the files. A region is then swept once for the tensors
 * that begin in it, and again for the rest of those that begin in another.
 */
int pt_checkpoint_each(struct pt_checkpoint *checkpoint,
                       int (*visit)(void *context, struct pt_canonical, struct pt_error *),
                       void *context, struct pt_error *error);

#endif
