/*
 * From a list of switches to a forest. Real fabrics give a host several leaves, one per rail, and a
 * leaf several spines. Switches that serve mostly the same things are therefore one group, and each
 * host or group hangs under the group to which it has the most cables.
 */
#include "topology/fabric/fabric.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "common/text.h"
#include "topology/fabric/hostlist.h"
#include "topology/fabric/switches.h"

enum { MAX_HEIGHT = 64 }; /* levels of switches in a file */

/* A group goes by the index of its first switch. */
struct switch_tree {
    int host_count;
    struct pt_name *hosts; /* sorted; the index is that of the host's group */
    int *parents;          /* [switches] the group above each group, or -1 */
    char **names;          /* [switches] of each group; NULL for other switches */
    int height;            /* the most groups above any host */
    int torn;              /* hosts that more than one group lists */
    const char *first_torn;
};

enum {
    MAX_UPLINKS = 8,    /* groups, not switches, above one thing; further ones are passed over */
    MAX_GROUP_NAME = 24 /* characters, beyond which a group is "first+N" */
};

/* A host or a group, as something under a switch. */
struct tree_member {
    int count;
    struct uplink {
        int group, cables;
    } uplinks[MAX_UPLINKS];
    int seen_by; /* the last switch to count it, plus one */
};

struct vertex {
    int height; /* 1 for a leaf; 0 until it is known, and -1 while that is being found */
    int group;
    int size;         /* of a group: how many members its first switch has */
    int votes, voter; /* of a group: how many members it shares with the switch `voter` */
};

struct tree_builder {
    const struct pt_switches *switches;
    struct switch_tree *tree;
    struct pt_name *by_name;     /* the switches */
    struct vertex *vertices;     /* [switches] */
    struct tree_member *members; /* the groups [switches], then the hosts */
};

#define refuse_at(item, error, ...)                                                                \
    (pt_error_set((error), PT_BAD_INPUT, __VA_ARGS__),                                             \
     pt_error_prefix((error), "%s: line %d", (item)->file, (item)->line), -1)

static int find_switch(const struct tree_builder *builder, const char *name)
{
    return pt_names_find(builder->by_name, builder->switches->count, name);
}

static int index_switches(struct tree_builder *builder, struct pt_error *error)
{
    const struct pt_switch *items = builder->switches->items;
    struct pt_name *names = builder->by_name;
    for (int i = 0; i < builder->switches->count; i++)
        names[i] = (struct pt_name){items[i].name, i};
    pt_names_sort(names, builder->switches->count);
    for (int i = 1; i < builder->switches->count; i++) {
        const struct pt_switch *first = &items[names[i - 1].index],
                               *second = &items[names[i].index];
        bool apart = first->file != second->file;
        if (!strcmp(first->name, second->name))
            return refuse_at(second, error, "%s %s is already defined on line %d%s%s; rename one",
                             pt_switches_noun(builder->switches), second->name, first->line,
                             apart ? " of " : "", apart ? first->file : "");
    }
    return 0;
}

/* Until the hosts are hung, a host's index is its position. */
static void index_hosts(const struct pt_switches *switches, struct switch_tree *tree)
{
    int listed = 0;
    for (int i = 0; i < switches->count; i++)
        for (int j = 0; j < switches->items[i].hosts.count; j++)
            tree->hosts[listed++].name = switches->items[i].hosts.names[j];
    pt_names_sort(tree->hosts, listed);
    for (int i = 0; i < listed; i++) {
        if (i && !strcmp(tree->hosts[i].name, tree->hosts[tree->host_count - 1].name))
            continue;
        tree->hosts[tree->host_count] = (struct pt_name){tree->hosts[i].name, tree->host_count};
        tree->host_count++;
    }
}

