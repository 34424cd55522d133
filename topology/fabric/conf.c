/* Slurm's topology.conf, and what `scontrol show topology` prints in the same syntax. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "common/text.h"
#include "topology/fabric/switches.h"

#define BLANKS " \t"

enum { MAX_INCLUDE_DEPTH = 16, MAX_FILES = 4096, MAX_INCLUDED_BYTES = 32 << 20 };

enum key {
    SWITCH_NAME,
    BLOCK_NAME,
    RING_NAME,
    TORUS_NAME, /* scontrol's alone */
    NODES,
    SWITCHES,
    LINK_SPEED, /* Slurm makes no use of it either */
    BLOCK_SIZES,
    LEVEL, /* this and the rest are scontrol's alone */
    AGGREGATED_BLOCK,
    BLOCK_INDEX,
    BLOCK_SIZE,
    RING_SIZE,
    DIMS,
    PLACEMENT_DIMS, /* on a further line about a torus */
    ANCHORS,
    KEY_COUNT,
};

static const char *const key_names[KEY_COUNT] = {
    "SwitchName", "BlockName",  "RingName",      "TorusName",       "Nodes",      "Switches",
    "LinkSpeed",  "BlockSizes", "Level",         "AggregatedBlock", "BlockIndex", "BlockSize",
    "RingSize",   "Dims",       "PlacementDims", "Anchors",
};

struct conf_reader {
    struct pt_switches *switches;
    int64_t included_bytes;
    int depth;                               /* of includes */
    struct stat open[MAX_INCLUDE_DEPTH + 1]; /* the files being read, outermost first */
    bool located;                            /* the error has its file and line */
};

/*
 * Cuts the next line out of `*text`, without comments, and joined with those that a backslash
 * continues it on. Counts in `*number` the lines that it passes.
 */
static char *next_line(char **text, int *number)
{
    char *line = *text, *end = line;
    for (bool continued = true; continued && **text; ++*number) {
        char *start = *text;
        size_t length = strcspn(start, "\n"), kept = strcspn(start, "#\n");
        *text += length + (start[length] != '\0');
        while (kept && strchr(BLANKS, start[kept - 1]))
            kept--;
        continued = kept && start[kept - 1] == '\\';
        memmove(end, start, kept - continued);
        end += kept - continued;
    }
    *end = '\0';
    return line;
}

static int find_key(const char *word, size_t length)
{
    for (int key = 0; key < KEY_COUNT; key++)
        if (length == strlen(key_names[key]) && !strncasecmp(word, key_names[key], length))
            return key;
    return -1;
}

static bool starts_with_key(const char *text)
{
    size_t length = strcspn(text, "=" BLANKS);
    return text[length] == '=' && find_key(text, length) >= 0;
}

static int refuse_word(const char *word, size_t length, struct pt_error *error)
{
    char name[48];
    snprintf(name, sizeof name, "%.*s", (int)length, word);
    const char *nearest = pt_nearest_name(name, key_names, KEY_COUNT);
    if (nearest)
        return pt_refuse(error, "cannot read '%s'; did you mean %s=...?", name, nearest);
    return pt_refuse(error,
                     "cannot read '%s'; a line of topology.conf is SwitchName=NAME with "
                     "Nodes=LIST or Switches=LIST, and a list has no spaces",
                     name);
}

/* Cuts the value, quoted or not, out of `*text`. NULL if a quote is left open. */
static char *next_value(char **text)
{
    bool quoted = **text == '"';
    char *value = *text + quoted, *end = value + strcspn(value, quoted ? "\"" : BLANKS);
    if (quoted && !*end)
        return NULL;
    *text = end + (*end != '\0');
    *end = '\0';
    return value;
}

static int split_line(char *line, char *values[KEY_COUNT], struct pt_error *error)
{
    while (*(line += strspn(line, BLANKS))) {
        size_t length = strcspn(line, "=" BLANKS);
        char *equals = line + length + strspn(line + length, BLANKS);
        int key = find_key(line, length);
        if (key < 0 || *equals != '=')
            return refuse_word(line, length, error);
        if (values[key])
            return pt_refuse(error, "%s is given twice; give each switch a line of its own",
                             key_names[key]);
        line = equals + 1;
        char *next = line + strspn(line, BLANKS);
        if (next > line && !starts_with_key(next)) /* scontrol may write "Nodes= Switches=a" */
            line = next;
        values[key] = next_value(&line);
        if (!values[key])
            return pt_refuse(error, "the quote after %s= is never closed; close it",
                             key_names[key]);
    }
    return 0;
}

static int read_block_sizes(char *list, struct pt_switches *switches, struct pt_error *error)
{
    switches->block_size_count = 0; /* as in Slurm, the last line wins */
    while (list)
        if (pt_switches_add_block_size(switches, strsep(&list, ","), error))
            return -1;
    return 0;
}

/* scontrol repeats the size on every block, and lists them from the smallest up. */
static int read_block_size(const char *text, struct pt_switches *switches, struct pt_error *error)
{
    int count = switches->block_size_count;
    int64_t size;
    if (count && pt_parse_integer(text, 0, switches->block_sizes[count - 1], &size))
        return 0;
    return pt_switches_add_block_size(switches, text, error);
}

