/* Slurm's topology.yaml: a list of named topologies, of which one is read. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

#include "common/arithmetic.h"
#include "common/error.h"
#include "common/text.h"
#include "topology/fabric/switches.h"

#define refuse_node(node, error, ...)                                                              \
    (pt_error_set((error), PT_BAD_INPUT, __VA_ARGS__),                                             \
     pt_fail_in((error), "line %d", line_of(node)))

enum { MAX_DEPTH = 32, MAX_ALIASES = 256, MAX_VALUES = 1 << 19, MAX_TEXT = 32 << 20 };

struct yaml_usage {
    int depth, aliases, values, documents;
    size_t text; /* bytes */
};

static int line_of(const yaml_node_t *node)
{
    return (int)node->start_mark.line + 1;
}

static int refuse_syntax(const yaml_parser_t *parser, const char *text, struct pt_error *error)
{
    if (parser->error == YAML_MEMORY_ERROR)
        return pt_out_of_memory(error);
    size_t line = parser->problem_mark.line;
    if (parser->error == YAML_READER_ERROR) /* which has an offset, and no mark */
        for (size_t i = 0; i < parser->problem_offset && text[i]; i++)
            line += text[i] == '\n';
    return pt_refuse(error,
                     "line %zu: this is not valid YAML: %s; check the brackets and quotes, "
                     "and indent with spaces",
                     line + 1, parser->problem);
}

static int check_usage(const struct yaml_usage *usage, size_t line, struct pt_error *error)
{
    if (usage->documents > 1)
        return pt_refuse(error, "line %zu: a second document starts; remove the --- above it",
                         line);
    if (usage->depth > MAX_DEPTH)
        return pt_refuse(error, "line %zu: nesting is over the limit of %d levels", line,
                         MAX_DEPTH);
    if (usage->aliases > MAX_ALIASES)
        return pt_refuse(error, "line %zu: anchors and aliases are over the limit of %d", line,
                         MAX_ALIASES);
    if (usage->values > MAX_VALUES)
        return pt_refuse(error, "line %zu: keys and values are over the limit of %d", line,
                         MAX_VALUES);
    if (usage->text > MAX_TEXT)
        return pt_refuse(error, "line %zu: the text is over the limit of %d MiB", line,
                         MAX_TEXT >> 20);
    return 0;
}

static int count_event(const yaml_event_t *event, struct yaml_usage *usage, struct pt_error *error)
{
    yaml_event_type_t type = event->type;
    bool sequence = type == YAML_SEQUENCE_START_EVENT, mapping = type == YAML_MAPPING_START_EVENT,
         scalar = type == YAML_SCALAR_EVENT;
    usage->depth += sequence || mapping;
    usage->depth -= type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT;
    usage->values += sequence || mapping || scalar;
    usage->documents += usage->depth == 1 && type == YAML_SEQUENCE_START_EVENT;
    usage->aliases += type == YAML_ALIAS_EVENT || (scalar && event->data.scalar.anchor) ||
                      (sequence && event->data.sequence_start.anchor) ||
                      (mapping && event->data.mapping_start.anchor);
    return check_usage(usage, event->start_mark.line + 1, error);
}

/* Counts as if each alias were written out, since that is the work that a reader will do. */
static int count_node(yaml_document_t *document, int index, struct yaml_usage *usage,
                      struct pt_error *error)
{
    const yaml_node_t *node = yaml_document_get_node(document, index);
    bool scalar = node->type == YAML_SCALAR_NODE;
    usage->values++;
    usage->text += scalar ? node->data.scalar.length : 0;
    usage->depth += !scalar;
    int status = check_usage(usage, line_of(node), error);
    if (node->type == YAML_SEQUENCE_NODE)
        for (const yaml_node_item_t *item = node->data.sequence.items.start;
             !status && item < node->data.sequence.items.top; item++)
            status = count_node(document, *item, usage, error);
    if (node->type == YAML_MAPPING_NODE)
        for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
             !status && pair < node->data.mapping.pairs.top; pair++)
            status = count_node(document, pair->key, usage, error) ||
                     count_node(document, pair->value, usage, error);
    usage->depth -= !scalar;
    return status ? -1 : 0;
}

/*
 * libyaml compares each %TAG with all those before it, and copies its text into every tag, before
 * any event tells of it. Its lines may end in characters beyond ASCII.
 */
