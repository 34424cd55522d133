/* All the groups that one rank belongs to. */
#ifndef PENTAD_WORKER_PARALLEL_MESH_H
#define PENTAD_WORKER_PARALLEL_MESH_H

#include "model/parameters.h"
#include "topology/layout/spec.h"
#include "worker/parallel/group.h"

struct pt_mesh {
    /* In these four, a member's index is its coordinate. */
    struct pt_group tensor, context, pipeline, expert;
    struct pt_group sequence; /* the tp * cp ranks that share sequences; only with experts */
    struct pt_group world;
    /* Only those that some parameter has: see PT_MESH_REPLICAS and PT_MESH_COPIES. */
    struct pt_group replicas[PT_REPLICA_COUNT], copies[PT_REPLICA_COUNT];
    /* Bytes since the step began. `sequence` counts as ep, those two as dp, `world` not at all. */
    int64_t sent[PT_DIMENSION_COUNT];
};

/*
 * Every rank calls it. The groups last until the engine disconnects. A job without a model has the
 * world, the four dimensions and PT_REPLICA_DATA.
 */
int pt_mesh_join(struct pt_mesh *mesh, const struct pt_engine *engine, const struct pt_spec *spec,
                 const struct pt_workload *job, int rank, struct pt_error *error);

/* The group along one dimension. */
static inline const struct pt_group *pt_mesh_along(const struct pt_mesh *mesh,
                                                   enum pt_dimension dimension)
{
    const struct pt_group *const groups[PT_DIMENSION_COUNT] = {
        [PT_TP] = &mesh->tensor,
        [PT_CP] = &mesh->context,
        [PT_DP] = &mesh->replicas[PT_REPLICA_DATA],
        [PT_PP] = &mesh->pipeline,
        [PT_EP] = &mesh->expert,
    };
    return groups[dimension];
}

#endif
