#include "common/rendezvous/parts.h"

#include <string.h>

#include "common/rendezvous/protocol.h"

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
