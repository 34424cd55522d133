/* The syntax of Slurm's topology.conf. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "topology/fabric/switches.h"

#define BLANKS " \t"

/* The last two guide Slurm's choice of nodes, and say nothing of what is next to what. */
enum key { SWITCH_NAME, BLOCK_NAME, NODES, SWITCHES, LINK_SPEED, BLOCK_SIZES, KEY_COUNT };

static const char *const key_names[KEY_COUNT] = {"SwitchName", "BlockName", "Nodes",
                                                 "Switches",   "LinkSpeed", "BlockSizes"};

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

static int split_line(char *line, const char *values[KEY_COUNT], struct pt_error *error)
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
        line = equals + 1 + strspn(equals + 1, BLANKS);
        values[key] = next_value(&line);
        if (!values[key])
            return pt_refuse(error, "the quote after %s= is never closed; close it",
                             key_names[key]);
    }
    return 0;
}

static int describe_switch(const char *const values[KEY_COUNT], struct pt_switch *item,
                           struct pt_error *error)
{
    const char *name = values[SWITCH_NAME] ? values[SWITCH_NAME] : values[BLOCK_NAME];
    if (!name || !*name || (values[SWITCH_NAME] && values[BLOCK_NAME]))
        return pt_refuse(error, "the line must name one switch; start it with SwitchName=NAME");
    if (snprintf(item->name, sizeof item->name, "%s", name) >= (int)sizeof item->name)
        return pt_refuse(error, "the switch's name is over the limit of %d characters",
                         PT_HOST_NAME_SIZE - 1);
    if (values[NODES] && values[SWITCHES])
        return pt_refuse(error, "switch %s has both Nodes and Switches; keep one", name);
    if (values[NODES])
        return pt_hostlist_expand(&item->hosts, values[NODES], error);
    if (values[SWITCHES])
        return pt_hostlist_expand(&item->lower, values[SWITCHES], error);
    if (values[BLOCK_NAME])
        return 0; /* Slurm allows a block that is still empty */
    return pt_refuse(error, "switch %s has nothing under it; add Nodes=LIST or Switches=LIST",
                     name);
}

static int read_line(char *line, int number, struct pt_switches *switches, struct pt_error *error)
{
    const char *values[KEY_COUNT] = {NULL};
    if (split_line(line, values, error))
        return -1;
    int given = 0;
    for (int key = 0; key < KEY_COUNT; key++)
        given += values[key] && key != BLOCK_SIZES;
    if (!given)
        return 0;

    struct pt_switch item = {.line = number};
    int status =
        describe_switch(values, &item, error) ? -1 : pt_switches_add(switches, &item, error);
    pt_hostlist_free(&item.hosts);
    pt_hostlist_free(&item.lower);
    return status;
}

int pt_switches_read_conf(char *text, struct pt_switches *switches, struct pt_error *error)
{
    for (int next = 1; *text;) {
        int number = next;
        if (read_line(next_line(&text, &next), number, switches, error)) {
            pt_error_prefix(error, "line %d", number);
            return -1;
        }
    }
    return 0;
}
