#include "common/rendezvous/bytes.h"

#include <stdlib.h>
#include <string.h>

int pt_blob_copy(struct pt_bytes bytes, struct pt_blob *blob, struct pt_error *error)
{
    *blob = (struct pt_blob){0};
    if (!bytes.size)
        return 0;
    char *data = malloc(bytes.size);
    if (!data)
        return pt_out_of_memory(error);
    *blob = (struct pt_blob){memcpy(data, bytes.data, bytes.size), bytes.size};
    return 0;
}

void pt_blobs_free(struct pt_blob *blobs, int count)
{
    for (int i = 0; blobs && i < count; i++)
        free(blobs[i].data);
    free(blobs);
}

void pt_write_number(unsigned char *bytes, int width, size_t number)
{
    for (int i = width - 1; i >= 0; i--, number >>= 8)
        bytes[i] = number & 0xff;
}

uint32_t pt_read_number(const unsigned char *bytes, int width)
{
    uint32_t number = 0;
    for (int i = 0; i < width; i++)
        number = number << 8 | bytes[i];
    return number;
}

unsigned char *pt_parts_write(unsigned char *end, struct pt_bytes part)
{
    pt_write_number(end, PT_PART_HEADER, part.size);
    if (part.size > 0)
        memcpy(end + PT_PART_HEADER, part.data, part.size);
    return end + PT_PART_HEADER + part.size;
}

bool pt_parts_take(struct pt_bytes *parts, struct pt_bytes *part)
{
    if (parts->size < PT_PART_HEADER)
        return false;
    const unsigned char *start = (const unsigned char *)parts->data + PT_PART_HEADER;
    size_t size = pt_read_number(parts->data, PT_PART_HEADER), room = parts->size - PT_PART_HEADER;
    if (size > room)
        return false;
    *part = (struct pt_bytes){start, size};
    *parts = (struct pt_bytes){start + size, room - size};
    return true;
}
