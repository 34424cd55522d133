#include "worker/parallel/mesh.h"

#include <stdlib.h>

#include "topology/layout/grid.h"
#include "worker/parallel/tracker.h"

struct joiner {
    const struct pt_engine *engine;
    const struct pt_spec *spec;
    const struct pt_workload *job;
    int rank;
    int *members; /* the group to join next, ascending */
    int size;
};

/* Two neighbouring stages name their lane by the earlier; a pipeline of two has only one. */
static void name_lanes(const struct joiner *joiner, const struct pt_group *group)
{
    struct pt_tracker *tracker = joiner->engine->tracker;
    if (group->lane != PT_LANE_NEXT_STAGE || group->size == 2) {
        pt_tracker_name_lane(tracker, group->lane, group->first);
        return;
    }
    pt_tracker_name_lane(tracker, PT_LANE_NEXT_STAGE, joiner->rank);
    pt_tracker_name_lane(tracker, PT_LANE_PREVIOUS_STAGE,
                         joiner->members[(group->index ? group->index : group->size) - 1]);
}

/* Ranks are in one such group if they have the same number. */
static int number_of(const struct joiner *joiner, enum pt_mesh_group which, int rank)
{
    struct pt_degrees at = pt_grid_coordinates(joiner->spec, rank);
    if (which >= PT_MESH_REPLICAS)
        return pt_replica_group_number(joiner->job, (int)which - PT_MESH_REPLICAS, &at);
    return which == PT_MESH_SEQUENCE ? at.dp * joiner->job->degrees.pp + at.pp : 0;
}

static void list_members(struct joiner *joiner, enum pt_mesh_group which)
{
    static const enum pt_grid_group dimensions[] = {
        [PT_MESH_TENSOR] = PT_GRID_TP,
        [PT_MESH_CONTEXT] = PT_GRID_CP,
        [PT_MESH_PIPELINE] = PT_GRID_PP,
        [PT_MESH_EXPERT] = PT_GRID_EP,
    };
    if (which >= PT_MESH_TENSOR && which <= PT_MESH_EXPERT) {
        joiner->size =
            pt_grid_members(joiner->spec, joiner->rank, dimensions[which], joiner->members);
        return;
    }
    int own = number_of(joiner, which, joiner->rank);
    joiner->size = 0;
    for (int rank = 0; rank < joiner->spec->world; rank++)
        if (number_of(joiner, which, rank) == own)
            joiner->members[joiner->size++] = rank;
}

static int join(struct joiner *joiner, enum pt_mesh_group which, enum pt_usage usage,
                struct pt_group *group, struct pt_error *error)
{
    const struct pt_engine *engine = joiner->engine;
    list_members(joiner, which);
    group->engine = engine;
    group->size = joiner->size;
    group->first = joiner->members[0];
    for (int i = 0; i < joiner->size; i++)
        group->index += joiner->members[i] < joiner->rank;
    if (group->size == 1)
        return 0;
    name_lanes(joiner, group);
    struct pt_membership membership = {pt_lane_name(group->lane), joiner->members, group->size,
                                       group->index, usage};
    return engine->backend->collective->join(engine->device, &membership, &group->communicator,
                                             error);
}

int pt_mesh_join(struct pt_mesh *mesh, const struct pt_engine *engine, const struct pt_spec *spec,
                 const struct pt_workload *job, int rank, struct pt_error *error)
{
    struct {
        struct pt_group *group;
        enum pt_lane lane;
        enum pt_stream stream;
        int64_t *sent;
    } uses[PT_MESH_GROUPS] = {
        [PT_MESH_WORLD] = {&mesh->world, PT_LANE_WORLD, PT_STREAM_COMPUTE, NULL},
        [PT_MESH_TENSOR] = {&mesh->tensor, PT_LANE_TENSOR, PT_STREAM_TENSOR, &mesh->sent[PT_TP]},
        [PT_MESH_CONTEXT] = {&mesh->context, PT_LANE_CONTEXT, PT_STREAM_CONTEXT,
                             &mesh->sent[PT_CP]},
        [PT_MESH_PIPELINE] = {&mesh->pipeline, PT_LANE_NEXT_STAGE, PT_STREAM_PIPELINE,
                              &mesh->sent[PT_PP]},
        [PT_MESH_EXPERT] = {&mesh->expert, PT_LANE_EXPERT, PT_STREAM_EXPERT, &mesh->sent[PT_EP]},
        [PT_MESH_SEQUENCE] = {&mesh->sequence, PT_LANE_SEQUENCE, PT_STREAM_COMPUTE,
                              &mesh->sent[PT_EP]},
    };
    for (int i = 0; i < PT_REPLICA_COUNT; i++) {
        uses[PT_MESH_REPLICAS + i].group = &mesh->replicas[i];
        uses[PT_MESH_REPLICAS + i].lane = PT_LANE_REPLICAS + i;
        uses[PT_MESH_REPLICAS + i].stream = PT_STREAM_DATA;
        uses[PT_MESH_REPLICAS + i].sent = &mesh->sent[PT_DP];
    }
    struct pt_group_plan plans[PT_MESH_GROUPS];
    pt_plan_groups(job, pt_grid_coordinates(spec, rank).pp, plans);
    struct joiner joiner = {engine, spec, job, rank, calloc(spec->world, sizeof(int)), 0};
    int status = joiner.members ? 0 : pt_out_of_memory(error);
    for (enum pt_mesh_group i = 0; i < PT_MESH_GROUPS && !status; i++) {
        *uses[i].group =
            (struct pt_group){.stream = uses[i].stream, .lane = uses[i].lane, .sent = uses[i].sent};
        if (plans[i].size)
            status = join(&joiner, i, plans[i].usage, uses[i].group, error);
    }
    free(joiner.members);
    return status;
}
