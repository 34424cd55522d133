/* Slurm's topology.yaml: a list of named topologies, of which one is read. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "topology/fabric/document.h"
#include "topology/fabric/formats.h"

enum { TREE, BLOCK, RING, TORUS, FLAT, NAME, CLUSTER_DEFAULT, FIELD_COUNT };

static const char *const topology_keys[FIELD_COUNT + 1] = {
    "tree", "block", "ring", "torus3d", "flat", "topology", "cluster_default"};

/* The key of each type's list, and the one that names an entry of it. */
static const struct type {
    enum pt_fabric_kind kind;
    const char *list, *name;
} types[] = {
    [TREE] = {PT_FABRIC_TREE, "switches", "switch"},
    [BLOCK] = {PT_FABRIC_BLOCKS, "blocks", "block"},
    [RING] = {PT_FABRIC_RINGS, "rings", "ring"},
    [TORUS] = {PT_FABRIC_TORI, "toruses", "name"},
};

struct reader {
    yaml_document_t document;
    struct pt_switches *switches;
};

struct topology {
    const yaml_node_t *node;
    yaml_node_t *fields[FIELD_COUNT];
    const char *name;
    bool is_default;
};

static const char *text_of(const yaml_node_t *scalar)
{
    return (const char *)scalar->data.scalar.value;
}

static int read_flag(const yaml_node_t *node, const char *key, bool *flag, struct pt_error *error)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    if (pt_yaml_expect(node, YAML_SCALAR_NODE, key, error))
        return -1;
    for (int i = 0; i < PT_COUNT(words); i++) {
        *flag = i % 2;
        if (!strcasecmp(text_of(node), words[i]))
            return 0;
    }
    return pt_yaml_refuse(node, error, "%s is '%.40s'; write true or false", key, text_of(node));
}

/* Takes a hostlist, or a list of them, or a torus's list of regions. */
static int write_names(struct reader *reader, const yaml_node_t *node, FILE *out,
                       struct pt_error *error)
{
    bool list = node->type == YAML_SEQUENCE_NODE;
    const yaml_node_t *item = list ? pt_yaml_item(&reader->document, node, 0) : node;
    for (int i = 1; item; item = list ? pt_yaml_item(&reader->document, node, i++) : NULL) {
        yaml_node_t *inside = NULL;
        if (list && item->type == YAML_MAPPING_NODE &&
            pt_yaml_fields(&reader->document, item, (const char *[]){"nodes", NULL}, &inside,
                           error))
            return -1;
        const yaml_node_t *names = inside ? inside : item;
        if (pt_yaml_expect(names, YAML_SCALAR_NODE, "a hostlist", error))
            return -1;
        fprintf(out, "%s ", text_of(names));
    }
    return 0;
}

/* Leaves `*names` NULL if there is no node. The caller frees it whatever happens. */
static int read_names(struct reader *reader, const yaml_node_t *node, char **names,
                      struct pt_error *error)
{
    if (!node)
        return 0;
    size_t size;
    FILE *out = open_memstream(names, &size);
    if (!out)
        return pt_out_of_memory(error);
    int status = write_names(reader, node, out, error);
    bool failed = ferror(out);
    return fclose(out) || failed ? pt_out_of_memory(error) : status;
}

static int read_entry(struct reader *reader, const struct type *type, const yaml_node_t *node,
                      struct pt_error *error)
{
    enum { ENTRY_NAME, NODES, CHILDREN, REGIONS, COUNT };
    const char *const keys[COUNT + 1] = {type->name, "nodes", "children", "regions"};
    yaml_node_t *fields[COUNT];
    if (pt_yaml_fields(&reader->document, node, keys, fields, error))
        return -1;
    if (!fields[ENTRY_NAME])
        return pt_yaml_refuse(node, error, "the item has no name; add '%s: NAME'", type->name);

    char *hosts = NULL, *lower = NULL;
    int status = -1;
    if (!pt_yaml_expect(fields[ENTRY_NAME], YAML_SCALAR_NODE, type->name, error) &&
        !read_names(reader, fields[NODES] ? fields[NODES] : fields[REGIONS], &hosts, error) &&
        !read_names(reader, fields[CHILDREN], &lower, error)) {
        const struct pt_switch_text entry = {.kind = type->kind,
                                             .name = text_of(fields[ENTRY_NAME]),
                                             .hosts = hosts,
                                             .lower = lower,
                                             .file = reader->switches->files.names[0],
                                             .line = pt_yaml_line(node)};
        status = pt_switches_define(reader->switches, &entry, error);
        if (status)
            pt_yaml_blame(node, error);
    }
    free(hosts);
    free(lower);
    return status;
}

static int read_block_sizes(struct reader *reader, const yaml_node_t *list, struct pt_error *error)
{
    if (pt_yaml_expect(list, YAML_SEQUENCE_NODE, "block_sizes", error))
        return -1;
    const yaml_node_t *size;
    for (int i = 0; (size = pt_yaml_item(&reader->document, list, i)); i++) {
        if (pt_yaml_expect(size, YAML_SCALAR_NODE, "a block size", error))
            return -1;
        if (pt_switches_add_block_size(reader->switches, text_of(size), error)) {
            pt_yaml_blame(size, error);
            return -1;
        }
    }
    return 0;
}

