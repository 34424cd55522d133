/* The order of the hosts: those under one switch are neighbours, at every level. */
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "topology/layout/grid.h"
#include "topology/layout/steps.h"

struct entry {
    const struct pt_path *path;
    int host;
    /* Per level, the first host in Slurm's order under this one's switch. Sorting by these and not
     * by switch names keeps Slurm's order wherever the fabric allows, and its first host first. */
    int seniors[PT_MAX_LEVELS];
};

static int compare_paths(const void *left, const void *right)
{
    const struct pt_path *a = ((const struct entry *)left)->path;
    const struct pt_path *b = ((const struct entry *)right)->path;
    int level = pt_path_shared(a, b);
    if (level == a->depth || level == b->depth)
        return a->depth - b->depth;
    return strcmp(a->switches[level], b->switches[level]);
}

static int compare_seniors(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    for (int level = 0; level < PT_MAX_LEVELS; level++)
        if (a->seniors[level] != b->seniors[level])
            return a->seniors[level] - b->seniors[level];
    return a->host - b->host;
}

/* `entries` are sorted by path. A host with no switch at this level stands alone. */
static void find_seniors(struct entry *entries, int count, int level)
{
    for (int first = 0, end; first < count; first = end) {
        int senior = entries[first].host;
        for (end = first + 1;
             end < count && pt_path_shared(entries[first].path, entries[end].path) > level; end++)
            senior = (int)pt_min(senior, entries[end].host);
        for (int i = first; i < end; i++)
            entries[i].seniors[level] = senior;
    }
}

/* Tensor groups lie in consecutive blocks of `span` ranks. How many of those do hosts share? */
static int count_split_blocks(const struct pt_placement *placement, const int *order, int span)
{
    int split = 0, last = -1;
    for (int i = 0, end = 0; i < placement->host_count; i++) {
        end += placement->hosts[order[i]].tasks;
        if (end % span && end / span != last) {
            last = end / span;
            split++;
        }
    }
    return split;
}

/*
 * A host whose tasks are not whole tensor groups shifts the groups of all hosts after it. Such
 * hosts go last if that splits fewer groups, which matters more than any switch.
 */
static int move_ragged_hosts_last(struct pt_placement *placement, struct pt_error *error)
{
    int count = placement->host_count, filled = 0;
    int span = pt_grid_stride(&placement->spec, PT_AXIS_TP) * placement->spec.degrees.tp;
    if (placement->spec.degrees.tp == 1)
        return 0;
    int *moved = calloc(count, sizeof *moved);
    if (!moved)
        return pt_out_of_memory(error);
    for (int ragged = 0; ragged <= 1; ragged++)
        for (int i = 0; i < count; i++)
            if ((placement->hosts[placement->order[i]].tasks % span != 0) == ragged)
                moved[filled++] = placement->order[i];
    if (count_split_blocks(placement, moved, span) <
        count_split_blocks(placement, placement->order, span))
        memcpy(placement->order, moved, count * sizeof *moved);
    free(moved);
    return 0;
}

int pt_order_hosts(struct pt_placement *placement, struct pt_error *error)
{
    int count = placement->host_count;
    struct entry *entries = calloc(count, sizeof *entries);
    if (!entries)
        return pt_out_of_memory(error);
    for (int i = 0; i < count; i++)
        entries[i] = (struct entry){.path = &placement->hosts[i].path, .host = i};

    qsort(entries, count, sizeof *entries, compare_paths);
    for (int level = 0; level < PT_MAX_LEVELS; level++)
        find_seniors(entries, count, level);
    qsort(entries, count, sizeof *entries, compare_seniors);

    for (int i = 0; i < count; i++)
        placement->order[i] = entries[i].host;
    free(entries);
    return move_ragged_hosts_last(placement, error);
}
