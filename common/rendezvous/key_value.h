/* The keys and values themselves. */
#ifndef PENTAD_COMMON_RENDEZVOUS_KEY_VALUE_H
#define PENTAD_COMMON_RENDEZVOUS_KEY_VALUE_H

#include <stddef.h>

#include "common/error.h"

/* Starts zeroed. */
struct pt_kv {
    size_t bytes; /* at most PT_STORE_MAX_KEPT */
    void *root;
};

/* Copies the value, and replaces an earlier one. */
int pt_kv_put(struct pt_kv *kv, const char *key, const void *value, size_t size,
              struct pt_error *error);

/* NULL if the key is not there. */
const void *pt_kv_get(const struct pt_kv *kv, const char *key, size_t *size);

void pt_kv_clear(struct pt_kv *kv);

#endif
