#include "model/groups.h"

#include "common/arithmetic.h"

enum pt_usage pt_dimension_usage(enum pt_dimension dimension, bool interleaved)
{
    const enum pt_usage usages[PT_DIMENSION_COUNT] = {
        [PT_TP] = PT_USAGE_EXPOSED,
        [PT_CP] = PT_USAGE_RING,
        [PT_DP] = PT_USAGE_OVERLAPPED,
        [PT_PP] = interleaved ? PT_USAGE_CLOSED_CHAIN : PT_USAGE_CHAIN,
        [PT_EP] = PT_USAGE_ALL_TO_ALL,
    };
    return usages[dimension];
}

static int64_t bytes_of(enum pt_dimension dimension, int size)
{
    return pt_communicator_bytes(pt_dimension_usage(dimension, false), size, 0);
}

/* One term for each pt_copies. A group that would equal an earlier one is not joined. */
static int64_t replica_bytes(const struct pt_workload *job, int stage)
{
    const struct pt_degrees *by = &job->degrees;
    int data = by->cp * by->dp, kv_copies = by->tp / job->model.kv_heads;
    bool tied = job->model.tied && by->pp > 1 && (stage == 0 || stage == by->pp - 1);
    return bytes_of(PT_DP, data) + bytes_of(PT_DP, by->tp > 1 ? pt_stage_size(by) : 1) +
           bytes_of(PT_DP, kv_copies > 1 ? data * kv_copies : 1) +
           bytes_of(PT_DP, by->ep > 1 ? pt_stage_size(by) / by->ep : 1) +
           bytes_of(PT_DP, tied ? 2 * data : 1);
}

int64_t pt_stage_communicator_bytes(const struct pt_workload *job, int stage)
{
    const struct pt_degrees *by = &job->degrees;
    int sequence = job->model.experts ? by->tp * by->cp : 1;
    return pt_communicator_bytes(PT_USAGE_SMALL, pt_world_size(by), 0) +
           pt_communicator_bytes(PT_USAGE_SMALL, sequence, 0) +
           pt_communicator_bytes(pt_dimension_usage(PT_PP, job->vpp > 1), by->pp, stage) +
           bytes_of(PT_TP, by->tp) + bytes_of(PT_CP, by->cp) + bytes_of(PT_EP, by->ep) +
           replica_bytes(job, stage);
}
