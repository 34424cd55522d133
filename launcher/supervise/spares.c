/*
 * Hosts of one type, on one leaf switch and in one rack are interchangeable, so a choice is how
 * many each such pool gives up. Each choice is placed as the launch would place it, and measured.
 * Where there are too many to try, those come first that leave pools in whole multiples of a block.
 */
#include "launcher/supervise/spares.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "topology/placement/crossing.h"

/* A restart waits for this, so a large job gets fewer tries. */
enum { RANKS_TO_PLACE = 1 << 16, FEWEST_TRIES = 6, MOST_TRIES = 64 };

struct host_pool {
    int example; /* one of its hosts */
    int size, spares;
};

/* Compared in this order. */
enum { UNPLACEABLE, LEAVING_DOMAINS, CROSSING_SWITCHES, EARLINESS, CRITERIA };

struct spare_search {
    const struct pt_spare_request *request;
    struct host_pool *pools;
    int pool_count;
    int *pool_of;         /* by host */
    struct pt_host *kept; /* these two are of the choice at hand */
    bool *is_spare;
    uint64_t tried[MOST_TRIES]; /* hashes */
    int tries, most_tries;
    int64_t best[CRITERIA];
    bool *best_spares;
};

static bool are_alike(const struct pt_host *a, const struct pt_host *b)
{
    if (!pt_path_equal(&a->path, &b->path) || a->tasks != b->tasks || a->gpus != b->gpus)
        return false;
    return !a->gpus || (!strcmp(pt_rack_name(a), pt_rack_name(b)) &&
                        !strcmp(a->node->gpus[0].model, b->node->gpus[0].model));
}

static void find_pools(struct spare_search *search)
{
    const struct pt_host *hosts = search->request->hosts;
    for (int host = 0; host < search->request->host_count; host++) {
        int pool = search->pool_count - 1;
        while (pool >= 0 && !are_alike(&hosts[search->pools[pool].example], &hosts[host]))
            pool--;
        if (pool < 0)
            search->pools[pool = search->pool_count++].example = host;
        search->pools[pool].size++;
        search->pool_of[host] = pool;
    }
}

/* Each pool gives up its last hosts. Returns how far from the end they are, in all. */
static int64_t mark_spares(struct spare_search *search)
{
    int count = search->request->host_count;
    int64_t earliness = 0;
    for (int host = count - 1; host >= 0; host--) {
        struct host_pool *pool = &search->pools[search->pool_of[host]];
        search->is_spare[host] = pool->spares > 0;
        pool->spares -= search->is_spare[host];
        earliness += search->is_spare[host] ? count - host : 0;
    }
    for (int host = 0; host < count; host++)
        search->pools[search->pool_of[host]].spares += search->is_spare[host];
    return earliness;
}

static void measure(struct spare_search *search, int64_t cost[CRITERIA])
{
    const struct pt_spare_request *request = search->request;
    int count = 0;
    cost[EARLINESS] = mark_spares(search);
    for (int host = 0; host < request->host_count; host++)
        if (!search->is_spare[host])
            search->kept[count++] = request->hosts[host];

    struct pt_placement placement;
    struct pt_levels levels;
    struct pt_error for_the_launch_to_say;
    cost[UNPLACEABLE] = 1;
    if (pt_place_model(request->spec, request->model, search->kept, count, &placement,
                       &for_the_launch_to_say))
        return;
    if (!pt_levels_measure(&placement, &levels, &for_the_launch_to_say)) {
        cost[UNPLACEABLE] = 0;
        cost[LEAVING_DOMAINS] = levels.leaving[PT_LEVEL_DOMAIN];
        cost[CROSSING_SWITCHES] = levels.leaving[PT_LEVEL_LEAF] + levels.leaving[PT_LEVEL_SPINE];
    }
    pt_placement_free(&placement);
}

static void try_choice(struct spare_search *search)
{
    uint64_t hash = 0;
    for (int pool = 0; pool < search->pool_count; pool++)
        hash = pt_mix64(hash + 1 + (uint64_t)search->pools[pool].spares);
    bool is_new = search->tries < search->most_tries;
    for (int i = 0; is_new && i < search->tries; i++)
        is_new = search->tried[i] != hash;
    if (!is_new)
        return;
    search->tried[search->tries++] = hash;

    int64_t cost[CRITERIA] = {0};
    measure(search, cost);
    int i = 0;
    while (i < CRITERIA - 1 && cost[i] == search->best[i])
        i++;
    if (search->tries > 1 && cost[i] >= search->best[i])
        return;
    memcpy(search->best, cost, sizeof cost);
    memcpy(search->best_spares, search->is_spare, (size_t)search->request->host_count);
}

/* Takes hosts one by one from the pool with the least left over a block, or else the smallest. */
static void try_blocks_of(struct spare_search *search, int block)
{
    struct host_pool *pools = search->pools, *end = pools + search->pool_count;
    for (struct host_pool *pool = pools; pool < end; pool++)
        pool->spares = 0;
    for (int i = 0; i < search->request->spares; i++) {
        struct host_pool *chosen = pools;
        int least = INT32_MAX;
        for (struct host_pool *pool = pools; pool < end; pool++) {
            int left = pool->size - pool->spares, key = left % block ? left % block : block + left;
            if (left > 0 && key <= least) {
                chosen = pool;
                least = key;
            }
        }
        chosen->spares++;
    }
    try_choice(search);
}

/* Shares out `spares` among the pools up to `last`, which have `hosts` between them. */
static void try_all(struct spare_search *search, int last, int spares, int hosts)
{
    if (last < 0) {
        try_choice(search);
        return;
    }
    struct host_pool *pool = &search->pools[last];
    for (pool->spares = (int)pt_min(spares, pool->size);
         pool->spares >= pt_max(spares - (hosts - pool->size), 0) &&
         search->tries < search->most_tries;
         pool->spares--)
        try_all(search, last - 1, spares - pool->spares, hosts - pool->size);
}

static void search_choices(struct spare_search *search)
{
    const struct pt_spare_request *request = search->request;
    int wanted = request->host_count - request->spares;
    int64_t affordable = RANKS_TO_PLACE / ((int64_t)wanted * request->hosts[0].tasks);
    search->most_tries = (int)pt_min(pt_max(affordable, FEWEST_TRIES), MOST_TRIES);
    find_pools(search);
    for (int block = wanted; block >= 1; block--)
        if (wanted % block == 0)
            try_blocks_of(search, block);
    try_all(search, search->pool_count - 1, request->spares, request->host_count);
}

int pt_choose_spares(const struct pt_spare_request *request, bool *is_spare, struct pt_error *error)
{
    size_t count = (size_t)request->host_count;
    struct spare_search search = {.request = request,
                                  .pools = calloc(count, sizeof *search.pools),
                                  .pool_of = calloc(count, sizeof *search.pool_of),
                                  .kept = calloc(count, sizeof *search.kept),
                                  .is_spare = calloc(count, sizeof *search.is_spare)};
    search.best_spares = is_spare;
    bool has_room = search.pools && search.pool_of && search.kept && search.is_spare;
    if (has_room)
        search_choices(&search);
    free(search.pools);
    free(search.pool_of);
    free(search.kept);
    free(search.is_spare);
    return has_room ? 0 : pt_out_of_memory(error);
}
