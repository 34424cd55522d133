/* Bytes that a task sends, or has received. */
#ifndef PENTAD_COMMON_RENDEZVOUS_BYTES_H
#define PENTAD_COMMON_RENDEZVOUS_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

/* A view. */
struct pt_bytes {
    const void *data;
    size_t size;
};

/* It owns its data. */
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

/* Big-endian, of `width` bytes. */
void pt_write_number(unsigned char *bytes, int width, size_t number);
uint32_t pt_read_number(const unsigned char *bytes, int width);

/* Parts are byte strings end to end, one for each rank. Each follows its size, a big-endian u32. */
enum { PT_PART_HEADER = 4 };

/* Returns the end of what it wrote: PT_PART_HEADER + part.size bytes. */
unsigned char *pt_parts_write(unsigned char *end, struct pt_bytes part);

/* Takes the first part off. False if there is none, or it is cut short. */
bool pt_parts_take(struct pt_bytes *parts, struct pt_bytes *part);

#endif
