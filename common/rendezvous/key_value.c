#include "common/rendezvous/key_value.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/rendezvous/options.h"

enum { OVERHEAD = 80 }; /* bytes that an item takes beyond its key and value, roughly */

struct kv_item {
    const char *key;
    size_t size;
    char bytes[]; /* the value, then the key */
};

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct kv_item *)a)->key, ((const struct kv_item *)b)->key);
}

int pt_kv_put(struct pt_kv *kv, const char *key, const void *value, size_t size,
              struct pt_error *error)
{
    size_t key_size = strlen(key) + 1;
    size_t before = 0, bytes = kv->bytes + size;
    bytes = pt_kv_get(kv, key, &before) ? bytes - before : bytes + key_size + OVERHEAD;
    if (bytes > PT_STORE_MAX_KEPT)
        return pt_fail(error,
                       "the store's keys and values exceed %d MiB together; check that all nodes "
                       "have the same version of pentad",
                       PT_STORE_MAX_KEPT >> 20);
    struct kv_item *item = malloc(sizeof *item + size + key_size);
    if (!item)
        return pt_out_of_memory(error);
    if (size > 0)
        memcpy(item->bytes, value, size);
    item->key = memcpy(item->bytes + size, key, key_size);
    item->size = size;

    struct kv_item **slot = tsearch(item, &kv->root, compare);
    if (!slot) {
        free(item);
        return pt_out_of_memory(error);
    }
    if (*slot != item) {
        free(*slot);
        *slot = item;
    }
    kv->bytes = bytes;
    return 0;
}

const void *pt_kv_get(const struct pt_kv *kv, const char *key, size_t *size)
{
    struct kv_item *const *slot = tfind(&(struct kv_item){.key = key}, &kv->root, compare);
    if (!slot)
        return NULL;
    *size = (*slot)->size;
    return (*slot)->bytes;
}

void pt_kv_clear(struct pt_kv *kv)
{
    tdestroy(kv->root, free);
    *kv = (struct pt_kv){0};
}
