/* pentad-export.json: whose export a directory holds, and which files are part of it. */
#ifndef PENTAD_WORKER_CHECKPOINT_RECEIPT_H
#define PENTAD_WORKER_CHECKPOINT_RECEIPT_H

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

#define PT_RECEIPT_FILE "pentad-export.json"

struct pt_receipt {
    int64_t step;
    uint64_t run, owner; /* see pt_lineage_owner(); 0 if it does not say */
    enum { PT_BYTES_UNKNOWN, PT_BYTES_NO, PT_BYTES_YES } bytes; /* are its tokens; only written */
    struct json_t *files; /* each one's size, by name; NULL if there is no receipt */
};

/* Anything that is not a receipt counts as none. Free it unless this fails. */
int pt_receipt_read(struct pt_receipt *receipt, const char *directory, struct pt_error *error);
void pt_receipt_free(struct pt_receipt *receipt);

/* Lists the files that `directory` has now. */
int pt_receipt_write(const struct pt_receipt *receipt, const char *directory,
                     struct pt_error *error);

/* The receipt itself is among them. */
bool pt_receipt_lists(const struct pt_receipt *receipt, const char *name);

/* Whether any of its files has been written to since. */
bool pt_receipt_is_outdated(const struct pt_receipt *receipt, const char *directory);

#endif