static int refuse_directives(const char *text, struct pt_error *error)
{
    int line = 1;
    for (const char *at = text; *at; line += *at++ == '\n')
        if (*at == '%' && !strncmp(at, "%TAG", strlen("%TAG")) &&
            (at == text || at[-1] == '\n' || (unsigned char)at[-1] > '~'))
            return pt_refuse(error, "line %d: %%TAG is not supported; remove the line", line);
    return 0;
}

/* libyaml has no limits of its own, and its time is quadratic in nesting and in anchors. */
static int check_limits(yaml_parser_t *parser, const char *text, struct pt_error *error)
{
    struct yaml_usage usage = {0};
    int status = 0;
    for (bool ended = false; !ended && !status;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return refuse_syntax(parser, text, error);
        ended = event.type == YAML_STREAM_END_EVENT;
        status = count_event(&event, &usage, error);
        yaml_event_delete(&event);
    }
    return status;
}

/* Loads the document or, without one, checks the limits. */
static int run_parser(const char *text, yaml_document_t *document, struct pt_error *error)
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return pt_out_of_memory(error);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    int status = 0;
    if (!document)
        status = check_limits(&parser, text, error);
    else if (!yaml_parser_load(&parser, document))
        status = refuse_syntax(&parser, text, error);
    yaml_parser_delete(&parser);
    return status;
}

/* The caller ends with yaml_document_delete, unless this fails. */
static int load_document(const char *text, yaml_document_t *document, struct pt_error *error)
{
    enum { ROOT = 1 };
    if (refuse_directives(text, error) || run_parser(text, NULL, error) ||
        run_parser(text, document, error))
        return -1;
    if (!yaml_document_get_root_node(document) ||
        !count_node(document, ROOT, &(struct yaml_usage){0}, error))
        return 0;
    pt_append(error->message, sizeof error->message, " once the aliases are written out");
    yaml_document_delete(document);
    return -1;
}

/* Refuses a node of another type. `what` is its name in the message. */
static int expect(const yaml_node_t *node, yaml_node_type_t type, const char *what,
                  struct pt_error *error)
{
    static const char *const shapes[] = {
        [YAML_SCALAR_NODE] = "a single value",
        [YAML_SEQUENCE_NODE] = "a list, with '- ' before each item",
        [YAML_MAPPING_NODE] = "lines of 'key: value'",
    };
    if (node->type != type)
        return refuse_node(node, error, "%s must be %s", what, shapes[type]);
    if (type == YAML_SCALAR_NODE && memchr(node->data.scalar.value, 0, node->data.scalar.length))
        return refuse_node(node, error, "%s holds a NUL character; remove it", what);
    return 0;
}

/* Item `index` of a sequence, or NULL past the last. */
static yaml_node_t *item_at(yaml_document_t *document, const yaml_node_t *list, int index)
{
    const yaml_node_item_t *items = list->data.sequence.items.start;
    return index < list->data.sequence.items.top - items
               ? yaml_document_get_node(document, items[index])
               : NULL;
}

static bool is_null(const yaml_node_t *node)
{
    if (node->type != YAML_SCALAR_NODE || node->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return false;
    const char *text = (const char *)node->data.scalar.value;
    return !*text || !strcmp(text, "~") || !strcasecmp(text, "null");
}

/* Sets `index` to -1 for a key that is like none of `keys`. */
static int find_key(const yaml_node_t *key, const char *const *keys, int count, int *index,
                    struct pt_error *error)
{
    if (expect(key, YAML_SCALAR_NODE, "a key", error))
        return -1;
    const char *name = (const char *)key->data.scalar.value;
    for (*index = count - 1; *index >= 0; --*index)
        if (!strcasecmp(name, keys[*index]))
            return 0;
    if (!strcmp(name, "<<"))
        return refuse_node(key, error, "merging with << is not supported; write the keys out");
    const char *nearest = pt_nearest_name(name, keys, count);
    return nearest ? refuse_node(key, error, "cannot read '%.40s'; did you mean %s?", name, nearest)
                   : 0;
}

/*
 * Finds the value of each of `keys`, a list that ends in NULL, in any letter case. One that is
 * absent or null gives NULL. Refuses a repeated key and a misspelt one, but passes over others,
 * since each release of Slurm adds some.
 */
static int find_fields(yaml_document_t *document, const yaml_node_t *mapping,
                       const char *const *keys, yaml_node_t **values, struct pt_error *error)
{
    int count = 0;
    for (; keys[count]; count++)
        values[count] = NULL;
    if (expect(mapping, YAML_MAPPING_NODE, "this", error))
        return -1;
    for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
         pair < mapping->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_document_get_node(document, pair->key);
        yaml_node_t *value = yaml_document_get_node(document, pair->value);
        int index;
        if (find_key(key, keys, count, &index, error))
            return -1;
        if (index < 0 || is_null(value))
            continue;
        if (values[index])
            return refuse_node(key, error, "%s is given twice; start each item with '- '",
                               keys[index]);
        values[index] = value;
    }
    return 0;
}