/* `depth` counts the switches being measured, this one included, and so bounds the recursion. */
static int measure(struct tree_builder *builder, int index, int depth, struct pt_error *error)
{
    const struct pt_switch *item = &builder->switches->items[index];
    int64_t height = 1;
    builder->vertices[index].height = -1;
    for (int i = 0; i < item->lower.count; i++) {
        const char *name = item->lower.names[i];
        int child = find_switch(builder, name);
        if (child < 0)
            return refuse_at(item, error, "no line defines switch %s; add one, or fix the name",
                             name);
        const struct vertex *below = &builder->vertices[child];
        if (below->height < 0)
            return refuse_at(item, error,
                             "the switches under %s form a cycle, which %s closes by "
                             "listing it; let each switch list only those below it",
                             name, item->name);
        if (depth + pt_max(below->height, 1) > MAX_HEIGHT)
            return refuse_at(item, error, "the tree is over the limit of %d levels", MAX_HEIGHT);
        if (!below->height && measure(builder, child, depth + 1, error))
            return -1;
        height = pt_max(height, below->height + 1);
    }
    builder->vertices[index].height = (int)height;
    return 0;
}

/* What cable `cable` of a switch leads to. Its hosts come first. */
static struct tree_member *member_at(const struct tree_builder *builder,
                                     const struct pt_switch *item, int cable)
{
    const struct switch_tree *tree = builder->tree;
    if (cable < item->hosts.count)
        return &builder->members[builder->switches->count +
                                 pt_names_find(tree->hosts, tree->host_count,
                                               item->hosts.names[cable])];
    int child = find_switch(builder, item->lower.names[cable - item->hosts.count]);
    return &builder->members[builder->vertices[child].group];
}

/* Counts a member that the switch `voter` shares with `group`. Returns the count so far. */
static int vote(struct vertex *group, int voter)
{
    group->votes = group->voter == voter ? group->votes + 1 : 1;
    group->voter = voter;
    return group->votes;
}

/*
 * A switch joins a group of its height if they share more than half of the members of each. So a
 * dead cable does not split a group, and one node listed twice does not merge two.
 */
static int choose_group(struct tree_builder *builder, int index)
{
    const struct pt_switch *item = &builder->switches->items[index];
    struct vertex *vertices = builder->vertices, *own = &vertices[index];
    int best = index, most = 0;
    for (int cable = 0; cable < item->hosts.count + item->lower.count; cable++) {
        struct tree_member *member = member_at(builder, item, cable);
        if (member->seen_by == index + 1)
            continue;
        member->seen_by = index + 1;
        own->size++;
        for (int i = 0; i < member->count; i++) {
            struct vertex *group = &vertices[member->uplinks[i].group];
            int votes = vote(group, index);
            if (group->height == own->height && 2 * votes > group->size && votes > most) {
                best = member->uplinks[i].group;
                most = votes;
            }
        }
    }
    return 2 * most > own->size ? best : index;
}

static void add_cable(struct tree_member *member, int group)
{
    int i = 0;
    while (i < member->count && member->uplinks[i].group != group)
        i++;
    if (i == MAX_UPLINKS)
        return;
    member->uplinks[i].group = group;
    member->uplinks[i].cables++;
    member->count += i == member->count;
}

/* From the leaves up, so that the groups below a switch are settled before it is. */
static void form_groups(struct tree_builder *builder)
{
    const struct pt_switches *switches = builder->switches;
    for (int height = 1; height <= MAX_HEIGHT; height++) {
        for (int i = 0; i < switches->count; i++) {
            const struct pt_switch *item = &switches->items[i];
            if (builder->vertices[i].height != height)
                continue;
            int group = choose_group(builder, i);
            builder->vertices[i].group = switches->kind == PT_FABRIC_BLOCKS ? i : group;
            for (int cable = 0; cable < item->hosts.count + item->lower.count; cable++)
                add_cable(member_at(builder, item, cable), builder->vertices[i].group);
        }
    }
}

/* Of the lowest groups above it, the one with the most cables, and then the first in the file. */
static int parent_of(const struct tree_builder *builder, const struct tree_member *member)
{
    const struct uplink *best = member->uplinks;
    for (const struct uplink *next = best + 1; next < member->uplinks + member->count; next++)
        if (builder->vertices[next->group].height == builder->vertices[best->group].height &&
            next->cables > best->cables)
            best = next;
    return member->count ? best->group : -1;
}

