/* Finds where another allocation would have served better, and how to ask Slurm for it. */
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "topology/placement/crossing.h"
#include "topology/placement/steps.h"

/* The most tasks of any host. */
static int full_host(const struct pt_placement *placement)
{
    int64_t tasks = 1;
    for (int i = 0; i < placement->host_count; i++)
        tasks = pt_max(tasks, placement->hosts[i].tasks);
    return (int)tasks;
}

/* The fewest whole hosts that hold whole groups. */
static int segment_of(const struct pt_placement *placement, const struct pt_groups *groups)
{
    int span = pt_group_span(groups), tasks = full_host(placement);
    return span / pt_greatest_common_divisor(span, tasks);
}

/* How many hosts a rack holds: what their hardware says, or else the most seen in one. */
static int rack_size(const struct pt_placement *placement, int *members)
{
    int64_t size = 0;
    for (int i = 0; i < placement->host_count; i++) {
        int rack = placement->placed[i].rack;
        if (rack != PT_NO_RACK)
            size = pt_max(pt_max(size, placement->hosts[i].node->rack_nodes), ++members[rack]);
    }
    return (int)size;
}

static int review_rack_groups(struct pt_placement *placement, const struct pt_groups *groups,
                              int rack_nodes, struct pt_error *error)
{
    static const char *const keys[PT_GROUP_KINDS] = {
        [PT_GRID_TP] = "tp", [PT_GRID_EP] = "ep", [PT_GRID_ETP] = "etp"};
    const char *key = keys[groups->kind];
    struct pt_crossing crossing = {0};
    if (key && pt_crossing_measure(placement, groups->kind, &crossing, error))
        return -1;
    int split = pt_crossing_count(&crossing, PT_LINK_LEAF), segment = segment_of(placement, groups);
    if (split && segment <= rack_nodes)
        pt_warn(&placement->warnings,
                "%s=%d leaves its NVLink rack in %d of %d groups; ask for --segment=%d", key,
                groups->size, split, crossing.groups, segment);
    else if (split)
        pt_warn(&placement->warnings,
                "%s=%d leaves its NVLink rack in %d of %d groups, as whole groups take %d nodes "
                "and a rack has %d; use a smaller %s, or another order=",
                key, groups->size, split, crossing.groups, segment, rack_nodes, key);
    return 0;
}

static int review_racks(struct pt_placement *placement, const struct pt_flows *flows,
                        struct pt_error *error)
{
    for (int i = 0; i < placement->host_count && placement->host_count > 1; i++) {
        const struct pt_host *host = &placement->hosts[i];
        if (host->gpus && host->node->rack_nodes && placement->placed[i].rack == PT_NO_RACK) {
            pt_warn(&placement->warnings,
                    "the NVLink rack of %s is unknown, so groups may straddle racks; give Slurm a "
                    "block topology with one block for each rack",
                    host->name);
            break;
        }
    }
    int *members = calloc((unsigned)placement->host_count, sizeof *members);
    if (!members)
        return pt_out_of_memory(error);
    int rack_nodes = rack_size(placement, members);
    free(members);
    for (int i = 0; i < flows->count && rack_nodes; i++)
        if (review_rack_groups(placement, &flows->groups[i], rack_nodes, error))
            return -1;
    return 0;
}

static int compare_leaves(const void *left, const void *right)
{
    return pt_path_compare(*(const struct pt_path *const *)left,
                           *(const struct pt_path *const *)right);
}

/* Counts the leaf switches in use, and the hosts under the fullest. */
static int count_leaves(const struct pt_placement *placement, int *leaves, int *fullest,
                        struct pt_error *error)
{
    typedef const struct pt_path *path_pointer;
    int count = placement->host_count;
    path_pointer *paths = calloc((unsigned)count, sizeof(path_pointer));
    if (!paths)
        return pt_out_of_memory(error);
    for (int i = 0; i < count; i++)
        paths[i] = &placement->hosts[i].path;
    qsort(paths, count, sizeof(path_pointer), compare_leaves);
    *leaves = *fullest = 0;
    for (int first = 0, end = 0; first < count; first = end, ++*leaves) {
        while (end < count && pt_path_equal(paths[first], paths[end]))
            end++;
        *fullest = (int)pt_max(*fullest, end - first);
    }
    free(paths);
    return 0;
}

/* Under a block topology: names the segment for the heaviest groups that are split needlessly. */
static int suggest_segment(struct pt_placement *placement, const struct pt_flows *flows,
                           int fullest, struct pt_error *error)
{
    for (int i = 0; i < flows->count; i++) {
        struct pt_crossing crossing;
        int segment = segment_of(placement, &flows->groups[i]);
        if (segment == 1 || segment > fullest)
            continue;
        if (pt_crossing_measure(placement, flows->groups[i].kind, &crossing, error))
            return -1;
        int split = pt_crossing_count(&crossing, PT_LINK_SPINE);
        if (!split)
            continue;
        pt_warn(&placement->notes,
                "%d of %d groups of %d ranks span blocks; --segment=%d would keep each in one",
                split, crossing.groups, crossing.size, segment);
        break;
    }
    return 0;
}

static int review_switches(struct pt_placement *placement, const struct pt_flows *flows,
                           struct pt_error *error)
{
    int count = placement->host_count, leaves, fullest;
    for (int i = 0; i < count; i++)
        if (!placement->hosts[i].path.depth)
            return 0;
    if (count_leaves(placement, &leaves, &fullest, error))
        return -1;
    /* Slurm takes --segment with blocks, and --switches with a tree. */
    if (*placement->hosts[0].path.block)
        return suggest_segment(placement, flows, fullest, error);

    /* Only the job's own hosts are known, but any leaf switch has room for two. */
    int enough = (int)pt_ceil_div(count, pt_max(fullest, 2));
    if (enough < leaves && placement->placed[0].rack == PT_NO_RACK)
        pt_warn(&placement->notes,
                "the %d nodes are spread over %d leaf switches; ask for --switches=%d", count,
                leaves, enough);
    return 0;
}

int pt_review_allocation(struct pt_placement *placement, const struct pt_flows *flows,
                         struct pt_error *error)
{
    return review_racks(placement, flows, error) ? -1 : review_switches(placement, flows, error);
}
