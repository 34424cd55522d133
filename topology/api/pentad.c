/* libpentad: layouts, clusters and placements behind a stable interface. */
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "planner/cost/gpu_types.h"
#include "topology/layout/grid.h"
#include "topology/placement/nodes.h"

/* All else is compiled hidden. exports.map then gives these their versions. */
#pragma GCC visibility push(default)
#include "topology/api/pentad.h"
#pragma GCC visibility pop

struct pentad_layout {
    struct pt_spec spec;
    char text[PT_SPEC_TEXT_SIZE];
};

struct pentad_cluster {
    struct pt_plan_nodes nodes; /* never finished, since more may be added */
    struct pt_device_types devices;
};

/*
 * One call that can fail. Our parsers are written for the C locale, which our own programs never
 * leave; in a caller's, 2.5 may be no number and I no capital i. So the thread uses C meanwhile.
 */
struct api_call {
    locale_t ours, theirs;
    struct pt_error error;
};

static _Thread_local struct pt_error last_error;

int pentad_api_version(void)
{
    return PENTAD_API_VERSION;
}

const char *pentad_version(void)
{
    return PACKAGE_VERSION;
}

const char *pentad_error(void)
{
    return last_error.message;
}

static int begin_call(struct api_call *call)
{
    call->ours = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!call->ours)
        return pt_out_of_memory(&call->error);
    call->theirs = uselocale(call->ours);
    return 0;
}

/* Follows begin_call() whatever that returned. If the call `failed`, keeps its message. */
static pentad_status end_call(struct api_call *call, bool failed)
{
    if (call->ours) {
        uselocale(call->theirs);
        freelocale(call->ours);
    }
    if (!failed)
        return PENTAD_OK;
    last_error = call->error;
    return last_error.status == PT_BAD_INPUT ? PENTAD_BAD_INPUT : PENTAD_FAILED;
}

static void set_layout(pentad_layout *layout, const struct pt_spec *spec)
{
    layout->spec = *spec;
    pt_spec_format(spec, layout->text);
}

static int make_layout(const struct pt_spec *spec, pentad_layout **layout, struct pt_error *error)
{
    *layout = malloc(sizeof **layout);
    if (!*layout)
        return pt_out_of_memory(error);
    set_layout(*layout, spec);
    return 0;
}

static int parse_layout(const char *text, struct pt_spec *spec, struct pt_error *error)
{
    if (pt_spec_parse(text, spec, error))
        return -1;
    if (spec->off)
        return pt_refuse(error, "off is no layout; give degrees, such as tp=2");
    if (spec->automatic)
        return pt_refuse(error, "auto needs the planner; give the spec that `pentad plan --layout "
                                "auto` chooses");
    return spec->world ? pt_spec_resolve(spec, spec->world, error) : 0;
}

pentad_status pentad_layout_parse(const char *spec, pentad_layout **layout)
{
    struct api_call call;
    struct pt_spec parsed;
    *layout = NULL;
    return end_call(&call, begin_call(&call) || parse_layout(spec, &parsed, &call.error) ||
                               make_layout(&parsed, layout, &call.error));
}

static int resolve(pentad_layout *layout, int world, struct pt_error *error)
{
    struct pt_spec spec = layout->spec;
    if (pt_spec_resolve(&spec, world, error))
        return -1;
    set_layout(layout, &spec);
    return 0;
}

pentad_status pentad_layout_resolve(pentad_layout *layout, int world)
{
    struct api_call call;
    return end_call(&call, begin_call(&call) || resolve(layout, world, &call.error));
}

static int read_environment(pentad_layout **layout, int *rank, struct pt_error *error)
{
    const char *text = getenv("PENTAD_LAYOUT"), *number = getenv("RANK");
    if (!text || !*text)
        return 0;
    struct pt_spec spec;
    if (parse_layout(text, &spec, error))
        return pt_fail_in(error, "PENTAD_LAYOUT");
    int64_t value = -1;
    bool ranked = number ? pt_parse_integer(number, 0, spec.world - 1, &value) : spec.per_node;
    if (!spec.world || !ranked)
        return pt_refuse(error,
                         "PENTAD_LAYOUT is set, but %s; let srun --parallel-layout or pentad run "
                         "set both, or unset PENTAD_LAYOUT",
                         spec.world ? "RANK is missing or outside it" : "has no world for RANK");
    if (make_layout(&spec, layout, error))
        return -1;
    *rank = (int)value;
    return 0;
}

pentad_status pentad_layout_from_environment(pentad_layout **layout, int *rank)
{
    struct api_call call;
    *layout = NULL;
    *rank = -1;
    return end_call(&call, begin_call(&call) || read_environment(layout, rank, &call.error));
}

