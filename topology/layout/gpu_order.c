/* The order of a host's GPUs: PCI order, except where that would split a tensor group's links. */
#include "common/arithmetic.h"
#include "topology/layout/grid.h"
#include "topology/layout/steps.h"

/* The usable GPUs of one link domain. A GPU with unknown links is a pool of its own. */
struct pool {
    uint64_t gpus;
    int room; /* how many are not yet promised to a task */
};

struct seating {
    int pool_count;
    struct pool pools[PT_MAX_GPUS];
    int pool_of[PT_MAX_GPUS]; /* by task */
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

static void find_pools(const struct pt_host *host, struct seating *seating)
{
    const struct pt_gpu *gpus = host->node->gpus;
    for (uint64_t left = host->gpus; left;) {
        int first = take_first(&left);
        uint64_t members = pt_bit(first);
        for (int i = first; gpus[first].domain != PT_UNKNOWN_DOMAIN && i < PT_MAX_GPUS; i++)
            if (left & pt_bit(i) && gpus[i].domain == gpus[first].domain)
                members |= pt_bit(i);
        left &= ~members;
        seating->pools[seating->pool_count++] = (struct pool){members, count_bits(members)};
    }
}

/* The first pool with room for `size` tasks; failing that, the one with the most. */
static struct pool *find_room(struct seating *seating, int size)
{
    struct pool *best = seating->pools;
    for (int i = 1; i < seating->pool_count && best->room < size; i++)
        if (seating->pools[i].room > best->room)
            best = &seating->pools[i];
    return best;
}

static void seat_group(struct seating *seating, uint64_t tasks)
{
    while (tasks) {
        struct pool *pool = find_room(seating, count_bits(tasks));
        for (; tasks && pool->room; pool->room--)
            seating->pool_of[take_first(&tasks)] = (int)(pool - seating->pools);
    }
}

/* The tasks of this host, out of `count`, that are in the tensor group of `task`. */
static uint64_t tensor_group(const struct pt_spec *spec, int first_rank, int count, int task)
{
    int stride = pt_grid_stride(spec, PT_AXIS_TP), tp = spec->degrees.tp;
    int before = pt_grid_coordinates(spec, first_rank + task).tp;
    uint64_t tasks = 0;
    for (int other = task % stride; other < count; other += stride) {
        int position = before + (other - task) / stride;
        if (position >= 0 && position < tp)
            tasks |= pt_bit(other);
    }
    return tasks;
}

/* Whole groups choose first: one that goes on to another host leaves its links in any case. */
static void seat_tasks(const struct pt_spec *spec, int first_rank, int count,
                       struct seating *seating)
{
    uint64_t seated = 0;
    for (int whole = 1; whole >= 0; whole--) {
        for (int task = 0; task < count; task++) {
            uint64_t group = tensor_group(spec, first_rank, count, task);
            if (seated & group || (count_bits(group) == spec->degrees.tp) != whole)
                continue;
            seat_group(seating, group);
            seated |= group;
        }
    }
}

void pt_order_gpus(struct pt_placement *placement, int host)
{
    struct pt_placed_host *placed = &placement->placed[host];
    uint64_t left = placement->hosts[host].gpus;
    struct seating seating = {0};
    find_pools(&placement->hosts[host], &seating);

    /* With one domain, or no links at all, every order is as good as PCI order. */
    if (seating.pool_count > 1 && seating.pool_count < count_bits(left)) {
        int count = (int)pt_min(placement->hosts[host].tasks, count_bits(left));
        seat_tasks(&placement->spec, placed->first_rank, count, &seating);
        for (int task = 0; task < count; task++) {
            int gpu = take_first(&seating.pools[seating.pool_of[task]].gpus);
            placed->gpus[placed->gpu_count++] = (uint8_t)gpu;
            left &= ~pt_bit(gpu);
        }
    }
    while (left)
        placed->gpus[placed->gpu_count++] = (uint8_t)take_first(&left);
}
