#include "worker/parallel/mesh.h"

#include <stdlib.h>

#include "common/arithmetic.h"
#include "model/groups.h"
#include "topology/layout/grid.h"
#include "worker/parallel/tracker.h"

struct joiner {
    const struct pt_engine *engine;
    const struct pt_spec *spec;
    const struct pt_shard *shard;
    int rank;
    bool interleaved;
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
                         joiner->members[(group->index + group->size - 1) % group->size]);
}

static int join(const struct joiner *joiner, enum pt_lane lane, enum pt_stream stream,
                enum pt_usage usage, struct pt_group *group, struct pt_error *error)
{
    const struct pt_engine *engine = joiner->engine;
    *group = (struct pt_group){.engine = engine,
                               .stream = stream,
                               .lane = lane,
                               .size = joiner->size,
                               .first = joiner->members[0]};
    for (int i = 0; i < joiner->size; i++)
        group->index += joiner->members[i] < joiner->rank;
    if (group->size == 1)
        return 0;
    name_lanes(joiner, group);
    struct pt_membership membership = {pt_lane_name(lane), joiner->members, group->size,
                                       group->index, usage};
    return engine->backend->collective->join(engine->device, &membership, &group->communicator,
                                             error);
}

static int join_dimensions(struct joiner *joiner, struct pt_mesh *mesh, struct pt_error *error)
{
    const struct {
        enum pt_dimension dimension;
        enum pt_lane lane;
        enum pt_grid_group members;
        enum pt_stream stream;
        struct pt_group *group;
    } dimensions[] = {
        {PT_TP, PT_LANE_TENSOR, PT_GRID_TP, PT_STREAM_TENSOR, &mesh->tensor},
        {PT_CP, PT_LANE_CONTEXT, PT_GRID_CP, PT_STREAM_CONTEXT, &mesh->context},
        {PT_PP, PT_LANE_NEXT_STAGE, PT_GRID_PP, PT_STREAM_PIPELINE, &mesh->pipeline},
        {PT_EP, PT_LANE_EXPERT, PT_GRID_EP, PT_STREAM_COMPUTE, &mesh->expert},
    };
    for (int i = 0; i < PT_COUNT(dimensions); i++) {
        joiner->size =
            pt_grid_members(joiner->spec, joiner->rank, dimensions[i].members, joiner->members);
        enum pt_usage usage = pt_dimension_usage(dimensions[i].dimension, joiner->interleaved);
        if (join(joiner, dimensions[i].lane, dimensions[i].stream, usage, dimensions[i].group,
                 error))
            return -1;
    }
    return 0;
}

static int join_world(struct joiner *joiner, struct pt_mesh *mesh, struct pt_error *error)
{
    for (joiner->size = 0; joiner->size < joiner->spec->world; joiner->size++)
        joiner->members[joiner->size] = joiner->size;
    return join(joiner, PT_LANE_WORLD, PT_STREAM_COMPUTE, PT_USAGE_SMALL, &mesh->world, error);
}

static int join_sequence(struct joiner *joiner, struct pt_mesh *mesh, struct pt_error *error)
{
    if (!joiner->shard->job.model.experts)
        return 0;
    joiner->size = 0;
    for (int rank = 0; rank < joiner->spec->world; rank++) {
        struct pt_degrees other = pt_grid_coordinates(joiner->spec, rank);
        if (other.dp == joiner->shard->at.dp && other.pp == joiner->shard->at.pp)
            joiner->members[joiner->size++] = rank;
    }
    return join(joiner, PT_LANE_SEQUENCE, PT_STREAM_COMPUTE, PT_USAGE_SMALL, &mesh->sequence,
                error);
}

/* The size of that group, or 0 if no bucket names it. */
static int holders_of(const struct pt_parameters *parameters, enum pt_copies copies)
{
    for (int i = 0; i < parameters->bucket_count; i++)
        if (parameters->buckets[i].copies == copies)
            return parameters->buckets[i].holders;
    return 0;
}

static int join_copies(struct joiner *joiner, const struct pt_parameters *parameters,
                       struct pt_mesh *mesh, struct pt_error *error)
{
    for (enum pt_copies copies = 0; copies < PT_COPIES_COUNT; copies++) {
        if (!holders_of(parameters, copies))
            continue;
        joiner->size = 0;
        for (int rank = 0; rank < joiner->spec->world; rank++) {
            struct pt_degrees other = pt_grid_coordinates(joiner->spec, rank);
            if (pt_copies_shared(joiner->shard, copies, &joiner->shard->at, &other))
                joiner->members[joiner->size++] = rank;
        }
        if (join(joiner, PT_LANE_COPIES + copies, PT_STREAM_DATA, pt_dimension_usage(PT_DP, false),
                 &mesh->copies[copies], error))
            return -1;
    }
    return 0;
}

int pt_mesh_join(struct pt_mesh *mesh, const struct pt_engine *engine, const struct pt_spec *spec,
                 const struct pt_shard *shard, const struct pt_parameters *parameters,
                 struct pt_error *error)
{
    int *members = calloc(spec->world, sizeof *members);
    if (!members)
        return pt_out_of_memory(error);
    struct joiner joiner = {
        engine, spec, shard, pt_grid_rank(spec, &shard->at), shard->job.vpp > 1, members, 0};
    bool failed = join_world(&joiner, mesh, error) || join_dimensions(&joiner, mesh, error) ||
                  join_sequence(&joiner, mesh, error) ||
                  join_copies(&joiner, parameters, mesh, error);
    free(members);
    mesh->tensor.sent = &mesh->sent[PT_TP];
    mesh->context.sent = &mesh->sent[PT_CP];
    mesh->pipeline.sent = &mesh->sent[PT_PP];
    mesh->expert.sent = mesh->sequence.sent = &mesh->sent[PT_EP];
    for (enum pt_copies copies = 0; copies < PT_COPIES_COUNT; copies++)
        mesh->copies[copies].sent = &mesh->sent[PT_DP];
    return failed ? -1 : 0;
}

static int join_replicas(struct joiner *joiner, struct pt_mesh *mesh, struct pt_error *error)
{
    struct pt_degrees own = pt_grid_coordinates(joiner->spec, joiner->rank);
    joiner->size = 0;
    for (int rank = 0; rank < joiner->spec->world; rank++) {
        struct pt_degrees other = pt_grid_coordinates(joiner->spec, rank);
        if (other.tp == own.tp && other.pp == own.pp)
            joiner->members[joiner->size++] = rank;
    }
    return join(joiner, PT_LANE_COPIES + PT_COPIES_DATA, PT_STREAM_DATA,
                pt_dimension_usage(PT_DP, false), &mesh->copies[PT_COPIES_DATA], error);
}

int pt_mesh_join_bare(struct pt_mesh *mesh, const struct pt_engine *engine,
                      const struct pt_spec *spec, int rank, struct pt_error *error)
{
    int *members = calloc(spec->world, sizeof *members);
    if (!members)
        return pt_out_of_memory(error);
    struct joiner joiner = {engine, spec, NULL, rank, false, members, 0};
    bool failed = join_world(&joiner, mesh, error) || join_dimensions(&joiner, mesh, error) ||
                  join_replicas(&joiner, mesh, error);
    free(members);
    return failed ? -1 : 0;
}