enum { TREE, BLOCK, RING, TORUS, FLAT, NAME, CLUSTER_DEFAULT, FIELD_COUNT };

static const char *const topology_keys[FIELD_COUNT + 1] = {
    "tree", "block", "ring", "torus3d", "flat", "topology", "cluster_default"};

/* The key of each type's list, and the one that names an entry of it. */
static const struct topology_type {
    enum pt_fabric_kind kind;
    const char *list, *name;
} types[] = {
    [TREE] = {PT_FABRIC_TREE, "switches", "switch"},
    [BLOCK] = {PT_FABRIC_BLOCKS, "blocks", "block"},
    [RING] = {PT_FABRIC_RINGS, "rings", "ring"},
    [TORUS] = {PT_FABRIC_TORI, "toruses", "name"},
};

struct yaml_reader {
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
    if (expect(node, YAML_SCALAR_NODE, key, error))
        return -1;
    for (int i = 0; i < PT_COUNT(words); i++) {
        *flag = i % 2;
        if (!strcasecmp(text_of(node), words[i]))
            return 0;
    }
    return refuse_node(node, error, "%s is '%.40s'; write true or false", key, text_of(node));
}

/* Takes a hostlist, or a list of them, or a torus's list of regions. */
static int write_names(struct yaml_reader *reader, const yaml_node_t *node, FILE *out,
                       struct pt_error *error)
{
    bool list = node->type == YAML_SEQUENCE_NODE;
    const yaml_node_t *item = list ? item_at(&reader->document, node, 0) : node;
    for (int i = 1; item; item = list ? item_at(&reader->document, node, i++) : NULL) {
        yaml_node_t *inside = NULL;
        if (list && item->type == YAML_MAPPING_NODE &&
            find_fields(&reader->document, item, (const char *[]){"nodes", NULL}, &inside, error))
            return -1;
        const yaml_node_t *names = inside ? inside : item;
        if (expect(names, YAML_SCALAR_NODE, "a hostlist", error))
            return -1;
        fprintf(out, "%s ", text_of(names));
    }
    return 0;
}

