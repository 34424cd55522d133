/* What a spec implies where it is silent. */
#include "topology/layout/spec.h"

bool pt_spec_is_open(const struct pt_spec *spec, enum pt_dimension dimension)
{
    return spec->automatic && !spec->given[dimension];
}

int pt_spec_etp(const struct pt_spec *spec)
{
    bool follows_tp = spec->stack == PT_STACK_MEGATRON || spec->stack == PT_STACK_DEEPSPEED;
    return spec->etp ? spec->etp : follows_tp ? spec->degrees.tp : 1;
}

int pt_spec_vpp(const struct pt_spec *spec)
{
    return spec->vpp ? spec->vpp : spec->schedule == PT_SCHEDULE_INTERLEAVED ? 2 : 1;
}

enum pt_schedule_kind pt_spec_schedule(const struct pt_spec *spec)
{
    if (spec->schedule)
        return spec->schedule;
    return spec->vpp > 1 ? PT_SCHEDULE_INTERLEAVED : PT_SCHEDULE_1F1B;
}

bool pt_spec_etp_in_doubt(const struct pt_spec *spec)
{
    return spec->degrees.tp > 1 && spec->degrees.ep > 1 && !spec->etp && !spec->stack;
}

bool pt_spec_is_foreign(const struct pt_spec *spec)
{
    if (spec->stack)
        return spec->stack != PT_STACK_PENTAD;
    return spec->other_program && !pt_partition_given(&spec->split) &&
           !pt_partition_given(&spec->shares);
}

const char *pt_spec_dtype_name(const struct pt_spec *spec)
{
    return spec->fp8 ? "fp8" : pt_dtype_name(spec->dtype);
}

const char *pt_stack_name(enum pt_stack stack)
{
    static const char *const names[PT_STACK_COUNT] = {
        "", "pentad", "megatron", "torchtitan", "deepspeed", "jax", "lightning"};
    return names[stack];
}
