/* One byte string per rank, end to end. Each follows its size, a big-endian u32. */
#ifndef PENTAD_COMMON_RENDEZVOUS_PARTS_H
#define PENTAD_COMMON_RENDEZVOUS_PARTS_H

#include <stdbool.h>
#include <stddef.h>

enum { PT_PART_HEADER = 4 };

/* A view, of one part or of a series. */
struct pt_bytes {
    const void *data;
    size_t size;
};

/* Returns the end of what it wrote: PT_PART_HEADER + part.size bytes. */
unsigned char *pt_parts_write(unsigned char *end, struct pt_bytes part);

/* Takes the first part off. False if there is none, or it is cut short. */
bool pt_parts_take(struct pt_bytes *parts, struct pt_bytes *part);

#endif
