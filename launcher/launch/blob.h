/* Bytes that a task sends, or has received. */
#ifndef PENTAD_LAUNCHER_LAUNCH_BLOB_H
#define PENTAD_LAUNCHER_LAUNCH_BLOB_H

#include "common/error.h"
#include "common/rendezvous/parts.h"

struct pt_blob {
    char *data;
    size_t size;
};

static inline struct pt_bytes pt_blob_bytes(struct pt_blob blob)
{
    return (struct pt_bytes){blob.data, blob.size};
}

/* The caller frees its data, which is NULL if it is empty. */
int pt_blob_copy(struct pt_bytes bytes, struct pt_blob *blob, struct pt_error *error);

/* Frees the array, which may be NULL, and the data of each. */
void pt_blobs_free(struct pt_blob *blobs, int count);

#endif