/* Leaves `*names` NULL if there is no node. The caller frees it whatever happens. */
static int read_names(struct yaml_reader *reader, const yaml_node_t *node, char **names,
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

static int read_entry(struct yaml_reader *reader, const struct topology_type *type,
                      const yaml_node_t *node, struct pt_error *error)
{
    enum { ENTRY_NAME, NODES, CHILDREN, REGIONS, COUNT };
    const char *const keys[COUNT + 1] = {type->name, "nodes", "children", "regions"};
    yaml_node_t *fields[COUNT];
    if (find_fields(&reader->document, node, keys, fields, error))
        return -1;
    if (!fields[ENTRY_NAME])
        return refuse_node(node, error, "the item has no name; add '%s: NAME'", type->name);

    char *hosts = NULL, *lower = NULL;
    int status = -1;
    if (!expect(fields[ENTRY_NAME], YAML_SCALAR_NODE, type->name, error) &&
        !read_names(reader, fields[NODES] ? fields[NODES] : fields[REGIONS], &hosts, error) &&
        !read_names(reader, fields[CHILDREN], &lower, error)) {
        const struct pt_switch_text entry = {.kind = type->kind,
                                             .name = text_of(fields[ENTRY_NAME]),
                                             .hosts = hosts,
                                             .lower = lower,
                                             .file = reader->switches->files.names[0],
                                             .line = line_of(node)};
        status = pt_switches_define(reader->switches, &entry, error);
        if (status)
            pt_error_prefix(error, "line %d", line_of(node));
    }
    free(hosts);
    free(lower);
    return status;
}

static int read_block_sizes(struct yaml_reader *reader, const yaml_node_t *list,
                            struct pt_error *error)
{
    if (expect(list, YAML_SEQUENCE_NODE, "block_sizes", error))
        return -1;
    const yaml_node_t *size;
    for (int i = 0; (size = item_at(&reader->document, list, i)); i++) {
        if (expect(size, YAML_SCALAR_NODE, "a block size", error))
            return -1;
        if (pt_switches_add_block_size(reader->switches, text_of(size), error))
            return pt_fail_in(error, "line %d", line_of(size));
    }
    return 0;
}

static int read_body(struct yaml_reader *reader, const struct topology_type *type,
                     const yaml_node_t *body, struct pt_error *error)
{
    enum { LIST, SIZES, COUNT };
    const char *const keys[COUNT + 1] = {type->list, "block_sizes"};
    yaml_node_t *fields[COUNT];
    if (find_fields(&reader->document, body, keys, fields, error))
        return -1;
    if (!fields[LIST])
        return refuse_node(body, error, "the topology has no %s; list them", type->list);
    if (expect(fields[LIST], YAML_SEQUENCE_NODE, type->list, error))
        return -1;
    const yaml_node_t *entry;
    for (int i = 0; (entry = item_at(&reader->document, fields[LIST], i)); i++)
        if (read_entry(reader, type, entry, error))
            return -1;
    return fields[SIZES] ? read_block_sizes(reader, fields[SIZES], error) : 0;
}

static int describe(struct yaml_reader *reader, const yaml_node_t *node, struct topology *topology,
                    struct pt_error *error)
{
    *topology = (struct topology){.node = node};
    yaml_node_t **fields = topology->fields;
    if (find_fields(&reader->document, node, topology_keys, fields, error))
        return -1;
    if (!fields[NAME])
        return refuse_node(node, error,
                           "the topology has no name; start it with '- topology: NAME'");
    if (expect(fields[NAME], YAML_SCALAR_NODE, "topology", error))
        return -1;
    topology->name = text_of(fields[NAME]);
    return fields[CLUSTER_DEFAULT]
               ? read_flag(fields[CLUSTER_DEFAULT], "cluster_default", &topology->is_default, error)
               : 0;
}

/* The one called `wanted`; without that, the first default one, or else the first of all. */
static int choose(struct yaml_reader *reader, const char *wanted, struct topology *chosen,
                  char names[PT_FABRIC_NOTE_SIZE / 2], struct pt_error *error)
{
    const yaml_node_t *root = yaml_document_get_root_node(&reader->document), *node;
    if (root && expect(root, YAML_SEQUENCE_NODE, "topology.yaml", error))
        return -1;
    int count = 0;
    for (; root && (node = item_at(&reader->document, root, count)); count++) {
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

static int read_topology(struct yaml_reader *reader, const char *wanted, struct pt_error *error)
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
        return refuse_node(
            topology.node, error,
            "topology %s must have exactly one of tree, block, ring, torus3d and flat",
            topology.name);
    if (flat)
        return refuse_node(topology.node, error,
                           "topology %s is flat, which tells nothing of the fabric; add :NAME to "
                           "the file's name to pick another of %s",
                           topology.name, names);
    return read_body(reader, &types[type], topology.fields[type], error);
}

int pt_switches_read_yaml(const char *text, const char *topology, struct pt_switches *switches,
                          struct pt_error *error)
{
    struct yaml_reader reader = {.switches = switches};
    int status = load_document(text, &reader.document, error);
    if (!status) {
        status = read_topology(&reader, topology, error);
        yaml_document_delete(&reader.document);
    }
    return status ? pt_fail_in(error, "%s", switches->files.names[0]) : 0;
}

int pt_yaml_count_topologies(const char *text)
{
    yaml_document_t document;
    struct pt_error unread;
    if (load_document(text, &document, &unread))
        return 0;
    const yaml_node_t *root = yaml_document_get_root_node(&document);
    int count = 0;
    while (root && root->type == YAML_SEQUENCE_NODE && item_at(&document, root, count))
        count++;
    yaml_document_delete(&document);
    return count;
}
