/*
 * The tasks are text, in runs of a stride and a count, so that a node's take a few bytes whether
 * Slurm deals them in blocks ("1x7,") or cyclically ("256x7,"). A NUL and the content follow.
 */
#include "launcher/launch/exchange/bundle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RUN_SIZE = sizeof "4194304x4194304," };

int pt_bundle_pack(const int *peers, int count, struct pt_bytes content, struct pt_blob *bundle,
                   struct pt_error *error)
{
    char *end = bundle->data = malloc((size_t)count * RUN_SIZE + content.size);
    if (!end)
        return pt_out_of_memory(error);
    for (int first = 0, last = 1; last < count; first = last++) {
        int stride = peers[last] - peers[first];
        while (last + 1 < count && peers[last + 1] - peers[last] == stride)
            last++;
        end += snprintf(end, RUN_SIZE, "%dx%d,", stride, last - first);
    }
    *end++ = '\0';
    if (content.size)
        memcpy(end, content.data, content.size);
    bundle->size = (size_t)(end - bundle->data) + content.size;
    return 0;
}

static bool mark_runs(const char *runs, long task, bool *follows, int tasks)
{
    for (char *end; *runs; runs = end + 1) {
        long stride = strtol(runs, &end, 10);
        long count = *end == 'x' ? strtol(end + 1, &end, 10) : 0;
        if (*end != ',' || stride < 1 || count < 1 || count > (tasks - 1 - task) / stride)
            return false;
        while (count--)
            follows[task += stride] = true;
    }
    return true;
}

int pt_bundle_unpack(struct pt_bytes bundle, int leader, bool *follows, int tasks,
                     struct pt_blob *content, struct pt_error *error)
{
    const char *runs = bundle.data;
    size_t length = strnlen(runs, bundle.size);
    if (length == bundle.size || !mark_runs(runs, leader, follows, tasks))
        return pt_fail(error, "the tasks' records are damaged; install the same pentad on all "
                              "nodes");
    return pt_blob_copy((struct pt_bytes){runs + length + 1, bundle.size - length - 1}, content,
                        error);
}