void pentad_layout_free(pentad_layout *layout)
{
    free(layout);
}

const char *pentad_layout_spec(const pentad_layout *layout)
{
    return layout->text;
}

int pentad_layout_world(const pentad_layout *layout)
{
    return layout->spec.world;
}

/* Picks one of a layout's degrees, or of a rank's coordinates. */
static int along(pentad_dimension dimension, const struct pt_degrees *five, int etp, int edp)
{
    const int all[] = {
        [PENTAD_TP] = five->tp, [PENTAD_CP] = five->cp, [PENTAD_DP] = five->dp,
        [PENTAD_PP] = five->pp, [PENTAD_EP] = five->ep, [PENTAD_ETP] = etp,
        [PENTAD_EDP] = edp,
    };
    return (unsigned)dimension < (unsigned)PT_COUNT(all) ? all[dimension] : -1;
}

int pentad_layout_degree(const pentad_layout *layout, pentad_dimension dimension)
{
    const struct pt_degrees *degrees = &layout->spec.degrees;
    int etp = pt_spec_etp(&layout->spec);
    return along(dimension, degrees, etp, pt_stage_size(degrees) / etp / degrees->ep);
}

int pentad_layout_coordinate(const pentad_layout *layout, int rank, pentad_dimension dimension)
{
    if (rank < 0 || rank >= layout->spec.world)
        return -1;
    struct pt_degrees at = pt_grid_coordinates(&layout->spec, rank);

    /* Experts count the ranks of a stage as if it were the whole job. */
    struct pt_spec stage = layout->spec;
    stage.degrees.pp = 1;
    int index = pt_grid_rank(&stage, &(struct pt_degrees){.tp = at.tp, .cp = at.cp, .dp = at.dp});
    int etp = pt_spec_etp(&stage);
    return along(dimension, &at, index % etp, index / etp / stage.degrees.ep);
}

int pentad_layout_group(const pentad_layout *layout, int rank, pentad_dimension dimension,
                        int *ranks, int capacity)
{
    static const enum pt_grid_group groups[] = {
        [PENTAD_TP] = PT_GRID_TP,   [PENTAD_CP] = PT_GRID_CP, [PENTAD_DP] = PT_GRID_DP,
        [PENTAD_PP] = PT_GRID_PP,   [PENTAD_EP] = PT_GRID_EP, [PENTAD_ETP] = PT_GRID_ETP,
        [PENTAD_EDP] = PT_GRID_EDP,
    };
    int size = pentad_layout_degree(layout, dimension);
    if (size < 0 || rank < 0 || rank >= layout->spec.world)
        return -1;
    return size > capacity ? size : pt_grid_members(&layout->spec, rank, groups[dimension], ranks);
}

/* Reading a node loads and starts libxml2 and NVML, which two threads must not do at once. */
static pthread_mutex_t reading = PTHREAD_MUTEX_INITIALIZER;

static int create_cluster(const char *fabric, pentad_cluster **made, struct pt_error *error)
{
    pentad_cluster *cluster = calloc(1, sizeof *cluster);
    if (!cluster)
        return pt_out_of_memory(error);
    if (pt_device_types_read(NULL, &cluster->devices, error) ||
        (fabric && pt_plan_nodes_set_fabric(&cluster->nodes, fabric, error))) {
        pentad_cluster_free(cluster);
        return -1;
    }
    *made = cluster;
    return 0;
}

pentad_status pentad_cluster_create(const char *fabric, pentad_cluster **cluster)
{
    struct api_call call;
    *cluster = NULL;
    return end_call(&call, begin_call(&call) || create_cluster(fabric, cluster, &call.error));
}

static int add_hosts(pentad_cluster *cluster, const char *hosts, const char *node, int ranks,
                     struct pt_error *error)
{
    struct pt_plan_nodes *nodes = &cluster->nodes;
    if (ranks < 0 || ranks > PT_MAX_CPUS)
        return pt_refuse(error, "a node cannot have %d ranks; use 1 to %d, or 0 for one per GPU",
                         ranks, PT_MAX_CPUS);
    pthread_mutex_lock(&reading);
    int status = pt_plan_nodes_add(nodes, hosts, node, ranks, error);
    pthread_mutex_unlock(&reading);
    if (!status)
        pt_device_types_rate(&cluster->devices, &nodes->kinds[nodes->kind_count - 1]);
    return status;
}

pentad_status pentad_cluster_add(pentad_cluster *cluster, const char *hosts, const char *node,
                                 int ranks)
{
    struct api_call call;
    return end_call(&call,
                    begin_call(&call) || add_hosts(cluster, hosts, node, ranks, &call.error));
}

