#include "launcher/launch/blob.h"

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
