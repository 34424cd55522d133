#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "worker/tools/dry_run/recorder.h"

enum { FIRST_CAPACITY = 256 };

struct pt_pooled {
    uint64_t hash;
    size_t size, number;
    uint64_t words[];
};

static uint64_t hash_of(const void *data, size_t size)
{
    /* Fletcher's sums: no multiplication, since every recorded call passes through here. */
    uint64_t sum = size, weighted = 0;
    for (size_t offset = 0; offset < size; offset += sizeof sum) {
        uint64_t word;
        memcpy(&word, (const char *)data + offset, sizeof word);
        sum += word;
        weighted += sum;
    }
    return pt_mix64(pt_mix64(sum) + weighted);
}

/* The slot that holds `data`, or else the empty one where it belongs. */
static struct pt_pooled **probe(const struct pt_pool *pool, uint64_t hash, const void *data,
                                size_t size)
{
    for (size_t i = hash;; i++) {
        struct pt_pooled **slot = &pool->slots[i & (pool->capacity - 1)];
        if (!*slot || ((*slot)->hash == hash && (*slot)->size == size &&
                       memcmp((*slot)->words, data, size) == 0))
            return slot;
    }
}

static int grow(struct pt_pool *pool)
{
    struct pt_pool larger = {.capacity = pool->capacity ? 2 * pool->capacity : FIRST_CAPACITY,
                             .count = pool->count};
    larger.slots = calloc(larger.capacity, sizeof(struct pt_pooled *));
    if (!larger.slots)
        return -1;
    for (size_t i = 0; i < pool->capacity; i++) {
        struct pt_pooled *entry = pool->slots[i];
        if (entry)
            *probe(&larger, entry->hash, entry->words, entry->size) = entry;
    }
    free(pool->slots);
    *pool = larger;
    return 0;
}

const void *pt_pool_add(struct pt_pool *pool, const void *data, size_t size)
{
    if (4 * pool->count >= pool->capacity && grow(pool))
        return NULL;
    uint64_t hash = hash_of(data, size);
    struct pt_pooled **slot = probe(pool, hash, data, size);
    if (!*slot) {
        if (!(*slot = malloc(sizeof **slot + size)))
            return NULL;
        **slot = (struct pt_pooled){hash, size, pool->count++};
        memcpy((*slot)->words, data, size);
    }
    return (*slot)->words;
}

const void *pt_pool_find(const struct pt_pool *pool, const void *data, size_t size)
{
    const struct pt_pooled *entry =
        pool->count ? *probe(pool, hash_of(data, size), data, size) : NULL;
    return entry ? entry->words : NULL;
}

size_t pt_pool_number(const void *copy)
{
    const void *entry = (const char *)copy - offsetof(struct pt_pooled, words);
    return ((const struct pt_pooled *)entry)->number;
}

void pt_pool_free(struct pt_pool *pool)
{
    for (size_t i = 0; i < pool->capacity; i++)
        free(pool->slots[i]);
    free(pool->slots);
    *pool = (struct pt_pool){0};
}