static void hang_members(const struct tree_builder *builder)
{
    struct switch_tree *tree = builder->tree;
    int count = builder->switches->count;
    for (int i = 0; i < count; i++)
        tree->parents[i] = parent_of(builder, &builder->members[i]);
    for (int i = 0; i < tree->host_count; i++) {
        const struct tree_member *host = &builder->members[count + i];
        tree->hosts[i].index = parent_of(builder, host);
        if (host->count > 1 && !tree->torn++)
            tree->first_torn = tree->hosts[i].name;
        int height = 0;
        for (int at = tree->hosts[i].index; at >= 0; at = tree->parents[at])
            height++;
        tree->height = (int)pt_max(tree->height, height);
    }
}

/* "s[4-7]", as Slurm names such a level, or "first+3" where that is too long to read. */
static char *name_group(const char *const *names, int count)
{
    char *name = pt_hostlist_compress(names, count);
    if (!name || count == 1 || strlen(name) <= MAX_GROUP_NAME)
        return name;
    free(name);
    return asprintf(&name, "%s+%d", names[0], count - 1) < 0 ? NULL : name;
}

static int name_groups(const struct tree_builder *builder, struct pt_error *error)
{
    int count = builder->switches->count;
    struct pt_hostlist *lists = calloc(count, sizeof *lists);
    int status = lists ? 0 : pt_out_of_memory(error);
    for (const struct pt_name *at = builder->by_name; !status && at < builder->by_name + count;
         at++)
        status = pt_hostlist_add(&lists[builder->vertices[at->index].group], at->name, error);
    for (int i = 0; lists && i < count; i++) {
        if (!status && lists[i].count) {
            builder->tree->names[i] =
                name_group((const char *const *)lists[i].names, lists[i].count);
            status = builder->tree->names[i] ? 0 : pt_out_of_memory(error);
        }
        pt_hostlist_free(&lists[i]);
    }
    free(lists);
    return status;
}

static int build_groups(struct tree_builder *builder, struct pt_error *error)
{
    const struct pt_switches *switches = builder->switches;
    if (index_switches(builder, error))
        return -1;
    for (int i = 0; i < switches->count; i++)
        if (!builder->vertices[i].height && measure(builder, i, 1, error))
            return -1;
    index_hosts(switches, builder->tree);
    if (!builder->tree->host_count)
        return pt_refuse(error, "%s: no %s has a node under it; list the nodes",
                         switches->files.names[0], pt_switches_noun(switches));
    builder->members =
        calloc(switches->count + builder->tree->host_count, sizeof *builder->members);
    if (!builder->members)
        return pt_out_of_memory(error);
    form_groups(builder);
    hang_members(builder);
    return name_groups(builder, error);
}

/* The tree borrows from `switches`. Free it even after a failure. */
static int build_tree(const struct pt_switches *switches, struct switch_tree *tree,
                      struct pt_error *error)
{
    int count = switches->count;
    if (!count)
        return pt_refuse(error,
                         "%s: no switch is defined; add lines like SwitchName=s0 Nodes=n[1-4]",
                         switches->files.names[0]);
    *tree = (struct switch_tree){.hosts = calloc(switches->cables + 1, sizeof *tree->hosts),
                                 .parents = calloc(count, sizeof *tree->parents),
                                 .names = calloc(count, sizeof *tree->names)};
    struct tree_builder builder = {.switches = switches,
                                   .tree = tree,
                                   .by_name = calloc(count, sizeof *builder.by_name),
                                   .vertices = calloc(count, sizeof *builder.vertices)};
    int status = tree->hosts && tree->parents && tree->names && builder.by_name && builder.vertices
                     ? build_groups(&builder, error)
                     : pt_out_of_memory(error);
    free(builder.by_name);
    free(builder.vertices);
    free(builder.members);
    return status;
}

