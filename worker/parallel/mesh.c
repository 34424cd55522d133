#include "worker/parallel/mesh.h"

#include <stdlib.h>

#include "topology/layout/grid.h"
#include "worker/parallel/tracker.h"

struct joiner {
    const struct pt_engine *engine;
    const struct pt_spec *spec;
    const struct pt_workload *job;
    int rank;
    const struct pt_group *world;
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

static enum pt_replica_group replica_group_of(enum pt_mesh_group which)
{
    return (which - PT_MESH_REPLICAS) % PT_REPLICA_COUNT;
}

/* Ranks are in one such group if they have the same number. */
static int number_of(const struct joiner *joiner, enum pt_mesh_group which, int rank)
{
    struct pt_degrees at = pt_grid_coordinates(joiner->spec, rank);
    if (which >= PT_MESH_REPLICAS)
        return pt_replica_group_number(joiner->job, replica_group_of(which), &at);
    return which == PT_MESH_SEQUENCE ? at.dp * joiner->job->degrees.pp + at.pp : 0;
}

/* Of a whole replica group, keeps the rank's run, or those at its place in each run. */
static void keep_shards_or_copies(struct joiner *joiner, bool copies)
{
    int shards = pt_shard_count(joiner->size, joiner->job->shard), own = 0, kept = 0;
    while (joiner->members[own] != joiner->rank)
        own++;
    for (int i = 0; i < joiner->size; i++)
        if (copies ? i % shards == own % shards : i / shards == own / shards)
            joiner->members[kept++] = joiner->members[i];
    joiner->size = kept;
}

/* Whether every rank is in a group of this kind. Middle stages have no tied embedding. */
static bool divides_world(const struct joiner *joiner, enum pt_mesh_group which)
{
    return which < PT_MESH_REPLICAS || replica_group_of(which) != PT_REPLICA_TIED ||
           joiner->job->degrees.pp == 2;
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
    if (which >= PT_MESH_REPLICAS)
        keep_shards_or_copies(joiner, which >= PT_MESH_COPIES);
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
    struct pt_membership membership = {
        .name = pt_lane_name(group->lane),
        .ranks = joiner->members,
        .size = group->size,
        .index = group->index,
        .usage = usage,
        .parent = divides_world(joiner, which) ? joiner->world->communicator : NULL,
    };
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
    for (enum pt_mesh_group i = PT_MESH_REPLICAS; i < PT_MESH_GROUPS; i++) {
        uses[i].group = (i < PT_MESH_COPIES ? mesh->replicas : mesh->copies) + replica_group_of(i);
        uses[i].lane = PT_LANE_REPLICAS + (i - PT_MESH_REPLICAS);
        uses[i].stream = PT_STREAM_DATA;
        uses[i].sent = &mesh->sent[PT_DP];
    }
    struct pt_group_plan plans[PT_MESH_GROUPS];
    pt_plan_groups(job, pt_grid_coordinates(spec, rank).pp, plans);
    struct joiner joiner = {engine, spec, job, rank, &mesh->world, calloc(spec->world, sizeof(int)),
                            0};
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
