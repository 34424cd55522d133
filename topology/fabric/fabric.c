/* Joins a list of switches into trees, and finds hosts in them. */
#include "topology/fabric/fabric.h"

#include <stdlib.h>
#include <string.h>

#include "topology/fabric/switches.h"
#include "topology/input.h"

/* A switch, or a host and its leaf. Sorted by name. */
struct entry {
    const char *name;
    int index; /* into the switches */
};

struct uplink {
    int parent;                 /* the first switch that lists this one; -1 at the top */
    int height;                 /* 0 for a leaf */
    struct pt_hostlist parents; /* all that do, as in a fat tree */
    char *level;                /* `parents` as one hostlist, which is how Slurm names the level */
};

struct pt_fabric {
    struct pt_switches switches;
    struct uplink *uplinks; /* parallel to the switches */
    struct entry *by_name;  /* the switches */
    struct entry *hosts;
    int host_count;
};

static int compare_names(const void *a, const void *b)
{
    return strverscmp(((const struct entry *)a)->name, ((const struct entry *)b)->name);
}

static int compare_entries(const void *a, const void *b)
{
    int order = compare_names(a, b);
    return order ? order : ((const struct entry *)a)->index - ((const struct entry *)b)->index;
}

static int find(const struct entry *entries, int count, const char *name)
{
    const struct entry key = {.name = name};
    const struct entry *found = bsearch(&key, entries, count, sizeof key, compare_names);
    return found ? found->index : -1;
}

static int index_switches(struct pt_fabric *fabric, struct pt_error *error)
{
    const struct pt_switch *items = fabric->switches.items;
    struct entry *entries = fabric->by_name;
    for (int i = 0; i < fabric->switches.count; i++) {
        entries[i] = (struct entry){items[i].name, i};
        fabric->uplinks[i].parent = -1;
    }
    qsort(entries, fabric->switches.count, sizeof *entries, compare_entries);
    for (int i = 1; i < fabric->switches.count; i++)
        if (!compare_names(&entries[i - 1], &entries[i]))
            return pt_refuse(error, "line %d: switch %s is already defined on line %d; rename one",
                             items[entries[i].index].line, entries[i].name,
                             items[entries[i - 1].index].line);
    return 0;
}

/* A host under several leaves belongs to the first in the file. */
static void index_hosts(struct pt_fabric *fabric)
{
    struct entry *hosts = fabric->hosts;
    int listed = 0;
    for (int i = 0; i < fabric->switches.count; i++)
        for (int j = 0; j < fabric->switches.items[i].hosts.count; j++)
            hosts[listed++] = (struct entry){fabric->switches.items[i].hosts.names[j], i};
    qsort(hosts, listed, sizeof *hosts, compare_entries);
    for (int i = 0; i < listed; i++)
        if (i == 0 || compare_names(&hosts[i], &hosts[fabric->host_count - 1]))
            hosts[fabric->host_count++] = hosts[i];
}

static int adopt_children(struct pt_fabric *fabric, int parent, struct pt_error *error)
{
    const struct pt_switch *item = &fabric->switches.items[parent];
    for (int i = 0; i < item->lower.count; i++) {
        int child = find(fabric->by_name, fabric->switches.count, item->lower.names[i]);
        if (child < 0)
            return pt_refuse(error, "line %d: no line defines switch %s; add one, or fix the name",
                             item->line, item->lower.names[i]);
        struct uplink *uplink = &fabric->uplinks[child];
        if (uplink->parent < 0)
            uplink->parent = parent;
        if (pt_hostlist_add(&uplink->parents, item->name, error))
            return -1;
    }
    return 0;
}

