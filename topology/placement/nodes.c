#include "topology/placement/nodes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"

int pt_plan_nodes_set_fabric(struct pt_plan_nodes *nodes, const char *source,
                             struct pt_error *error)
{
    nodes->fabric_source = strdup(source);
    return nodes->fabric_source ? pt_fabric_read(source, &nodes->fabric, error)
                                : pt_out_of_memory(error);
}

/* A count stands for the fabric's next hosts, or without a fabric for n1, n2 and so on. */
static int name_counted(const struct pt_plan_nodes *nodes, const char *who,
                        struct pt_hostlist *names, struct pt_error *error)
{
    int64_t count;
    if (!pt_parse_integer(who, 1, PT_MAX_HOSTS, &count))
        return pt_refuse(error, "cannot plan for %s nodes; use 1 to %d", who, PT_MAX_HOSTS);
    for (int index = nodes->host_count; count; count--, index++) {
        char numbered[16];
        snprintf(numbered, sizeof numbered, "n%d", index + 1);
        const char *name = nodes->fabric ? pt_fabric_host(nodes->fabric, index) : numbered;
        if (!name)
            return pt_refuse(error, "%s lists too few nodes; ask for at most %d in all",
                             nodes->fabric_source, index);
        if (pt_hostlist_add(names, name, error))
            return -1;
    }
    return 0;
}

static int name_hosts(const struct pt_plan_nodes *nodes, const char *who, struct pt_hostlist *names,
                      struct pt_error *error)
{
    bool counted = *who && !who[strspn(who, "-0123456789")];
    if (counted ? name_counted(nodes, who, names, error) : pt_hostlist_expand(names, who, error))
        return -1;
    if (!names->count)
        return pt_refuse(error, "'%s' names no node; give a count or a hostlist", who);
    if (names->count > PT_MAX_HOSTS - nodes->host_count)
        return pt_refuse(error, "there are more than %d nodes in all; plan for fewer",
                         PT_MAX_HOSTS);
    return 0;
}

/* For one more kind, and `count` more hosts. */
static int make_room(struct pt_plan_nodes *nodes, int count, struct pt_error *error)
{
    struct pt_host *hosts = reallocarray(nodes->hosts, nodes->host_count + count, sizeof *hosts);
    if (!hosts)
        return pt_out_of_memory(error);
    nodes->hosts = hosts;
    if (nodes->kind_count < nodes->kind_capacity)
        return 0;

    int capacity = 2 * nodes->kind_capacity + 1;
    struct pt_node *kinds = calloc(capacity, sizeof *kinds);
    if (!kinds)
        return pt_out_of_memory(error);
    for (int i = 0; i < nodes->kind_count; i++)
        kinds[i] = nodes->kinds[i];
    for (int i = 0; i < nodes->host_count; i++)
        hosts[i].node = kinds + (hosts[i].node - nodes->kinds);
    free(nodes->kinds);
    nodes->kinds = kinds;
    nodes->kind_capacity = capacity;
    return 0;
}

static int add_hosts(struct pt_plan_nodes *nodes, const struct pt_hostlist *names, const char *what,
                     int tasks, struct pt_error *error)
{
    if (make_room(nodes, names->count, error) ||
        pt_node_read(what, &nodes->kinds[nodes->kind_count], error))
        return -1;
    const struct pt_node *node = &nodes->kinds[nodes->kind_count++];
    for (int i = 0; i < names->count; i++) {
        struct pt_host *host = &nodes->hosts[nodes->host_count++];
        *host = (struct pt_host){.node = node,
                                 .tasks = tasks ? tasks : (int)pt_max(node->gpu_count, 1),
                                 .gpus = pt_node_all_gpus(node)};
        snprintf(host->name, sizeof host->name, "%s", names->names[i]);
        if (nodes->fabric)
            pt_fabric_locate(nodes->fabric, host->name, &host->path);
    }
    return 0;
}

