/* The keys and values themselves. */
#ifndef PENTAD_COMMON_RENDEZVOUS_TABLE_H
#define PENTAD_COMMON_RENDEZVOUS_TABLE_H

#include <stddef.h>

#include "common/error.h"

/* Starts zeroed. */
struct pt_table {
    size_t bytes; /* at most PT_STORE_MAX_KEPT */
    void *root;
};

/* Copies the value, and replaces an earlier one. */
int pt_table_put(struct pt_table *table, const char *key, const void *value, size_t size,
                 struct pt_error *error);

/* NULL if the key is not there. */
const void *pt_table_get(const struct pt_table *table, const char *key, size_t *size);

void pt_table_clear(struct pt_table *table);

#endif
