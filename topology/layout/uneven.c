#include "topology/layout/uneven.h"

#include "common/arithmetic.h"

/* From one replica to the next, among a stage's own ranks, where expert groups are runs of ep. */
static int replica_stride(const struct pt_spec *spec)
{
    int stride = 1;
    for (const enum pt_axis *axis = spec->order; *axis != PT_AXIS_DP; axis++)
        stride *= *axis == PT_AXIS_TP   ? spec->degrees.tp
                  : *axis == PT_AXIS_CP ? spec->degrees.cp
                                        : 1;
    return stride;
}

int pt_uneven_block(const struct pt_spec *spec)
{
    int ep = spec->degrees.ep, block = ep / pt_greatest_common_divisor(ep, replica_stride(spec));
    return spec->degrees.dp % block ? spec->degrees.dp : block;
}

static int check_length(const struct pt_spec *spec, const struct pt_partition *partition,
                        enum pt_dimension dimension, struct pt_error *error)
{
    char text[PT_PARTITION_TEXT_SIZE];
    int length = pt_partition_length(partition);
    int degree = dimension == PT_PP ? spec->degrees.pp : spec->degrees.dp;
    if (length == 0 || degree == 0 || length == degree || pt_spec_is_open(spec, dimension))
        return 0;
    const char *name = pt_dimension_name(dimension);
    return pt_refuse(error,
                     "%s=%s has %d entries, and there is one for each %s of %s=%d; use %s=%d, or "
                     "give %d entries, writing 3x4 for four threes",
                     dimension == PT_PP ? "split" : "shares", pt_partition_format(partition, text),
                     length, dimension == PT_PP ? "stage" : "replica", name, degree, name, length,
                     degree);
}

static int check_split(const struct pt_spec *spec, struct pt_error *error)
{
    for (int i = 0; i < spec->split.count; i++)
        if (spec->split.runs[i].value < pt_spec_vpp(spec))
            return pt_refuse(error,
                             "split gives a stage %d layers, too few for vpp=%d chunks; give each "
                             "stage at least %d, or lower vpp",
                             spec->split.runs[i].value, pt_spec_vpp(spec), pt_spec_vpp(spec));
    return check_length(spec, &spec->split, PT_PP, error);
}

static int check_expert_groups(const struct pt_spec *spec, struct pt_error *error)
{
    const struct pt_degrees *degrees = &spec->degrees;
    int block = pt_uneven_block(spec), replica = 0;
    for (int i = 0; i < spec->shares.count && replica % block == 0; i++)
        replica += spec->shares.runs[i].repeat;
    if (replica % block == 0)
        return 0;
    return pt_refuse(error,
                     "shares gives replicas %d and %d unequal work, but ep=%d puts them in one "
                     "expert group, which would deadlock; use ep=%d, or equal shares in each run "
                     "of %d replicas",
                     replica - 1, replica, degrees->ep,
                     pt_greatest_common_divisor(degrees->ep, replica_stride(spec)), block);
}

static int check_shares(const struct pt_spec *spec, struct pt_error *error)
{
    if (check_length(spec, &spec->shares, PT_DP, error))
        return -1;
    if (spec->zero > 1 && (spec->shares.measured || spec->shares.count > 1))
        return pt_refuse(error,
                         "zero=%d makes all replicas meet in every micro-batch, so unequal shares "
                         "would deadlock; use zero=1, or pp with split in place of shares",
                         spec->zero);
    return spec->degrees.dp && !spec->automatic ? check_expert_groups(spec, error) : 0;
}

int pt_uneven_check(const struct pt_spec *spec, struct pt_error *error)
{
    bool split = pt_partition_given(&spec->split), shares = pt_partition_given(&spec->shares);
    if (!split && !shares)
        return 0;
    if (spec->stack && spec->stack != PT_STACK_PENTAD)
        return pt_refuse(error,
                         "%s is for pentad-train, and is not passed on to stack=%s; leave it out",
                         split ? "split" : "shares", pt_stack_name(spec->stack));
    return check_split(spec, error) ? -1 : check_shares(spec, error);
}
