/* The groups that a rank of the worker joins. It joins, and plans memory for, this one list. */
#ifndef PENTAD_MODEL_GROUPS_H
#define PENTAD_MODEL_GROUPS_H

#include "common/communicator.h"
#include "model/tensors.h"

/* The ranks that hold replicas of a parameter. Their gradients add up to the whole. */
enum pt_replica_group {
    PT_REPLICA_DATA,   /* split by tp: the stage's cp * dp ranks with one tensor coordinate */
    PT_REPLICA_STAGE,  /* not split: all ranks of the stage */
    PT_REPLICA_KV,     /* as DATA, times the tensor ranks that share a key-value head */
    PT_REPLICA_EXPERT, /* the stage's ranks with one expert coordinate */
    PT_REPLICA_TIED,   /* as DATA, on both the first stage and the last */
    PT_REPLICA_COUNT,
};

/* Where two kinds of group have the same members, one serves for both. */
enum pt_replica_group pt_replica_group_of(const struct pt_workload *job,
                                          const struct pt_parameter_spec *parameter, bool bias);
int pt_replica_group_size(const struct pt_workload *job, enum pt_replica_group group);

/* The number, below the world's size, of the group that the rank at `at` is in; -1 for none. */
int pt_replica_group_number(const struct pt_workload *job, enum pt_replica_group group,
                            const struct pt_degrees *at);

/* In the order in which they are joined. */
enum pt_mesh_group {
    PT_MESH_WORLD,
    PT_MESH_TENSOR,
    PT_MESH_CONTEXT,
    PT_MESH_PIPELINE,
    PT_MESH_EXPERT,
    PT_MESH_SEQUENCE, /* the tp * cp ranks that share sequences, for the experts' balance loss */
    /* These two plus a pt_replica_group: a run of its members that ZeRO cuts across, */
    PT_MESH_REPLICAS,
    /* and those at the same place in each run, if shard=N leaves several. */
    PT_MESH_COPIES = PT_MESH_REPLICAS + PT_REPLICA_COUNT,
    PT_MESH_GROUPS = PT_MESH_COPIES + PT_REPLICA_COUNT,
};

struct pt_group_plan {
    int size; /* 0 if the stage's ranks do not join it */
    enum pt_usage usage;
};

void pt_plan_groups(const struct pt_workload *job, int stage,
                    struct pt_group_plan groups[PT_MESH_GROUPS]);

/* NCCL's device memory for them all. */
int64_t pt_stage_communicator_bytes(const struct pt_workload *job, int stage);

#endif