/* Tells a fabric file's format from its text, since people name such files anything. */

enum format { CONF, YAML, IBNETDISCOVER, OTHER };

static const char *after_line(const char *line)
{
    line = strchrnul(line, '\n');
    return line + (*line != '\0');
}

#define USE_IBNETDISCOVER "save what plain `ibnetdiscover` prints, with `sudo ibnetdiscover >FILE`"
#define USE_SLURMS "give topology.conf, topology.yaml, or what `scontrol show topology` prints"

/* How a line starts, and what it holds besides. */
static const struct sign {
    const char *start, *holds;
    enum format format;
    const char *what; /* of an OTHER, with the fix */
} signs[] = {
    {"ca: ", "", OTHER, "iblinkinfo's output; " USE_IBNETDISCOVER},
    {"switch: ", "0x", OTHER, "iblinkinfo's output; " USE_IBNETDISCOVER},
    {"0x", "==(", OTHER, "iblinkinfo's output; " USE_IBNETDISCOVER},
    {"switch", ": 0x", OTHER, "from ibswitches or ibnodes, and has no cables; " USE_IBNETDISCOVER},
    {"ca", ": 0x", OTHER, "from ibhosts or ibnodes, and has no cables; " USE_IBNETDISCOVER},
    {"sw ", " 0x", OTHER, "the list of `ibnetdiscover --ports`; " USE_IBNETDISCOVER},
    {"ca ", " 0x", OTHER, "the list of `ibnetdiscover --ports`; " USE_IBNETDISCOVER},
    {"ca '", "", OTHER, "ibstat's output, about one node; " USE_IBNETDISCOVER},
    {"hca_id:", "", OTHER, "ibv_devinfo's output, about one node; " USE_IBNETDISCOVER},
    {"mlx", " ==> ", OTHER, "ibdev2netdev's output, about one node; " USE_IBNETDISCOVER},
    {"{ ", " Ports:", OTHER, "a list of ibdiagnet's or OpenSM's; " USE_IBNETDISCOVER},
    {"start_", "", OTHER, "ibdiagnet's database; " USE_IBNETDISCOVER},
    {"clustername", "=", OTHER, "a slurm.conf; " USE_SLURMS},
    {"slurmctldhost", "=", OTHER, "a slurm.conf; " USE_SLURMS},
    {"nodename", "=", OTHER, "Slurm's list of nodes; " USE_SLURMS},
    {"<", "?xml", OTHER, "XML, such as a node's capture; " USE_SLURMS},
    {"<system", "", OTHER, "a node's capture; " USE_SLURMS},
    {"gpu0", "", OTHER, "a node's capture; " USE_SLURMS},
    {"switchname", "", CONF, NULL},
    {"blockname", "", CONF, NULL},
    {"ringname", "", CONF, NULL},
    {"torusname", "", CONF, NULL},
    {"include", "", CONF, NULL},
    {"vendid=", "", IBNETDISCOVER, NULL},
    {"switchguid=", "", IBNETDISCOVER, NULL},
    {"switch ", "", IBNETDISCOVER, NULL},
    {"switch\t", "", IBNETDISCOVER, NULL},
    {"-", "", YAML, NULL},
    {"%yaml", "", YAML, NULL},
    {"topology:", "", YAML, NULL},
    {"[{", "", YAML, NULL},
    {"[\n", "", YAML, NULL},
    {"{", "", YAML, NULL},
};

/* The first line that is particular to a format decides. Comments do not count. */
static struct sign detect(const char *text)
{
    for (const char *line = text; *line; line = after_line(line)) {
        line += strspn(line, " \t");
        size_t length = strcspn(line, "#\n");
        for (const struct sign *sign = signs; length && sign < signs + PT_COUNT(signs); sign++)
            if (!strncasecmp(line, sign->start, strlen(sign->start)) &&
                memmem(line, length, sign->holds, strlen(sign->holds)))
                return *sign;
    }
    return (struct sign){.format = CONF};
}

