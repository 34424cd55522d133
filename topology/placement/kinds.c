#include "topology/placement/kinds.h"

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

static int compare_kinds(const void *left, const void *right)
{
    return compare_gpus(((const struct pt_gpu_kind *)left)->gpu,
                        ((const struct pt_gpu_kind *)right)->gpu);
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

bool pt_same_kind(const struct pt_gpu *a, const struct pt_gpu *b)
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

/* A GPU that would not tell its name counts as its maker's first kind. -1 if there is none. */
static int find_kind(const struct pt_gpu_kinds *kinds, const struct pt_gpu *gpu)
{
    for (int i = 0; i < kinds->count; i++) {
        const struct pt_gpu *known = kinds->kinds[i].gpu;
        if (pt_same_kind(known, gpu) || (is_nameless(gpu) && known && known->vendor == gpu->vendor))
            return i;
    }
    return -1;
}

int pt_kind_of_host(const struct pt_gpu_kinds *kinds, const struct pt_host *host)
{
    return kinds->count == 1 ? 0 : (int)pt_max(find_kind(kinds, pt_host_gpu(host)), 0);
}

static int list_kinds(const struct pt_host *hosts, int count, bool nameless,
                      struct pt_gpu_kinds *kinds, struct pt_error *error)
{
    for (const struct pt_host *host = hosts; host < hosts + count; host++) {
        const struct pt_gpu *gpu = pt_host_gpu(host);
        if (is_nameless(gpu) != nameless || find_kind(kinds, gpu) >= 0)
            continue;
        if (kinds->count == PT_MOST_KINDS)
            return pt_refuse(error,
                             "the nodes have over %d kinds of GPU; ask for fewer with --constraint",
                             PT_MOST_KINDS);
        kinds->kinds[kinds->count++] = (struct pt_gpu_kind){.gpu = gpu};
    }
    qsort(kinds->kinds, (size_t)kinds->count, sizeof *kinds->kinds, compare_kinds);
    return 0;
}

int pt_gpu_kinds_find(const struct pt_host *hosts, int count, struct pt_gpu_kinds *kinds,
                      struct pt_error *error)
{
    *kinds = (struct pt_gpu_kinds){0};
    if (list_kinds(hosts, count, false, kinds, error) ||
        list_kinds(hosts, count, true, kinds, error))
        return -1;
    for (const struct pt_host *host = hosts; host < hosts + count; host++) {
        struct pt_gpu_kind *kind = &kinds->kinds[pt_kind_of_host(kinds, host)];
        kind->tasks = !kind->hosts++ || kind->tasks == host->tasks ? host->tasks : 0;
        kind->ranks += host->tasks;
    }
    return 0;
}

const char *pt_kind_name(const struct pt_gpu_kind *kind)
{
    return !kind->gpu ? "no GPU" : is_nameless(kind->gpu) ? "unnamed GPU" : kind->gpu->model;
}

bool pt_gpu_kinds_cross_makers(const struct pt_gpu_kinds *kinds)
{
    for (int i = 1; i < kinds->count; i++)
        if (kinds->kinds[i].gpu && kinds->kinds[i].gpu->vendor != kinds->kinds[0].gpu->vendor)
            return true;
    return false;
}

bool pt_groups_may_mix(const struct pt_gpu_kinds *kinds, const struct pt_spec *spec)
{
    return pt_spec_is_foreign(spec) && !pt_gpu_kinds_cross_makers(kinds);
}

static int least_common_multiple(int a, int b)
{
    return a / (int)pt_max(1, pt_greatest_common_divisor(a, b)) * b;
}

/* The ranks that must be of one kind for the sake of the experts, counted within a stage. */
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

/* Whether each kind's run in a round is a multiple of `unit`, and of whole hosts. */
static bool runs_fit(const struct pt_gpu_kinds *kinds, int rounds, int unit)
{
    for (const struct pt_gpu_kind *kind = kinds->kinds; kind < kinds->kinds + kinds->count; kind++)
        if (kind->ranks % ((int64_t)rounds * unit) ||
            (rounds > 1 && (!kind->tasks || kind->hosts % rounds)))
            return false;
    return true;
}

/* The rounds that give each kind whole stages, or whole replicas; 0 if the counts forbid it. */
static int rounds_for(const struct pt_gpu_kinds *kinds, const struct pt_spec *spec,
                      enum pt_meeting meeting)
{
    const struct pt_degrees *by = &spec->degrees;
    bool stages = meeting == PT_MEET_STAGES;
    int unit = pt_grid_stride(spec, stages ? PT_AXIS_PP : PT_AXIS_DP);
    int rounds = spec->world / (unit * (stages ? by->pp : by->dp));
    if (!stages) {
        int in_stage = pt_grid_stride(spec, PT_AXIS_PP) < unit ? unit / by->pp : unit;
        unit *= least_common_multiple(in_stage, expert_block(spec)) / in_stage;
    }
    return runs_fit(kinds, rounds, unit) ? rounds : 0;
}

struct pt_arrangement pt_arrange(const struct pt_gpu_kinds *kinds, const struct pt_spec *spec)
{
    if (kinds->count == 1)
        return (struct pt_arrangement){PT_MEET_NOWHERE, 1};
    /* Less crosses between stages than between replicas; but shares can only even out replicas. */
    static const enum pt_meeting meetings[] = {PT_MEET_STAGES, PT_MEET_REPLICAS};
    for (int i = 0; i < PT_COUNT(meetings); i++) {
        enum pt_meeting meeting = meetings[i ^ pt_partition_given(&spec->shares)];
        int rounds = rounds_for(kinds, spec, meeting);
        if (rounds)
            return (struct pt_arrangement){meeting, rounds};
    }
    return (struct pt_arrangement){
        runs_fit(kinds, 1, grain_of(spec)) ? PT_MEET_BOTH : PT_MEET_INSIDE, 1};
}

int pt_kind_of_rank(const struct pt_gpu_kinds *kinds, const struct pt_spec *spec,
                    struct pt_arrangement arrangement, int rank)
{
    int kind = 0, offset = rank % (spec->world / arrangement.rounds);
    while ((offset -= kinds->kinds[kind].ranks / arrangement.rounds) >= 0)
        kind++;
    return kind;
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

int pt_refuse_kinds(const struct pt_gpu_kinds *kinds, const struct pt_spec *spec,
                    struct pt_error *error)
{
    const struct pt_gpu_kind *odd = kinds->kinds;
    int grain = (int)pt_max(1, grain_of(spec));
    while (odd->ranks % grain == 0 && odd + 1 < kinds->kinds + kinds->count)
        odd++;
    int common = 0;
    for (int i = 0; i < kinds->count; i++)
        common = pt_greatest_common_divisor(common, kinds->kinds[i].ranks);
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
                     "tp=%d,cp=%d,ep=%d would mix kinds of device in a group: whole groups take %d "
                     "ranks, and the job has %d on %s; use dp=%d,tp=%d,cp=%d,pp=%d,ep=%d%s, or a "
                     "multiple of %d ranks of each kind",
                     spec->degrees.tp, spec->degrees.cp, spec->degrees.ep, grain, odd->ranks,
                     pt_kind_name(odd), by->dp, by->tp, by->cp, by->pp, by->ep, more, grain);
}
