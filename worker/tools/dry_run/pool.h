/* A set of byte strings, each kept once. They are compared in full; a hash only finds them. */
#ifndef PENTAD_WORKER_TOOLS_DRY_RUN_POOL_H
#define PENTAD_WORKER_TOOLS_DRY_RUN_POOL_H

#include <stddef.h>

/* All zeros is empty. */
struct pt_pool {
    struct pt_pooled **slots;
    size_t capacity, count;
};

/*
 * The pool's copy of `data`, which never moves; NULL if memory ran out. `size` is a multiple of 8,
 * and padding counts, so a struct should have none.
 */
const void *pt_pool_add(struct pt_pool *pool, const void *data, size_t size);

/* Likewise, but adds nothing: NULL if there is no copy. */
const void *pt_pool_find(const struct pt_pool *pool, const void *data, size_t size);

/* How many copies its pool had made before this one. */
size_t pt_pool_number(const void *copy);

void pt_pool_free(struct pt_pool *pool);

#endif