void pentad_cluster_free(pentad_cluster *cluster)
{
    if (!cluster)
        return;
    pt_plan_nodes_free(&cluster->nodes);
    pt_device_types_free(&cluster->devices);
    free(cluster);
}

struct pentad_placement {
    pentad_layout layout;
    struct pt_placement result;
    /* Copies, so that the cluster may change or go. */
    struct pt_host *hosts;       /* their nodes are the cluster's, and not to be read afterwards */
    char (*nics)[PT_LABEL_SIZE]; /* by rank; "" for none */
};

static int copy_nics(pentad_placement *placement, struct pt_error *error)
{
    int world = placement->result.spec.world;
    placement->nics = calloc(world, sizeof *placement->nics);
    if (!placement->nics)
        return pt_out_of_memory(error);
    for (int i = 0; i < world; i++) {
        const struct pt_placed_rank *rank = &placement->result.ranks[i];
        if (rank->nic >= 0)
            memcpy(placement->nics[i], placement->hosts[rank->host].node->nics[rank->nic].name,
                   sizeof placement->nics[i]);
    }
    return 0;
}

static int fill(pentad_placement *placement, const struct pt_spec *spec,
                const pentad_cluster *cluster, struct pt_error *error)
{
    struct pt_plan_nodes nodes = cluster->nodes;
    if (!nodes.host_count)
        return pt_refuse(error, "the cluster has no nodes; add some with pentad_cluster_add()");
    nodes.hosts = placement->hosts = calloc(nodes.host_count, sizeof *nodes.hosts);
    if (!nodes.hosts)
        return pt_out_of_memory(error);
    memcpy(nodes.hosts, cluster->nodes.hosts, nodes.host_count * sizeof *nodes.hosts);

    if (pt_plan_nodes_finish(&nodes, error) ||
        (spec->per_node && pt_plan_nodes_check_per_node(&nodes, "the number of ranks", error)) ||
        pt_plan_nodes_place(&nodes, spec, NULL, &placement->result, error))
        return -1;
    if (nodes.fabric && *pt_fabric_note(nodes.fabric))
        pt_warn(&placement->result.notes, "%s: %s", nodes.fabric_source,
                pt_fabric_note(nodes.fabric));
    set_layout(&placement->layout, &placement->result.spec);
    return copy_nics(placement, error);
}

static int place(const pentad_layout *layout, const pentad_cluster *cluster,
                 pentad_placement **made, struct pt_error *error)
{
    pentad_placement *placement = calloc(1, sizeof *placement);
    if (!placement)
        return pt_out_of_memory(error);
    if (fill(placement, &layout->spec, cluster, error)) {
        pentad_placement_free(placement);
        return -1;
    }
    *made = placement;
    return 0;
}

pentad_status pentad_place(const pentad_layout *layout, const pentad_cluster *cluster,
                           pentad_placement **placement)
{
    struct api_call call;
    *placement = NULL;
    return end_call(&call, begin_call(&call) || place(layout, cluster, placement, &call.error));
}

void pentad_placement_free(pentad_placement *placement)
{
    if (!placement)
        return;
    pt_placement_free(&placement->result);
    free(placement->hosts);
    free(placement->nics);
    free(placement);
}

const pentad_layout *pentad_placement_layout(const pentad_placement *placement)
{
    return &placement->layout;
}

static bool has(const pentad_placement *placement, int rank)
{
    return rank >= 0 && rank < placement->result.spec.world;
}

const char *pentad_placement_host(const pentad_placement *placement, int rank)
{
    return has(placement, rank) ? placement->hosts[placement->result.ranks[rank].host].name : NULL;
}

int pentad_placement_local_rank(const pentad_placement *placement, int rank)
{
    return has(placement, rank) ? placement->result.ranks[rank].local_rank : -1;
}

int pentad_placement_gpu(const pentad_placement *placement, int rank)
{
    return has(placement, rank) ? placement->result.ranks[rank].gpu : -1;
}

const char *pentad_placement_nic(const pentad_placement *placement, int rank)
{
    return has(placement, rank) && *placement->nics[rank] ? placement->nics[rank] : NULL;
}

static const char *message_at(const struct pt_warnings *list, int index)
{
    return index >= 0 && index < list->count ? list->messages[index] : NULL;
}

const char *pentad_placement_warning(const pentad_placement *placement, int index)
{
    return message_at(&placement->result.warnings, index);
}

const char *pentad_placement_note(const pentad_placement *placement, int index)
{
    return message_at(&placement->result.notes, index);
}