static int parse(char *text, const char *topology, struct pt_switches *switches,
                 struct pt_error *error)
{
    struct sign sign = detect(text);
    if (sign.format == OTHER)
        return pt_refuse(error, "%s is %s", switches->files.names[0], sign.what);
    if (sign.format == YAML)
        return pt_switches_read_yaml(text, topology, switches, error);
    if (topology)
        return pt_refuse(error, "%s is no topology.yaml, so it names no topologies; drop the :%s",
                         switches->files.names[0], topology);
    return sign.format == CONF ? pt_switches_read_conf(text, switches, error)
                               : pt_switches_read_ibnetdiscover(text, switches, error);
}

size_t pt_fabric_file_length(const char *source)
{
    const char *colon = strrchr(source, ':');
    return colon && !strchr(colon, '/') && !pt_path_exists(source) ? (size_t)(colon - source)
                                                                   : strlen(source);
}

int pt_fabric_count_topologies(const char *file)
{
    struct pt_switches switches = {0};
    struct pt_error unread;
    char *text = NULL;
    int count = pt_switches_load(&switches, file, &text, &unread) ? 0
                : detect(text).format == YAML                     ? pt_yaml_count_topologies(text)
                                                                  : 1;
    free(text);
    pt_switches_free(&switches);
    return count;
}

/* Reads FILE or FILE:TOPOLOGY, in any format; or else `shown`, which scontrol printed. */
static int read_switches(const char *source, char *shown, struct pt_switches *switches,
                         struct pt_error *error)
{
    if (shown)
        return pt_hostlist_add(&switches->files, source, error)
                   ? -1
                   : pt_switches_read_conf(shown, switches, error);
    char file[PATH_MAX], *text;
    size_t length = pt_fabric_file_length(source);
    if (pt_path_format(file, error, "%.*s", (int)length, source) ||
        pt_switches_load(switches, file, &text, error))
        return -1;
    int status = parse(text, source[length] ? source + length + 1 : NULL, switches, error);
    free(text);
    return status;
}

struct pt_fabric {
    struct pt_switches switches;
    struct switch_tree tree;
};

/* Cables to a second group are plain fact in a discovered fabric. In a typed one, a slip. */
static void note_torn_hosts(struct pt_switches *switches, const struct switch_tree *tree)
{
    if (tree->torn && switches->kind != PT_FABRIC_DISCOVERED)
        pt_append(switches->note, sizeof switches->note,
                  "%smore than one %s lists %.40s%s, and only one counts; list each node once",
                  *switches->note ? ". Also, " : "", pt_switches_noun(switches), tree->first_torn,
                  tree->torn > 1 ? " and other nodes" : "");
}

int pt_fabric_read_shown(char *shown, const char *source, struct pt_fabric **fabric,
                         struct pt_error *error)
{
    struct pt_fabric *made = calloc(1, sizeof *made);
    *fabric = NULL;
    if (!made)
        return pt_out_of_memory(error);
    if (read_switches(source, shown, &made->switches, error) ||
        build_tree(&made->switches, &made->tree, error)) {
        pt_fabric_free(made);
        return -1;
    }
    note_torn_hosts(&made->switches, &made->tree);
    *fabric = made;
    return 0;
}

int pt_fabric_read(const char *source, struct pt_fabric **fabric, struct pt_error *error)
{
    return pt_fabric_read_shown(NULL, source, fabric, error);
}

const char *pt_fabric_note(const struct pt_fabric *fabric)
{
    return fabric->switches.note;
}

static int find_group(const struct switch_tree *tree, const char *host)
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

static void locate_group(const struct switch_tree *tree, int group, struct pt_path *path)
{
    const char *levels[MAX_HEIGHT] = {""};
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
    for (int i = 0; fabric->tree.names && i < fabric->switches.count; i++)
        free(fabric->tree.names[i]);
    free(fabric->tree.names);
    free(fabric->tree.parents);
    free(fabric->tree.hosts);
    pt_switches_free(&fabric->switches);
    free(fabric);
}
