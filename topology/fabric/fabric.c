#include "topology/fabric/fabric.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "topology/fabric/formats.h"
#include "topology/fabric/tree.h"

struct pt_fabric {
    struct pt_switches switches;
    struct pt_tree tree;
};

/* Cables to a second group are plain fact in a discovered fabric. In a typed one, they are a slip.
 */
static void note_torn_hosts(struct pt_switches *switches, const struct pt_tree *tree)
{
    if (tree->torn && switches->kind != PT_FABRIC_DISCOVERED)
        pt_append(switches->note, sizeof switches->note,
                  "%smore than one %s lists %.40s%s, and only one counts; list each node once",
                  *switches->note ? ". Also, " : "", pt_switches_noun(switches), tree->first_torn,
                  tree->torn > 1 ? " and other nodes" : "");
}

static int read_switches(const char *source, char *shown, struct pt_switches *switches,
                         struct pt_error *error)
{
    if (!shown)
        return pt_switches_read(source, switches, error);
    return pt_hostlist_add(&switches->files, source, error)
               ? -1
               : pt_switches_read_conf(shown, switches, error);
}

static int make(const char *source, char *shown, struct pt_fabric **fabric, struct pt_error *error)
{
    struct pt_fabric *made = calloc(1, sizeof *made);
    *fabric = NULL;
    if (!made)
        return pt_out_of_memory(error);
    if (read_switches(source, shown, &made->switches, error) ||
        pt_tree_build(&made->switches, &made->tree, error)) {
        pt_fabric_free(made);
        return -1;
    }
    note_torn_hosts(&made->switches, &made->tree);
    *fabric = made;
    return 0;
}

int pt_fabric_read(const char *source, struct pt_fabric **fabric, struct pt_error *error)
{
    return make(source, NULL, fabric, error);
}

int pt_fabric_read_shown(char *text, const char *name, struct pt_fabric **fabric,
                         struct pt_error *error)
{
    return make(name, text, fabric, error);
}

const char *pt_fabric_note(const struct pt_fabric *fabric)
{
    return fabric->switches.note;
}

static int find_group(const struct pt_tree *tree, const char *host)
{
    char bare[PT_HOST_NAME_SIZE];
    snprintf(bare, sizeof bare, "%.*s", (int)strcspn(host, "."), host);
    int group = pt_names_find(tree->hosts, tree->host_count, host);
    return group >= 0 ? group : pt_names_find(tree->hosts, tree->host_count, bare);
}

/* Slurm makes each larger block of base blocks that follow each other in the file. */
static void locate_block(const struct pt_switches *blocks, int index, struct pt_path *path)
{
    for (int level = blocks->block_size_count - 1; level > 0; level--) {
        int span = blocks->block_sizes[level] / blocks->block_sizes[0],
            first = index - index % span;
        int64_t last = pt_min((int64_t)first + span, blocks->count) - 1;
        char name[2 * PT_HOST_NAME_SIZE + 2];
        snprintf(name, sizeof name, "%s..%s", blocks->items[first].name, blocks->items[last].name);
        pt_path_descend(path, name, strlen(name));
    }
    pt_path_descend(path, blocks->items[index].name, strlen(blocks->items[index].name));
    memcpy(path->block, path->switches[path->depth - 1], sizeof path->block);
}

static void locate_group(const struct pt_tree *tree, int group, struct pt_path *path)
{
    const char *levels[PT_MAX_HEIGHT] = {""};
    int64_t depth = 0;
    do
        levels[depth++] = tree->names[group];
    while ((group = tree->parents[group]) >= 0);
    depth -= pt_min(depth - 1, pt_max(0, tree->height - PT_MAX_LEVELS));
    while (depth--)
        pt_path_descend(path, levels[depth], strlen(levels[depth]));
}

void pt_fabric_locate(const struct pt_fabric *fabric, const char *host, struct pt_path *path)
{
    *path = (struct pt_path){0};
    int group = find_group(&fabric->tree, host);
    if (group >= 0 && fabric->switches.kind == PT_FABRIC_BLOCKS)
        locate_block(&fabric->switches, group, path);
    else if (group >= 0)
        locate_group(&fabric->tree, group, path);
}

const char *pt_fabric_host(const struct pt_fabric *fabric, int index)
{
    return index < fabric->tree.host_count ? fabric->tree.hosts[index].name : NULL;
}

bool pt_fabric_is_plain_tree(const struct pt_fabric *fabric)
{
    static const char ends_a_name[] = "\"#";
    for (int i = 0; i < fabric->switches.count; i++)
        if (strpbrk(fabric->switches.items[i].name, ends_a_name))
            return false;
    for (int i = 0; i < fabric->tree.host_count; i++)
        if (strpbrk(fabric->tree.hosts[i].name, ends_a_name))
            return false;
    return fabric->switches.kind == PT_FABRIC_TREE;
}

void pt_fabric_write_tree(const struct pt_fabric *fabric, FILE *out)
{
    for (int i = 0; i < fabric->switches.count; i++) {
        const struct pt_switch *item = &fabric->switches.items[i];
        const struct pt_hostlist *list = item->lower.count ? &item->lower : &item->hosts;
        fprintf(out, "SwitchName=\"%s\" %s=\"", item->name,
                item->lower.count ? "Switches" : "Nodes");
        for (int j = 0; j < list->count; j++)
            fprintf(out, "%s%s", j ? "," : "", list->names[j]);
        fputs("\"\n", out);
    }
}

void pt_fabric_free(struct pt_fabric *fabric)
{
    if (!fabric)
        return;
    pt_tree_free(&fabric->tree, fabric->switches.count);
    pt_switches_free(&fabric->switches);
    free(fabric);
}
