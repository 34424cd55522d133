/*
 * The order of a host's GPUs. It is PCI order, except that heavy groups are kept inside a link
 * domain, and that a host with GPUs to spare uses those on its peers' rails.
 */
#include "common/arithmetic.h"
#include "topology/placement/placement.h"

/* The usable GPUs of one link domain. */
struct gpu_pool {
    uint64_t gpus, tasks;
    int room; /* how many GPUs are not yet promised to a task */
};

struct seating {
    const struct pt_placement *placement;
    const struct pt_flows *flows;
    const struct pt_host *host;
    int first_rank, count; /* of the tasks that get a GPU to themselves */
    const int *popularity; /* by GPU: how many hosts may use the one in that position */
    uint64_t waiting;      /* tasks */
    int pool_count;
    struct gpu_pool pools[PT_MAX_GPUS];
};

static int count_bits(uint64_t set)
{
    return __builtin_popcountll(set);
}

static int take_first(uint64_t *set)
{
    int first = __builtin_ctzll(*set);
    *set &= ~pt_bit(first);
    return first;
}

static int most_popular(const struct seating *seating, uint64_t gpus)
{
    int best = take_first(&gpus);
    while (gpus) {
        int gpu = take_first(&gpus);
        if (seating->popularity[gpu] > seating->popularity[best])
            best = gpu;
    }
    return best;
}

static bool has_spare_gpus(const struct pt_host *host)
{
    return host->tasks < count_bits(host->gpus);
}

/* A GPU with unknown links is a pool of its own. If no two are linked, all are one pool. */
static void find_pools(struct seating *seating)
{
    const struct pt_gpu *gpus = seating->host->node->gpus;
    uint64_t usable = seating->host->gpus;
    for (uint64_t left = usable; left;) {
        int first =
            has_spare_gpus(seating->host) ? most_popular(seating, left) : __builtin_ctzll(left);
        uint64_t members = pt_bit(first);
        for (uint64_t others = left; others && gpus[first].domain != PT_UNKNOWN_DOMAIN;) {
            int other = take_first(&others);
            members |= gpus[other].domain == gpus[first].domain ? pt_bit(other) : 0;
        }
        left &= ~members;
        seating->pools[seating->pool_count++] =
            (struct gpu_pool){.gpus = members, .room = count_bits(members)};
    }
    if (seating->pool_count == count_bits(usable)) {
        seating->pools[0] = (struct gpu_pool){.gpus = usable, .room = seating->pool_count};
        seating->pool_count = 1;
    }
}

/* The host's tasks that are in the tensor group of `task`. */
static uint64_t tensor_group(const struct seating *seating, int task)
{
    const struct pt_spec *spec = &seating->placement->spec;
    int stride = pt_grid_stride(spec, PT_AXIS_TP);
    int before = pt_grid_coordinates(spec, seating->first_rank + task).tp;
    uint64_t tasks = 0;
    for (int other = task % stride; other < seating->count; other += stride) {
        int position = before + (other - task) / stride;
        if (position >= 0 && position < spec->degrees.tp)
            tasks |= pt_bit(other);
    }
    return tasks;
}

/* Adds to each task's `pull` its traffic with `tasks`. */
static void add_pull(const struct seating *seating, uint64_t tasks, int64_t pull[PT_MAX_GPUS])
{
    while (tasks) {
        struct pt_flow list[PT_MAX_FLOWS];
        int rank = seating->first_rank + take_first(&tasks);
        for (int i = pt_flows_of(seating->flows, rank, list); i--;) {
            int task = list[i].peer - seating->first_rank;
            if (task >= 0 && task < seating->count)
                pull[task] += list[i].weight;
        }
    }
}

static void seat(struct seating *seating, struct gpu_pool *pool, uint64_t tasks)
{
    pool->tasks |= tasks;
    pool->room -= count_bits(tasks);
    seating->waiting &= ~tasks;
}

/* Fills a pool with whole tensor groups, each the one that talks most with those before it. */
static void seat_whole_groups(struct seating *seating, struct gpu_pool *pool,
                              const uint64_t *groups)
{
    int tp = seating->placement->spec.degrees.tp;
    int64_t pull[PT_MAX_GPUS] = {0};
    while (pool->room >= tp) {
        int best = -1;
        for (uint64_t left = seating->waiting; left;) {
            int task = take_first(&left);
            if (count_bits(groups[task]) == tp && (best < 0 || pull[task] > pull[best]))
                best = task;
        }
        if (best < 0)
            return;
        seat(seating, pool, groups[best]);
        add_pull(seating, groups[best], pull);
    }
}

/* The first pool with room for `size` tasks; failing that, the one with the most. */
static struct gpu_pool *find_room(struct seating *seating, int size)
{
    struct gpu_pool *best = seating->pools;
    for (int i = 1; i < seating->pool_count && best->room < size; i++)
        if (seating->pools[i].room > best->room)
            best = &seating->pools[i];
    return best;
}