static int read_entry(char *const values[KEY_COUNT], struct pt_switch_text *entry,
                      struct pt_switches *switches, struct pt_error *error)
{
    static const enum pt_fabric_kind kinds[] = {[SWITCH_NAME] = PT_FABRIC_TREE,
                                                [BLOCK_NAME] = PT_FABRIC_BLOCKS,
                                                [RING_NAME] = PT_FABRIC_RINGS,
                                                [TORUS_NAME] = PT_FABRIC_TORI};
    int names = 0;
    for (int key = 0; key < PT_COUNT(kinds); key++) {
        if (!values[key])
            continue;
        entry->kind = kinds[key];
        entry->name = values[key];
        names++;
    }
    if (names != 1)
        return pt_refuse(error, "the line must name one switch or block; start it with "
                                "SwitchName=NAME or BlockName=NAME");
    entry->lower = values[SWITCHES];
    /* At every level, scontrol lists all the nodes further down too. */
    entry->hosts = values[LEVEL] && values[SWITCHES] ? NULL : values[NODES];
    if (entry->hosts && !strcmp(entry->hosts, "(null)")) /* and this where there are none */
        entry->hosts = NULL;
    return pt_switches_define(switches, entry, error);
}

static int read_settings(char *line, struct pt_switch_text *entry, struct pt_switches *switches,
                         struct pt_error *error)
{
    char *values[KEY_COUNT] = {NULL};
    if (split_line(line, values, error))
        return -1;
    int given = 0;
    for (int key = 0; key < KEY_COUNT; key++)
        given += values[key] && key != BLOCK_SIZES;
    if (given == 1 && values[BLOCK_SIZE])
        return pt_refuse(error, "cannot read 'BlockSize'; did you mean BlockSizes=...?");
    if (given && !values[AGGREGATED_BLOCK] && !values[PLACEMENT_DIMS] &&
        read_entry(values, entry, switches, error))
        return -1;
    if (values[BLOCK_SIZE] && read_block_size(values[BLOCK_SIZE], switches, error))
        return -1;
    return values[BLOCK_SIZES] ? read_block_sizes(values[BLOCK_SIZES], switches, error) : 0;
}

/* The file that an Include line names, or NULL if `line` is something else. */
static const char *included_name(char *line)
{
    const size_t length = strlen("include");
    line += strspn(line, BLANKS);
    if (strncasecmp(line, "include", length) != 0 || !strchr(BLANKS, line[length]))
        return NULL;
    return line + length + strspn(line + length, BLANKS);
}

/* Beside the file that includes it or, if that is a link, beside its target. */
static int find_included(char path[PATH_MAX], const char *file, const char *name,
                         struct pt_error *error)
{
    char target[PATH_MAX];
    if (!*name)
        return pt_refuse(error, "Include names no file; write Include FILE");
    if (strstr(name, "%c"))
        return pt_refuse(error, "the %%c in %s needs slurm.conf's ClusterName; write that out",
                         name);
    if (pt_path_beside(path, file, name, error))
        return -1;
    if (pt_path_exists(path) || !realpath(file, target))
        return 0;
    return pt_path_beside(path, target, name, error);
}

static int enter_file(struct conf_reader *reader, const char *path, struct pt_error *error)
{
    if (reader->depth == MAX_INCLUDE_DEPTH || reader->switches->files.count == MAX_FILES)
        return pt_refuse(error, "includes are over the limit of %d deep or %d files",
                         MAX_INCLUDE_DEPTH, MAX_FILES);
    struct stat status = {0};
    bool exists = !stat(path, &status); /* if not, reading it will say why */
    for (int i = 0; exists && i <= reader->depth; i++)
        if (reader->open[i].st_dev == status.st_dev && reader->open[i].st_ino == status.st_ino)
            return pt_refuse(error, "%s comes to include itself; remove an Include", path);
    reader->included_bytes += status.st_size;
    if (reader->included_bytes > MAX_INCLUDED_BYTES)
        return pt_refuse(error, "the included files are over the limit of %d MiB together",
                         MAX_INCLUDED_BYTES >> 20);
    reader->open[++reader->depth] = status;
    return 0;
}

static int read_lines(struct conf_reader *reader, char *text, struct pt_error *error);

static int include(struct conf_reader *reader, const char *file, const char *name,
                   struct pt_error *error)
{
    char path[PATH_MAX], *text;
    if (find_included(path, file, name, error) || enter_file(reader, path, error) ||
        pt_switches_load(reader->switches, path, &text, error))
        return -1;
    int status = read_lines(reader, text, error);
    reader->depth--;
    free(text);
    return status;
}

/* `text` is that of the file that was loaded last. */
static int read_lines(struct conf_reader *reader, char *text, struct pt_error *error)
{
    const char *file = reader->switches->files.names[reader->switches->files.count - 1];
    for (int next = 1; *text;) {
        struct pt_switch_text entry = {.file = file, .line = next};
        char *line = next_line(&text, &next);
        const char *name = included_name(line);
        if (name ? include(reader, file, name, error)
                 : read_settings(line, &entry, reader->switches, error)) {
            if (!reader->located)
                pt_error_prefix(error, "%s: line %d", file, entry.line);
            reader->located = true;
            return -1;
        }
    }
    return 0;
}

int pt_switches_read_conf(char *text, struct pt_switches *switches, struct pt_error *error)
{
    struct conf_reader reader = {.switches = switches};
    stat(switches->files.names[0], &reader.open[0]);
    return read_lines(&reader, text, error);
}