/* Raises each switch above its children until nothing moves. In a cycle, that never happens. */
static int check_heights(struct pt_fabric *fabric, struct pt_error *error)
{
    for (bool moved = true; moved;) {
        moved = false;
        for (int i = 0; i < fabric->switches.count; i++) {
            const struct pt_switch *item = &fabric->switches.items[i];
            for (int j = 0; j < item->lower.count; j++) {
                int child = find(fabric->by_name, fabric->switches.count, item->lower.names[j]);
                if (fabric->uplinks[i].height > fabric->uplinks[child].height)
                    continue;
                fabric->uplinks[i].height = fabric->uplinks[child].height + 1;
                moved = true;
            }
            if (fabric->uplinks[i].height >= PT_MAX_LEVELS)
                return pt_refuse(error,
                                 "line %d: the switches under %s form a cycle, or more than %d "
                                 "levels; let Switches= name only those one level down",
                                 item->line, item->name, PT_MAX_LEVELS);
        }
    }
    return 0;
}

static int join(struct pt_fabric *fabric, struct pt_error *error)
{
    int count = fabric->switches.count;
    if (!fabric->switches.cables)
        return pt_refuse(error, "no switch is defined; add lines like SwitchName=s0 Nodes=n[1-4]");
    fabric->uplinks = calloc(count, sizeof *fabric->uplinks);
    fabric->by_name = calloc(count, sizeof *fabric->by_name);
    fabric->hosts = calloc(fabric->switches.cables, sizeof *fabric->hosts);
    if (!fabric->uplinks || !fabric->by_name || !fabric->hosts)
        return pt_out_of_memory(error);
    if (index_switches(fabric, error))
        return -1;
    for (int i = 0; i < count; i++)
        if (adopt_children(fabric, i, error))
            return -1;
    for (struct uplink *uplink = fabric->uplinks; uplink < fabric->uplinks + count; uplink++) {
        uplink->level =
            pt_hostlist_compress((const char *const *)uplink->parents.names, uplink->parents.count);
        if (!uplink->level)
            return pt_out_of_memory(error);
    }
    index_hosts(fabric);
    if (!fabric->host_count)
        return pt_refuse(error, "no switch has a node under it; add Nodes=LIST to the leaves");
    return check_heights(fabric, error);
}

static int build(char *text, struct pt_fabric **fabric, struct pt_error *error)
{
    *fabric = calloc(1, sizeof **fabric);
    if (!*fabric)
        return pt_out_of_memory(error);
    if (!pt_switches_read_conf(text, &(*fabric)->switches, error) && !join(*fabric, error))
        return 0;
    pt_fabric_free(*fabric);
    *fabric = NULL;
    return -1;
}

int pt_fabric_read(const char *file, struct pt_fabric **fabric, struct pt_error *error)
{
    char *text;
    *fabric = NULL;
    if (pt_input_read(file, &text, error))
        return -1;
    int status = build(text, fabric, error);
    if (status)
        pt_error_prefix(error, "%s", file);
    free(text);
    return status;
}

void pt_fabric_locate(const struct pt_fabric *fabric, const char *host, struct pt_path *path)
{
    *path = (struct pt_path){0};
    int at = find(fabric->hosts, fabric->host_count, host);
    if (at < 0)
        return;
    const char *levels[PT_MAX_LEVELS] = {fabric->switches.items[at].name};
    int depth = 1;
    for (; fabric->uplinks[at].parent >= 0; at = fabric->uplinks[at].parent)
        levels[depth++] = fabric->uplinks[at].level;
    while (depth--)
        pt_path_descend(path, levels[depth], strlen(levels[depth]));
}

const char *pt_fabric_host(const struct pt_fabric *fabric, int index)
{
    return index < fabric->host_count ? fabric->hosts[index].name : NULL;
}

void pt_fabric_free(struct pt_fabric *fabric)
{
    if (!fabric)
        return;
    for (int i = 0; fabric->uplinks && i < fabric->switches.count; i++) {
        pt_hostlist_free(&fabric->uplinks[i].parents);
        free(fabric->uplinks[i].level);
    }
    pt_switches_free(&fabric->switches);
    free(fabric->uplinks);
    free(fabric->by_name);
    free(fabric->hosts);
    free(fabric);
}