/* Whole groups choose first: the others leave their links in any case. */
static void seat_tasks(struct seating *seating)
{
    uint64_t groups[PT_MAX_GPUS] = {0};
    for (int task = 0; task < seating->count; task++)
        groups[task] = tensor_group(seating, task);
    for (int i = 0; i < seating->pool_count; i++)
        seat_whole_groups(seating, &seating->pools[i], groups);
    while (seating->waiting) {
        uint64_t tasks = groups[__builtin_ctzll(seating->waiting)] & seating->waiting;
        struct gpu_pool *pool = find_room(seating, count_bits(tasks));
        while (tasks && pool->room)
            seat(seating, pool, pt_bit(take_first(&tasks)));
    }
}

/* By GPU: the task's traffic with peers that are already in that position; then its popularity. */
static void weigh_rails(const struct seating *seating, int task, int64_t gain[PT_MAX_GPUS])
{
    const struct pt_placement *placement = seating->placement;
    struct pt_flow list[PT_MAX_FLOWS];
    for (int gpu = 0; gpu < PT_MAX_GPUS; gpu++)
        gain[gpu] = seating->popularity[gpu];
    for (int i = pt_flows_of(seating->flows, seating->first_rank + task, list); i--;) {
        const struct pt_placed_rank *peer = &placement->ranks[list[i].peer];
        const struct pt_placed_host *placed = &placement->placed[peer->host];
        if (placed->gpu_count)
            gain[placed->gpus[peer->local_rank % placed->gpu_count]] +=
                (int64_t)list[i].weight * placement->host_count * PT_MAX_GPUS;
    }
}

/* The GPUs of the pool that gain most, if its tasks take them in PCI order. */
static uint64_t choose_gpus(const struct seating *seating, struct gpu_pool pool)
{
    /* Entry k: the best for the tasks so far, among the pool's GPUs up to the k-th spare one. */
    struct choice {
        int64_t gain;
        uint64_t gpus;
    } best[PT_MAX_GPUS + 1] = {0};
    for (; pool.tasks; take_first(&pool.gpus)) {
        int64_t gain[PT_MAX_GPUS];
        weigh_rails(seating, take_first(&pool.tasks), gain);
        uint64_t left = pool.gpus;
        for (int k = 0; k <= pool.room; k++) {
            int gpu = take_first(&left);
            best[k] = (struct choice){best[k].gain + gain[gpu], best[k].gpus | pt_bit(gpu)};
            if (k && best[k - 1].gain >= best[k].gain)
                best[k] = best[k - 1];
        }
    }
    return best[pool.room].gpus;
}

/* Inside a domain, ranks follow PCI order: NCCL's NVLS path has misordered results otherwise. */
static void hand_out(const struct seating *seating, struct pt_placed_host *placed)
{
    uint64_t spare = seating->host->gpus;
    for (int i = 0; i < seating->pool_count; i++) {
        struct gpu_pool pool = seating->pools[i];
        uint64_t chosen = pool.room ? choose_gpus(seating, pool) : pool.gpus;
        spare &= ~chosen;
        while (pool.tasks)
            placed->gpus[take_first(&pool.tasks)] = (uint8_t)take_first(&chosen);
    }
    placed->gpu_count = seating->count;
    while (spare)
        placed->gpus[placed->gpu_count++] = (uint8_t)take_first(&spare);
}

static void order_host(struct pt_placement *placement, const struct pt_flows *flows, int host,
                       const int popularity[PT_MAX_GPUS])
{
    struct seating seating = {.placement = placement,
                              .flows = flows,
                              .popularity = popularity,
                              .host = &placement->hosts[host],
                              .first_rank = placement->placed[host].first_rank};
    seating.count = (int)pt_min(seating.host->tasks, count_bits(seating.host->gpus));
    seating.waiting = pt_first_bits(seating.count);
    find_pools(&seating);
    if (seating.pool_count == 1)
        seat(&seating, seating.pools, seating.waiting);
    else
        seat_tasks(&seating);
    hand_out(&seating, &placement->placed[host]);
}

void pt_order_gpus(struct pt_placement *placement, const struct pt_flows *flows)
{
    int popularity[PT_MAX_GPUS] = {0};
    for (int host = 0; host < placement->host_count; host++)
        for (uint64_t left = placement->hosts[host].gpus; left;)
            popularity[take_first(&left)]++;

    /* Hosts that have no choice of GPUs set the rails for those that have. */
    for (int spare = 0; spare <= 1; spare++) {
        for (int position = 0; position < placement->host_count; position++) {
            const struct pt_host *host = &placement->hosts[placement->order[position]];
            if (host->gpus && has_spare_gpus(host) == spare)
                order_host(placement, flows, placement->order[position], popularity);
        }
    }
}