static int read_body(struct reader *reader, const struct type *type, const yaml_node_t *body,
                     struct pt_error *error)
{
    enum { LIST, SIZES, COUNT };
    const char *const keys[COUNT + 1] = {type->list, "block_sizes"};
    yaml_node_t *fields[COUNT];
    if (pt_yaml_fields(&reader->document, body, keys, fields, error))
        return -1;
    if (!fields[LIST])
        return pt_yaml_refuse(body, error, "the topology has no %s; list them", type->list);
    if (pt_yaml_expect(fields[LIST], YAML_SEQUENCE_NODE, type->list, error))
        return -1;
    const yaml_node_t *entry;
    for (int i = 0; (entry = pt_yaml_item(&reader->document, fields[LIST], i)); i++)
        if (read_entry(reader, type, entry, error))
            return -1;
    return fields[SIZES] ? read_block_sizes(reader, fields[SIZES], error) : 0;
}

static int describe(struct reader *reader, const yaml_node_t *node, struct topology *topology,
                    struct pt_error *error)
{
    *topology = (struct topology){.node = node};
    yaml_node_t **fields = topology->fields;
    if (pt_yaml_fields(&reader->document, node, topology_keys, fields, error))
        return -1;
    if (!fields[NAME])
        return pt_yaml_refuse(node, error,
                              "the topology has no name; start it with '- topology: NAME'");
    if (pt_yaml_expect(fields[NAME], YAML_SCALAR_NODE, "topology", error))
        return -1;
    topology->name = text_of(fields[NAME]);
    return fields[CLUSTER_DEFAULT]
               ? read_flag(fields[CLUSTER_DEFAULT], "cluster_default", &topology->is_default, error)
               : 0;
}

/* The one called `wanted`; without that, the first default one, or else the first of all. */
static int choose(struct reader *reader, const char *wanted, struct topology *chosen,
                  char names[PT_FABRIC_NOTE_SIZE / 2], struct pt_error *error)
{
    const yaml_node_t *root = yaml_document_get_root_node(&reader->document), *node;
    if (root && pt_yaml_expect(root, YAML_SEQUENCE_NODE, "topology.yaml", error))
        return -1;
    int count = 0;
    for (; root && (node = pt_yaml_item(&reader->document, root, count)); count++) {
        struct topology next;
        if (describe(reader, node, &next, error))
            return -1;
        pt_append(names, PT_FABRIC_NOTE_SIZE / 2, "%s%s", count ? ", " : "", next.name);
        if (wanted ? !chosen->node && !strcasecmp(next.name, wanted)
                   : !chosen->node || (next.is_default && !chosen->is_default))
            *chosen = next;
    }
    if (!count)
        return pt_refuse(error, "no topology is defined; start one with '- topology: NAME'");
    if (!chosen->node)
        return pt_refuse(error, "no topology is called '%s'; there are: %s", wanted, names);
    if (!wanted && !chosen->is_default && count > 1)
        pt_append(reader->switches->note, PT_FABRIC_NOTE_SIZE,
                  "no topology is the cluster_default, so the first is used; add :NAME to the "
                  "file's name to pick one of %s",
                  names);
    return 0;
}

static int read_topology(struct reader *reader, const char *wanted, struct pt_error *error)
{
    struct topology topology = {0};
    char names[PT_FABRIC_NOTE_SIZE / 2] = "";
    if (choose(reader, wanted, &topology, names, error))
        return -1;

    const yaml_node_t *options = topology.fields[FLAT];
    bool flat = options;
    if (options && options->type != YAML_MAPPING_NODE && read_flag(options, "flat", &flat, error))
        return -1;
    int found = 0, type = 0;
    for (int i = 0; i < PT_COUNT(types); i++) {
        found += topology.fields[i] != NULL;
        type = topology.fields[i] ? i : type;
    }
    if (found + flat != 1)
        return pt_yaml_refuse(
            topology.node, error,
            "topology %s must have exactly one of tree, block, ring, torus3d and flat",
            topology.name);
    if (flat)
        return pt_yaml_refuse(
            topology.node, error,
            "topology %s is flat, which tells nothing of the fabric; add :NAME to "
            "the file's name to pick another of %s",
            topology.name, names);
    return read_body(reader, &types[type], topology.fields[type], error);
}

int pt_switches_read_yaml(const char *text, const char *topology, struct pt_switches *switches,
                          struct pt_error *error)
{
    struct reader reader = {.switches = switches};
    int status = pt_yaml_load(text, &reader.document, error);
    if (!status) {
        status = read_topology(&reader, topology, error);
        yaml_document_delete(&reader.document);
    }
    if (status)
        pt_error_prefix(error, "%s", switches->files.names[0]);
    return status;
}

int pt_yaml_count_topologies(const char *text)
{
    yaml_document_t document;
    struct pt_error unread;
    if (pt_yaml_load(text, &document, &unread))
        return 0;
    const yaml_node_t *root = yaml_document_get_root_node(&document);
    int count = 0;
    while (root && root->type == YAML_SEQUENCE_NODE && pt_yaml_item(&document, root, count))
        count++;
    yaml_document_delete(&document);
    return count;
}
