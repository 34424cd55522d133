#include "model/groups.h"

enum pt_replica_group pt_replica_group_of(const struct pt_workload *job,
                                          const struct pt_parameter_spec *parameter, bool bias)
{
    const struct pt_degrees *by = &job->degrees;
    if (parameter->experts && by->ep > 1)
        return PT_REPLICA_EXPERT;
    if (parameter->split == PT_BY_KV_HEADS && pt_kv_replicas(job) > 1)
        return PT_REPLICA_KV;
    if (parameter->split == PT_BY_VOCABULARY && job->model.tied && by->pp > 1)
        return PT_REPLICA_TIED;
    bool whole = parameter->split == PT_UNSPLIT || parameter->split == PT_UNSPLIT_PADDED ||
                 parameter->split == PT_UNSPLIT_PAIRS || (parameter->by_inputs && bias);
    return whole && by->tp > 1 ? PT_REPLICA_STAGE : PT_REPLICA_DATA;
}

int pt_replica_group_size(const struct pt_workload *job, enum pt_replica_group group)
{
    const struct pt_degrees *by = &job->degrees;
    int data = by->cp * by->dp;
    const int sizes[PT_REPLICA_COUNT] = {
        [PT_REPLICA_DATA] = data,
        [PT_REPLICA_STAGE] = pt_stage_size(by),
        [PT_REPLICA_KV] = data * pt_kv_replicas(job),
        [PT_REPLICA_EXPERT] = pt_stage_size(by) / by->ep,
        [PT_REPLICA_TIED] = 2 * data,
    };
    return sizes[group];
}

int pt_replica_group_number(const struct pt_workload *job, enum pt_replica_group group,
                            const struct pt_degrees *at)
{
    const struct pt_degrees *by = &job->degrees;
    const int numbers[PT_REPLICA_COUNT] = {
        [PT_REPLICA_DATA] = at->pp * by->tp + at->tp,
        [PT_REPLICA_STAGE] = at->pp,
        [PT_REPLICA_KV] = at->pp * by->tp + at->tp / pt_kv_replicas(job),
        [PT_REPLICA_EXPERT] = at->pp * by->ep + at->ep,
        [PT_REPLICA_TIED] = at->pp == 0 || at->pp == by->pp - 1 ? at->tp : -1,
    };
    return numbers[group];
}

static void plan_replicas(const struct pt_workload *job, int stage, enum pt_replica_group group,
                          struct pt_group_plan *groups)
{
    if (pt_replica_group_number(job, group, &(struct pt_degrees){.pp = stage}) < 0)
        return;
    int replicas = pt_replica_group_size(job, group), shards = pt_shard_count(replicas, job->shard);
    groups[PT_MESH_REPLICAS + group] = (struct pt_group_plan){shards, PT_USAGE_OVERLAPPED};
    if (shards < replicas)
        groups[PT_MESH_COPIES + group] =
            (struct pt_group_plan){replicas / shards, PT_USAGE_OVERLAPPED};
}

void pt_plan_groups(const struct pt_workload *job, int stage,
                    struct pt_group_plan groups[PT_MESH_GROUPS])
{
    const struct pt_model *model = &job->model;
    const struct pt_degrees *by = &job->degrees;
    const struct pt_group_plan dimensions[PT_MESH_GROUPS] = {
        [PT_MESH_WORLD] = {pt_world_size(by), PT_USAGE_SMALL},
        [PT_MESH_TENSOR] = {by->tp, PT_USAGE_OVERLAPPED},
        [PT_MESH_CONTEXT] = {by->cp, PT_USAGE_RING},
        [PT_MESH_PIPELINE] = {by->pp, job->vpp > 1 ? PT_USAGE_CLOSED_CHAIN : PT_USAGE_CHAIN},
        [PT_MESH_EXPERT] = {by->ep, PT_USAGE_ALL_TO_ALL},
        [PT_MESH_SEQUENCE] = {pt_model_experts(model) ? by->tp * by->cp : 0, PT_USAGE_SMALL},
    };
    for (int i = 0; i < PT_MESH_GROUPS; i++)
        groups[i] = dimensions[i];
    plan_replicas(job, stage, PT_REPLICA_DATA, groups);
    for (int i = 0; i < pt_model_distinct_units(model); i++) {
        struct pt_unit_spec unit = pt_model_distinct_unit(model, i);
        struct pt_parameter_spec slots[PT_UNIT_SLOTS];
        pt_unit_declare(model, &unit, slots);
        for (const struct pt_parameter_spec *slot = slots; slot < slots + PT_UNIT_SLOTS; slot++)
            for (int bias = 0; slot->rows && bias <= slot->bias; bias++)
                plan_replicas(job, stage, pt_replica_group_of(job, slot, bias), groups);
    }
}

int64_t pt_stage_communicator_bytes(const struct pt_workload *job, int stage)
{
    struct pt_group_plan groups[PT_MESH_GROUPS];
    int64_t bytes = 0;
    pt_plan_groups(job, stage, groups);
    for (int i = 0; i < PT_MESH_GROUPS; i++)
        if (groups[i].size)
            bytes += pt_communicator_bytes(groups[i].usage, groups[i].size,
                                           i == PT_MESH_PIPELINE ? stage : 0);
    return bytes;
}
