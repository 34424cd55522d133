/* Sorts a group's members by kind, and joins it in each library that it needs. */
#include <stdlib.h>

#include "kernels/bridge/state.h"

static void count_teams(struct pt_bridge_group *group, const int *ranks)
{
    const struct pt_bridge_options *own = &group->bridge->own;
    for (int i = 0; i < group->size; i++) {
        int kind = own->kind_of[ranks[i]];
        group->members[i] = (struct pt_bridge_member){kind, group->teams[kind].count++};
        group->teams[kind].before += i < group->index;
        group->widen |= own->types[kind] != own->types[group->kind];
    }
}

static void list_teams(struct pt_bridge_group *group)
{
    int *next = group->by_kind;
    for (int kind = 0; kind < PT_MAX_KINDS; kind++) {
        group->teams[kind].members = next;
        next += group->teams[kind].count;
    }
    int foreign = group->teams[group->kind].count;
    for (int i = 0; i < group->size; i++) {
        struct pt_bridge_member member = group->members[i];
        group->teams[member.kind].members[member.index] = i;
        group->rows[member.kind == group->kind ? member.index : foreign++] = i;
    }
}

static int join_near(struct pt_bridge_group *group, const struct pt_membership *all,
                     struct pt_error *error)
{
    const struct pt_bridge_options *own = &group->bridge->own;
    const struct pt_bridge_team *team = &group->teams[group->kind];
    if (team->count <= 1)
        return 0;
    int *ranks = calloc(team->count, sizeof *ranks);
    if (!ranks)
        return pt_out_of_memory(error);
    for (int i = 0; i < team->count; i++)
        ranks[i] = all->ranks[team->members[i]];
    /* Neighbours in the group that are of one kind are neighbours in its team too. */
    struct pt_membership near = {all->name, ranks, team->count, team->before, all->usage};
    int status = own->backend->collective->join(own->device, &near, &group->near, error);
    free(ranks);
    return status;
}

static int join(struct pt_bridge_group *group, const struct pt_membership *membership,
                struct pt_error *error)
{
    group->members = calloc(group->size, sizeof *group->members);
    group->by_kind = calloc(group->size, sizeof *group->by_kind);
    group->rows = calloc(group->size, sizeof *group->rows);
    if (!group->members || !group->by_kind || !group->rows)
        return pt_out_of_memory(error);
    count_teams(group, membership->ranks);
    list_teams(group);

    struct pt_bridge *bridge = group->bridge;
    if (pt_bridge_settle(bridge) && group->teams[group->kind].count < group->size &&
        pt_bridge_reserve_sweeps(group))
        pt_bridge_start_errand(bridge, (struct pt_errand){PT_ERRAND_JOIN, .membership = membership,
                                                          .group = &group->far});
    if (pt_bridge_finish_errand(bridge))
        return join_near(group, membership, error);
    *error = bridge->failure;
    return -1;
}

int pt_bridge_join(struct pt_device *device, const struct pt_membership *membership,
                   struct pt_communicator **communicator, struct pt_error *error)
{
    struct pt_bridge *bridge = pt_bridge_of(device);
    struct pt_bridge_group *group = malloc(sizeof *group);
    if (!group)
        return pt_out_of_memory(error);
    *group = (struct pt_bridge_group){.bridge = bridge,
                                      .next = bridge->groups,
                                      .size = membership->size,
                                      .index = membership->index,
                                      .kind = bridge->own.kind_of[bridge->own.rank]};
    bridge->groups = group;
    *communicator = (struct pt_communicator *)group;
    return join(group, membership, error);
}

void pt_bridge_free_groups(struct pt_bridge *bridge)
{
    while (bridge->groups) {
        struct pt_bridge_group *group = bridge->groups;
        bridge->groups = group->next;
        free(group->members);
        free(group->by_kind);
        free(group->rows);
        free(group);
    }
}
