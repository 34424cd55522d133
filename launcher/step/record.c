#include "launcher/step/record.h"

#include <stdlib.h>
#include <string.h>

/* The fields in order, each with its NUL, and then the host. */
int pt_record_encode(const struct pt_record *record, const struct pt_error *failure,
                     struct pt_blob *blob, struct pt_error *error)
{
    struct pt_record full = *record;
    full.fields[PT_FIELD_RELEASE] = PACKAGE_VERSION;
    if (failure) {
        full.fields[PT_FIELD_STATUS] = failure->status == PT_BAD_INPUT ? "2" : "1";
        full.fields[PT_FIELD_MESSAGE] = failure->message;
    }
    blob->size = full.host.size;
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
    if (full.host.size)
        memcpy(end, full.host.data, full.host.size);
    return 0;
}

int pt_record_decode(struct pt_blob blob, struct pt_record *record, struct pt_error *error)
{
    for (int i = 0; i < PT_FIELD_COUNT; i++) {
        size_t length = strnlen(blob.data, blob.size);
        if (length == blob.size)
            return pt_fail(error, "its record is cut short; install the same pentad on all nodes");
        if (i == PT_FIELD_RELEASE && strcmp(blob.data, PACKAGE_VERSION) != 0)
            return pt_fail(error, "it runs pentad %.20s, not %s; install the same on all nodes",
                           blob.data, PACKAGE_VERSION);
        record->fields[i] = blob.data;
        blob.data += length + 1;
        blob.size -= length + 1;
    }
    record->host = blob;
    return 0;
}

bool pt_record_failure(const struct pt_record *record, struct pt_error *failure)
{
    const char *status = record->fields[PT_FIELD_STATUS];
    if (*status)
        pt_error_set(failure, *status == '2' ? PT_BAD_INPUT : PT_FAILED, "%s",
                     record->fields[PT_FIELD_MESSAGE]);
    return *status;
}
