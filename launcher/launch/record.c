#include "launcher/launch/record.h"

#include <stdlib.h>
#include <string.h>

/* The fields in order, each with its NUL, then the host as a part, and the hardware. */
int pt_record_encode(const struct pt_record *record, const struct pt_error *failure,
                     struct pt_blob *blob, struct pt_error *error)
{
    struct pt_record full = *record;
    full.fields[PT_FIELD_RELEASE] = PACKAGE_VERSION;
    if (failure) {
        full.fields[PT_FIELD_STATUS] = failure->status == PT_BAD_INPUT ? "2" : "1";
        full.fields[PT_FIELD_MESSAGE] = failure->message;
    }
    blob->size = PT_PART_HEADER + full.host.size + full.hardware.size;
    for (int i = 0; i < PT_FIELD_COUNT; i++) {
        if (!full.fields[i])
            full.fields[i] = "";
        blob->size += strlen(full.fields[i]) + 1;
    }

    char *end = blob->data = malloc(blob->size);
    if (!end)
        return pt_out_of_memory(error);
    for (int i = 0; i < PT_FIELD_COUNT; i++)
        end = stpcpy(end, full.fields[i]) + 1;
    unsigned char *rest = pt_parts_write((unsigned char *)end, full.host);
    if (full.hardware.size)
        memcpy(rest, full.hardware.data, full.hardware.size);
    return 0;
}

static int cut_short(struct pt_error *error)
{
    return pt_fail(error, "its record is cut short; install the same pentad on all nodes");
}

int pt_record_decode(struct pt_blob blob, struct pt_record *record, struct pt_error *error)
{
    for (int i = 0; i < PT_FIELD_COUNT; i++) {
        size_t length = blob.size ? strnlen(blob.data, blob.size) : 0;
        if (length == blob.size)
            return cut_short(error);
        if (i == PT_FIELD_RELEASE && strcmp(blob.data, PACKAGE_VERSION) != 0)
            return pt_fail(error, "it runs pentad %.20s, not %s; install the same on all nodes",
                           blob.data, PACKAGE_VERSION);
        record->fields[i] = blob.data;
        blob.data += length + 1;
        blob.size -= length + 1;
    }
    record->hardware = pt_blob_bytes(blob);
    return pt_parts_take(&record->hardware, &record->host) ? 0 : cut_short(error);
}

int pt_record_read(struct pt_blob blob, int task, struct pt_record *record, struct pt_error *error)
{
    if (pt_record_decode(blob, record, error)) {
        pt_error_prefix(error, "task %d", task);
        return -1;
    }
    const char *status = record->fields[PT_FIELD_STATUS];
    if (!*status)
        return 0;
    pt_error_set(error, *status == '2' ? PT_BAD_INPUT : PT_FAILED, "%s",
                 record->fields[PT_FIELD_MESSAGE]);
    return -1;
}
