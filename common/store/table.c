#include "common/store/table.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct item {
    const char *key;
    size_t size;
    char bytes[]; /* the value, then the key */
};

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct item *)a)->key, ((const struct item *)b)->key);
}

int pt_table_put(struct pt_table *table, const char *key, const void *value, size_t size,
                 struct pt_error *error)
{
    size_t key_size = strlen(key) + 1;
    struct item *item = malloc(sizeof *item + size + key_size);
    if (!item)
        return pt_out_of_memory(error);
    if (size > 0)
        memcpy(item->bytes, value, size);
    item->key = memcpy(item->bytes + size, key, key_size);
    item->size = size;

    struct item **slot = tsearch(item, &table->root, compare);
    if (!slot) {
        free(item);
        return pt_out_of_memory(error);
    }
    if (*slot != item) {
        free(*slot);
        *slot = item;
    }
    return 0;
}

const void *pt_table_get(const struct pt_table *table, const char *key, size_t *size)
{
    struct item *const *slot = tfind(&(struct item){.key = key}, &table->root, compare);
    if (!slot)
        return NULL;
    *size = (*slot)->size;
    return (*slot)->bytes;
}

void pt_table_clear(struct pt_table *table)
{
    tdestroy(table->root, free);
    table->root = NULL;
}
