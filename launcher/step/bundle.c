#include "launcher/step/bundle.h"

#include <stdlib.h>

#include "common/store/protocol.h"

enum { NUMBER_SIZE = 4, OVERHEAD = 2 * PT_PART_HEADER + NUMBER_SIZE };

/* Two parts: the number, and the record. */
static void append(struct pt_blob *bundle, int task, struct pt_bytes record)
{
    unsigned char number[NUMBER_SIZE], *end = (unsigned char *)bundle->data + bundle->size;
    pt_write_number(number, NUMBER_SIZE, (size_t)task);
    pt_parts_write(pt_parts_write(end, (struct pt_bytes){number, NUMBER_SIZE}), record);
    bundle->size += OVERHEAD + record.size;
}

int pt_bundle_add(struct pt_blob *bundle, int task, struct pt_bytes record, struct pt_error *error)
{
    char *data = realloc(bundle->data, bundle->size + OVERHEAD + record.size);
    if (!data)
        return pt_out_of_memory(error);
    bundle->data = data;
    append(bundle, task, record);
    return 0;
}

int pt_bundle_pack(const struct pt_blob *all, int tasks, struct pt_blob *bundle,
                   struct pt_error *error)
{
    size_t size = 1;
    for (int task = 0; task < tasks; task++)
        size += OVERHEAD + all[task].size;
    *bundle = (struct pt_blob){.data = malloc(size)};
    if (!bundle->data)
        return pt_out_of_memory(error);
    for (int task = 0; task < tasks; task++)
        append(bundle, task, (struct pt_bytes){all[task].data, all[task].size});
    return 0;
}

int pt_bundle_unpack(struct pt_bytes bundle, struct pt_blob *all, int tasks, struct pt_error *error)
{
    while (bundle.size) {
        struct pt_bytes number, record;
        bool whole = pt_parts_take(&bundle, &number) && number.size == NUMBER_SIZE &&
                     pt_parts_take(&bundle, &record);
        uint32_t task = whole ? pt_read_number(number.data, NUMBER_SIZE) : 0;
        if (!whole || task >= (uint32_t)tasks || all[task].data)
            return pt_fail(error, "the tasks' records are damaged; install the same pentad on all "
                                  "nodes");
        if (pt_blob_copy(record, &all[task], error))
            return -1;
    }
    return 0;
}
