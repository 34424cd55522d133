#include "topology/placement/flows.h"

#include <stdlib.h>

#include "common/arithmetic.h"

/* Round figures for a large transformer. Those of experts count only where ep is above 1. */
static const struct pt_traffic usual = {
    .tp = 128, .etp = 64, .ep = 32, .cp = 8, .dp = 4, .edp = 4, .pp = 1};

/*
 * Under shard=N, what a data group of `size` would send once a step stays within each run, from
 * ZeRO-2 on for every micro-batch. Only a shard's part of it goes across.
 */
static void divide_data(const struct pt_spec *spec, int64_t *sent, enum pt_grid_group whole,
                        int size)
{
    enum pt_grid_group shards = whole == PT_GRID_DP ? PT_GRID_DP_SHARDS : PT_GRID_EDP_SHARDS;
    enum pt_grid_group copies = whole == PT_GRID_DP ? PT_GRID_DP_COPIES : PT_GRID_EDP_COPIES;
    int run = pt_grid_shard_run(spec, whole);
    if (run == 1 || run == size || !sent[whole])
        return;
    int64_t passes = spec->batch ? pt_ceil_div(spec->batch, spec->degrees.dp * pt_max(spec->mbs, 1))
                                 : PT_ASSUMED_SEQUENCES;
    passes = spec->zero >= 2 ? pt_min(passes, pt_max((INT64_C(1) << 60) / sent[whole], 1)) : 1;
    sent[shards] = sent[whole] * passes;
    sent[copies] = pt_ceil_div(sent[whole], run);
    sent[whole] = 0;
}

struct pt_weights pt_weigh(const struct pt_spec *spec, const struct pt_model_sizes *model)
{
    struct pt_traffic sent = usual;
    if (model)
        sent = pt_traffic_per_step(&(struct pt_traffic_job){.sizes = *model,
                                                            .degrees = spec->degrees,
                                                            .etp = pt_spec_etp(spec),
                                                            .seq = spec->seq,
                                                            .batch = spec->batch,
                                                            .dtype = spec->dtype});
    else if (spec->degrees.ep == 1)
        sent.edp = sent.etp = 0;
    struct pt_weights weights = {
        .from_model = model != NULL,
        .sent = {[PT_GRID_TP] = sent.tp,
                 [PT_GRID_CP] = sent.cp,
                 [PT_GRID_DP] = sent.dp,
                 [PT_GRID_PP] = sent.pp,
                 [PT_GRID_EP] = sent.ep,
                 [PT_GRID_EDP] = sent.edp,
                 [PT_GRID_ETP] = sent.etp},
    };
    const struct pt_degrees *by = &spec->degrees;
    divide_data(spec, weights.sent, PT_GRID_DP, by->dp);
    divide_data(spec, weights.sent, PT_GRID_EDP, pt_stage_size(by) / (pt_spec_etp(spec) * by->ep));
    return weights;
}

/* Scales `sent` so that `most` becomes PT_FULL_WEIGHT. Nothing is rounded away. */
static int scale(int64_t sent, int64_t most)
{
    int64_t coarseness = pt_ceil_div(most, INT32_MAX);
    return (int)pt_max(1, sent / coarseness * PT_FULL_WEIGHT / (most / coarseness));
}

static void list_groups(const struct pt_spec *spec, struct pt_groups *groups)
{
    for (int rank = 0; rank < spec->world; rank++)
        groups->place[rank] = -1;
    for (int rank = 0, listed = 0; rank < spec->world; rank++) {
        if (groups->place[rank] >= 0)
            continue;
        groups->size = pt_grid_members(spec, rank, groups->kind, groups->members + listed);
        if (groups->size == 1)
            return;
        for (int i = 0; i < groups->size; i++, listed++)
            groups->place[groups->members[listed]] = listed;
    }
}

int pt_flows_build(const struct pt_spec *spec, const struct pt_weights *weights,
                   struct pt_flows *flows, struct pt_error *error)
{
    int64_t most = 0;
    for (int kind = 0; kind < PT_GROUP_KINDS; kind++)
        most = pt_max(most, weights->sent[kind]);

    *flows = (struct pt_flows){0};
    for (int kind = 0; kind < PT_GROUP_KINDS && most; kind++) {
        if (!weights->sent[kind])
            continue;
        struct pt_groups groups = {.kind = kind, .weight = scale(weights->sent[kind], most)};
        groups.members = calloc(spec->world, 2 * sizeof(int));
        if (!groups.members)
            return pt_out_of_memory(error);
        groups.place = groups.members + spec->world;
        list_groups(spec, &groups);
        if (groups.size <= 1) {
            free(groups.members);
            continue;
        }
        int at = flows->count++;
        for (; at && flows->groups[at - 1].weight < groups.weight; at--)
            flows->groups[at] = flows->groups[at - 1];
        flows->groups[at] = groups;
    }
    return 0;
}

void pt_flows_free(struct pt_flows *flows)
{
    for (int i = 0; i < flows->count; i++)
        free(flows->groups[i].members);
    *flows = (struct pt_flows){0};
}

/* For an index less than one turn out of range. */
static int wrap(int index, int size)
{
    return index < 0 ? index + size : index >= size ? index - size : index;
}

static struct pt_flow *all_to_all(const struct pt_groups *groups, const int *group, int own,
                                  struct pt_flow *next)
{
    int size = groups->size, peers = (int)pt_min(size - 1, PT_ALL_TO_ALL_PEERS);
    int weight = 2 * (int)pt_ceil_div(groups->weight, peers);
    if (peers == size - 1) {
        for (int i = 0; i < size; i++)
            if (i != own)
                *next++ = (struct pt_flow){group[i], weight};
        return next;
    }
    for (int64_t odd = 1; odd < PT_ALL_TO_ALL_PEERS; odd += 2) {
        int distance = (int)pt_ceil_div(odd * size, INT64_C(2) * PT_ALL_TO_ALL_PEERS);
        *next++ = (struct pt_flow){group[wrap(own + distance, size)], weight};
        *next++ = (struct pt_flow){group[wrap(own - distance, size)], weight};
    }
    return next;
}

int pt_flows_of(const struct pt_flows *flows, int rank, struct pt_flow list[PT_MAX_FLOWS])
{
    struct pt_flow *next = list;
    for (int i = 0; i < flows->count; i++) {
        const struct pt_groups *groups = &flows->groups[i];
        const int *group = pt_group_of(groups, rank);
        int own = groups->place[rank] % groups->size;
        if (groups->kind == PT_GRID_EP) {
            next = all_to_all(groups, group, own, next);
            continue;
        }
        /* A ring sends everything one way, and a chain half each way. */
        for (int other = own - 1; other <= own + 1; other += 2)
            if (groups->kind != PT_GRID_PP || (other >= 0 && other < groups->size))
                *next++ = (struct pt_flow){group[wrap(other, groups->size)], groups->weight};
    }
    return (int)(next - list);
}