int pt_plan_nodes_add(struct pt_plan_nodes *nodes, const char *who, const char *what, int tasks,
                      struct pt_error *error)
{
    struct pt_hostlist names = {0};
    int status =
        name_hosts(nodes, who, &names, error) ? -1 : add_hosts(nodes, &names, what, tasks, error);
    pt_hostlist_free(&names);
    return status;
}

static int check_distinct(const struct pt_plan_nodes *nodes, struct pt_error *error)
{
    if (nodes->host_count < 2)
        return 0;
    const char **names = calloc(nodes->host_count, sizeof *names);
    if (!names)
        return pt_out_of_memory(error);
    for (int i = 0; i < nodes->host_count; i++)
        names[i] = nodes->hosts[i].name;
    pt_sort_names(names, nodes->host_count);
    int status = 0;
    for (int i = 1; !status && i < nodes->host_count; i++)
        if (!strcmp(names[i - 1], names[i]))
            status =
                pt_refuse(error, "the list of nodes names %s twice; name each node once", names[i]);
    free(names);
    return status;
}

static int check_located(const struct pt_plan_nodes *nodes, struct pt_error *error)
{
    bool located = !nodes->fabric || !nodes->host_count;
    for (int i = 0; i < nodes->host_count; i++)
        located |= nodes->hosts[i].path.depth > 0;
    if (located)
        return 0;
    return pt_refuse(error, "%s lists none of the nodes; use its names, such as %s, or a count",
                     nodes->fabric_source, pt_fabric_host(nodes->fabric, 0));
}

/* Unless the fabric has blocks, nodes that come in racks fill them in order. */
static void assume_racks(struct pt_plan_nodes *nodes)
{
    for (int i = 0; i < nodes->host_count; i++)
        if (*nodes->hosts[i].path.block)
            return;
    for (int i = 0, room = 0; i < nodes->host_count; i++) {
        struct pt_host *host = &nodes->hosts[i];
        if (!host->node->rack_nodes || *host->node->clique)
            continue;
        if (!room) {
            room = host->node->rack_nodes;
            nodes->assumed_racks++;
        }
        room--;
        snprintf(host->path.block, sizeof host->path.block, "rack%d", nodes->assumed_racks);
    }
}

int pt_plan_nodes_finish(struct pt_plan_nodes *nodes, struct pt_error *error)
{
    if (check_distinct(nodes, error) || check_located(nodes, error))
        return -1;
    assume_racks(nodes);
    return 0;
}

int pt_plan_nodes_check_per_node(const struct pt_plan_nodes *nodes, const char *setting,
                                 struct pt_error *error)
{
    for (int i = 0; i < nodes->host_count; i++) {
        const struct pt_host *host = &nodes->hosts[i];
        if (!host->gpus)
            return pt_refuse(
                error, "per-node starts a rank for each GPU, but %s has none; leave per-node out",
                host->name);
        if (host->tasks != host->node->gpu_count)
            return pt_refuse(error,
                             "per-node starts a rank for each of the %d GPUs of %s; leave %s out",
                             host->node->gpu_count, host->name, setting);
    }
    return 0;
}

int pt_plan_nodes_place(const struct pt_plan_nodes *nodes, const struct pt_spec *spec,
                        const struct pt_model_sizes *model, struct pt_placement *placement,
                        struct pt_error *error)
{
    if (pt_place_model(spec, model, nodes->hosts, nodes->host_count, placement, error))
        return -1;
    if (nodes->assumed_racks)
        pt_warn(&placement->notes,
                "no blocks are given, so the nodes are taken to fill %d rack%s in order",
                nodes->assumed_racks, nodes->assumed_racks == 1 ? "" : "s");
    return 0;
}

void pt_plan_nodes_free(struct pt_plan_nodes *nodes)
{
    for (int i = 0; i < nodes->kind_count; i++)
        pt_node_free(&nodes->kinds[i]);
    free(nodes->kinds);
    free(nodes->hosts);
    free(nodes->fabric_source);
    pt_fabric_free(nodes->fabric);
    *nodes = (struct pt_plan_nodes){0};
}
