#include "topology/placement/gpu_types.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "topology/layout/grid.h"

static int compare_gpus(const struct pt_gpu *a, const struct pt_gpu *b)
{
    if (!a || !b)
        return !a - !b;
    if (a->gflops != b->gflops)
        return b->gflops - a->gflops;
    if (a->memory_mib != b->memory_mib)
        return b->memory_mib - a->memory_mib;
    return a->vendor != b->vendor ? (int)a->vendor - (int)b->vendor : strcmp(a->model, b->model);
}

static int compare_types(const void *left, const void *right)
{
    return compare_gpus(((const struct pt_gpu_type *)left)->gpu,
                        ((const struct pt_gpu_type *)right)->gpu);
}

const struct pt_gpu *pt_host_gpu(const struct pt_host *host)
{
    const struct pt_gpu *slowest = NULL;
    for (uint64_t left = host->gpus; left; left &= left - 1) {
        const struct pt_gpu *gpu = &host->node->gpus[__builtin_ctzll(left)];
        if (!slowest || compare_gpus(gpu, slowest) > 0)
            slowest = gpu;
    }
    return slowest;
}

bool pt_same_gpu_type(const struct pt_gpu *a, const struct pt_gpu *b)
{
    if (!a || !b)
        return a == b;
    bool rated_alike = a->gflops && a->gflops == b->gflops && a->memory_mib == b->memory_mib;
    return a->vendor == b->vendor && (rated_alike || !strcmp(a->model, b->model));
}

static bool is_nameless(const struct pt_gpu *gpu)
{
    return gpu && !*gpu->model;
}

/* A GPU that would not tell its name counts as its maker's first type. -1 if there is none. */
static int find_type(const struct pt_gpu_types *types, const struct pt_gpu *gpu)
{
    for (int i = 0; i < types->count; i++) {
        const struct pt_gpu *known = types->types[i].gpu;
        if (pt_same_gpu_type(known, gpu) ||
            (is_nameless(gpu) && known && known->vendor == gpu->vendor))
            return i;
    }
    return -1;
}

int pt_type_of_host(const struct pt_gpu_types *types, const struct pt_host *host)
{
    return types->count == 1 ? 0 : (int)pt_max(find_type(types, pt_host_gpu(host)), 0);
}

static int list_types(const struct pt_host *hosts, int count, bool nameless,
                      struct pt_gpu_types *types, struct pt_error *error)
{
    for (const struct pt_host *host = hosts; host < hosts + count; host++) {
        const struct pt_gpu *gpu = pt_host_gpu(host);
        if (is_nameless(gpu) != nameless || find_type(types, gpu) >= 0)
            continue;
        if (types->count == PT_MOST_GPU_TYPES)
            return pt_refuse(error,
                             "the nodes have over %d GPU types; ask for fewer with --constraint",
                             PT_MOST_GPU_TYPES);
        types->types[types->count++] = (struct pt_gpu_type){.gpu = gpu};
    }
    qsort(types->types, (size_t)types->count, sizeof *types->types, compare_types);
    return 0;
}

int pt_gpu_types_find(const struct pt_host *hosts, int count, struct pt_gpu_types *types,
                      struct pt_error *error)
{
    *types = (struct pt_gpu_types){0};
    if (list_types(hosts, count, false, types, error) ||
        list_types(hosts, count, true, types, error))
        return -1;
    for (const struct pt_host *host = hosts; host < hosts + count; host++) {
        struct pt_gpu_type *type = &types->types[pt_type_of_host(types, host)];
        type->tasks = !type->hosts++ || type->tasks == host->tasks ? host->tasks : 0;
        type->ranks += host->tasks;
    }
    return 0;
}

const char *pt_gpu_type_name(const struct pt_gpu_type *type)
{
    return !type->gpu ? "no GPU" : is_nameless(type->gpu) ? "unnamed GPU" : type->gpu->model;
}

/* Whether the types' GPUs are of more than one maker. */
static bool cross_makers(const struct pt_gpu_types *types)
{
    for (int i = 1; i < types->count; i++)
        if (types->types[i].gpu && types->types[i].gpu->vendor != types->types[0].gpu->vendor)
            return true;
    return false;
}

bool pt_groups_may_mix(const struct pt_gpu_types *types, const struct pt_spec *spec)
{
    return pt_spec_is_foreign(spec) && !cross_makers(types);
}

static int least_common_multiple(int a, int b)
{
    return a / (int)pt_max(1, pt_greatest_common_divisor(a, b)) * b;
}

/* The ranks that must be of one type for the sake of the experts, counted within a stage. */
static int expert_block(const struct pt_spec *spec)
{
    return spec->degrees.ep > 1 ? spec->degrees.ep * pt_spec_etp(spec) : 1;
}

