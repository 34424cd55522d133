#include "topology/layout/grid.h"

#include "common/arithmetic.h"

static int *along(struct pt_degrees *degrees, enum pt_axis axis)
{
    int *const fields[PT_AXIS_COUNT] = {&degrees->tp, &degrees->cp, &degrees->dp, &degrees->pp};
    return fields[axis];
}

static int degree(const struct pt_spec *spec, enum pt_axis axis)
{
    struct pt_degrees degrees = spec->degrees;
    return *along(&degrees, axis);
}

int pt_grid_stride(const struct pt_spec *spec, enum pt_axis axis)
{
    int product = 1;
    for (int i = 0; i < PT_AXIS_COUNT && spec->order[i] != axis; i++)
        product *= degree(spec, spec->order[i]);
    return product;
}

/* Counts the ranks of one stage in ascending order: the rank with its pipeline digit taken out. */
static int index_in_stage(const struct pt_spec *spec, int rank)
{
    int below = pt_grid_stride(spec, PT_AXIS_PP);
    return rank % below + rank / (below * spec->degrees.pp) * below;
}

static int rank_in_stage(const struct pt_spec *spec, int stage, int index)
{
    int below = pt_grid_stride(spec, PT_AXIS_PP);
    return index % below + (stage + index / below * spec->degrees.pp) * below;
}

struct pt_degrees pt_grid_coordinates(const struct pt_spec *spec, int rank)
{
    struct pt_degrees coordinates = {.ep = index_in_stage(spec, rank) / pt_spec_etp(spec) %
                                           spec->degrees.ep};
    for (int i = 0; i < PT_AXIS_COUNT; i++) {
        int size = degree(spec, spec->order[i]);
        *along(&coordinates, spec->order[i]) = rank % size;
        rank /= size;
    }
    return coordinates;
}

int pt_grid_rank(const struct pt_spec *spec, const struct pt_degrees *coordinates)
{
    struct pt_degrees digits = *coordinates;
    int rank = 0;
    for (int i = PT_AXIS_COUNT - 1; i >= 0; i--)
        rank = rank * degree(spec, spec->order[i]) + *along(&digits, spec->order[i]);
    return rank;
}

static int dense_members(int rank, int step, int size, int *members)
{
    int first = rank - rank / step % size * step;
    for (int i = 0; i < size; i++)
        members[i] = first + i * step;
    return size;
}

/* The group of `size` ranks whose indices in the stage are `step` apart. */
static int expert_members(const struct pt_spec *spec, int rank, int step, int size, int *members)
{
    int index = index_in_stage(spec, rank), stage = pt_grid_coordinates(spec, rank).pp;
    int first = index - index / step % size * step;
    for (int i = 0; i < size; i++)
        members[i] = rank_in_stage(spec, stage, first + i * step);
    return size;
}

int pt_grid_shard_run(const struct pt_spec *spec, enum pt_grid_group group)
{
    if (group == PT_GRID_EDP)
        return pt_spec_expert_shards(spec);
    int shards = pt_spec_dense_shards(spec);
    if (pt_grid_stride(spec, PT_AXIS_CP) <= pt_grid_stride(spec, PT_AXIS_DP))
        shards /= pt_greatest_common_divisor(shards, spec->degrees.cp);
    return pt_greatest_common_divisor(shards, spec->degrees.dp);
}

int pt_grid_members(const struct pt_spec *spec, int rank, enum pt_grid_group group, int *members)
{
    static const enum pt_axis axes[] = {[PT_GRID_TP] = PT_AXIS_TP,
                                        [PT_GRID_CP] = PT_AXIS_CP,
                                        [PT_GRID_DP] = PT_AXIS_DP,
                                        [PT_GRID_PP] = PT_AXIS_PP};
    int etp = pt_spec_etp(spec), ep = spec->degrees.ep;
    int edp = pt_stage_size(&spec->degrees) / (etp * ep), run = 1;
    if (group >= PT_GRID_DP_SHARDS)
        run = pt_grid_shard_run(spec, group >= PT_GRID_EDP_SHARDS ? PT_GRID_EDP : PT_GRID_DP);
    switch (group) {
    case PT_GRID_ETP:
        return expert_members(spec, rank, 1, etp, members);
    case PT_GRID_EP:
        return expert_members(spec, rank, etp, ep, members);
    case PT_GRID_EDP_SHARDS:
        return expert_members(spec, rank, etp * ep, run, members);
    case PT_GRID_EDP:
    case PT_GRID_EDP_COPIES:
        return expert_members(spec, rank, etp * ep * run, edp / run, members);
    case PT_GRID_DP_SHARDS:
        return dense_members(rank, pt_grid_stride(spec, PT_AXIS_DP), run, members);
    case PT_GRID_DP_COPIES:
        return dense_members(rank, pt_grid_stride(spec, PT_AXIS_DP) * run,
                             (int)pt_max(spec->degrees.dp / run, 1), members);
    default:
        return dense_members(rank, pt_grid_stride(spec, axes[group]), degree(spec, axes[group]),
                             members);
    }
}