/* The shortest run of ranks that holds only whole tensor, context and expert groups. */
static int grain_of(const struct pt_spec *spec)
{
    const struct pt_degrees *by = &spec->degrees;
    int below = pt_grid_stride(spec, PT_AXIS_PP), grain = expert_block(spec);
    if (below % grain)
        grain = least_common_multiple(grain, below) * by->pp;
    if (by->tp > 1)
        grain = least_common_multiple(grain, pt_grid_stride(spec, PT_AXIS_TP) * by->tp);
    if (by->cp > 1)
        grain = least_common_multiple(grain, pt_grid_stride(spec, PT_AXIS_CP) * by->cp);
    return grain;
}

/* Whether each type's run in a round is a multiple of `unit`, and of whole hosts. */
static bool runs_fit(const struct pt_gpu_types *types, int rounds, int unit)
{
    for (const struct pt_gpu_type *type = types->types; type < types->types + types->count; type++)
        if (type->ranks % ((int64_t)rounds * unit) ||
            (rounds > 1 && (!type->tasks || type->hosts % rounds)))
            return false;
    return true;
}

/* The rounds that give each type whole stages, or whole replicas; 0 if the counts forbid it. */
static int rounds_for(const struct pt_gpu_types *types, const struct pt_spec *spec,
                      enum pt_type_boundary boundary)
{
    const struct pt_degrees *by = &spec->degrees;
    bool stages = boundary == PT_BOUNDARY_STAGES;
    int unit = pt_grid_stride(spec, stages ? PT_AXIS_PP : PT_AXIS_DP);
    int rounds = spec->world / (unit * (stages ? by->pp : by->dp));
    if (!stages) {
        int in_stage = pt_grid_stride(spec, PT_AXIS_PP) < unit ? unit / by->pp : unit;
        unit *= least_common_multiple(in_stage, expert_block(spec)) / in_stage;
    }
    return runs_fit(types, rounds, unit) ? rounds : 0;
}

struct pt_arrangement pt_arrange(const struct pt_gpu_types *types, const struct pt_spec *spec)
{
    if (types->count == 1)
        return (struct pt_arrangement){PT_BOUNDARY_NONE, 1};
    /* Less crosses between stages than between replicas; but shares can only even out replicas. */
    static const enum pt_type_boundary boundaries[] = {PT_BOUNDARY_STAGES, PT_BOUNDARY_REPLICAS};
    for (int i = 0; i < PT_COUNT(boundaries); i++) {
        enum pt_type_boundary boundary = boundaries[i ^ pt_partition_given(&spec->shares)];
        int rounds = rounds_for(types, spec, boundary);
        if (rounds)
            return (struct pt_arrangement){boundary, rounds};
    }
    return (struct pt_arrangement){
        runs_fit(types, 1, grain_of(spec)) ? PT_BOUNDARY_BOTH : PT_BOUNDARY_INSIDE, 1};
}

int pt_type_of_rank(const struct pt_gpu_types *types, const struct pt_spec *spec,
                    struct pt_arrangement arrangement, int rank)
{
    int type = 0, offset = rank % (spec->world / arrangement.rounds);
    while ((offset -= types->types[type].ranks / arrangement.rounds) >= 0)
        type++;
    return type;
}

void pt_shrink_groups(struct pt_spec *spec, int ranks)
{
    struct pt_degrees *by = &spec->degrees;
    spec->etp = pt_greatest_common_divisor(pt_spec_etp(spec), ranks);
    by->tp = pt_greatest_common_divisor(by->tp, ranks);
    by->cp = pt_greatest_common_divisor(by->cp, ranks / by->tp);
    by->ep = pt_greatest_common_divisor(by->ep, ranks / spec->etp);
    by->dp = spec->world / (by->tp * by->cp * by->pp);
}

int pt_refuse_mixed_groups(const struct pt_gpu_types *types, const struct pt_spec *spec,
                           struct pt_error *error)
{
    const struct pt_gpu_type *odd = types->types;
    int grain = (int)pt_max(1, grain_of(spec));
    while (odd->ranks % grain == 0 && odd + 1 < types->types + types->count)
        odd++;
    int common = 0;
    for (int i = 0; i < types->count; i++)
        common = pt_greatest_common_divisor(common, types->types[i].ranks);
    struct pt_spec fixed = *spec;
    pt_shrink_groups(&fixed, common);
    const struct pt_degrees *by = &fixed.degrees;
    char more[64] = "";
    if (by->ep > 1 && pt_spec_etp(spec) > 1)
        pt_append(more, sizeof more, ",etp=%d", fixed.etp);
    if (spec->order[0] != PT_AXIS_TP || spec->order[1] != PT_AXIS_CP ||
        spec->order[2] != PT_AXIS_DP)
        pt_append(more, sizeof more, ",order=tp-cp-dp-pp");
    return pt_refuse(error,
                     "tp=%d,cp=%d,ep=%d would mix GPU types in a group: whole groups take %d "
                     "ranks, and the job has %d on %s; use dp=%d,tp=%d,cp=%d,pp=%d,ep=%d%s, or a "
                     "multiple of %d ranks of each type",
                     spec->degrees.tp, spec->degrees.cp, spec->degrees.ep, grain, odd->ranks,
                     pt_gpu_type_name(odd), by->dp, by->tp, by->cp, by->pp, by->ep, more, grain);
}
