#include "topology/fabric/switches.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "topology/input.h"

enum { MAX_FILE_BYTES = 32 << 20 };

static const char *const nouns[] = {
    [PT_FABRIC_TREE] = "switch",       [PT_FABRIC_BLOCKS] = "block", [PT_FABRIC_RINGS] = "ring",
    [PT_FABRIC_DISCOVERED] = "switch", [PT_FABRIC_TORI] = "torus",
};

const char *pt_switches_noun(const struct pt_switches *switches)
{
    return nouns[switches->kind];
}

/* Refuses a second kind of entry in one topology. */
static int set_kind(struct pt_switches *switches, enum pt_fabric_kind kind, struct pt_error *error)
{
    if ((switches->count || switches->block_size_count) && switches->kind != kind)
        return pt_refuse(error,
                         "a %s cannot follow a %s; a topology has one kind, so remove the other",
                         nouns[kind], nouns[switches->kind]);
    switches->kind = kind;
    return 0;
}

int pt_switches_add(struct pt_switches *switches, struct pt_switch *item, struct pt_error *error)
{
    int cables = switches->cables + item->hosts.count + item->lower.count;
    if (switches->count == PT_MAX_SWITCHES || cables > PT_MAX_CABLES)
        return pt_refuse(error, "the fabric is over the limit of %d switches or %d cables",
                         PT_MAX_SWITCHES, PT_MAX_CABLES);
    if (switches->count == switches->capacity) {
        int capacity = (int)pt_max(16, 2 * (int64_t)switches->capacity);
        struct pt_switch *items = realloc(switches->items, capacity * sizeof *items);
        if (!items)
            return pt_out_of_memory(error);
        switches->items = items;
        switches->capacity = capacity;
    }
    switches->items[switches->count++] = *item;
    switches->cables = cables;
    *item = (struct pt_switch){0};
    return 0;
}

static int check_entry(const struct pt_switch_text *text, struct pt_error *error)
{
    const char *noun = nouns[text->kind], *name = text->name;
    if (!*name)
        return pt_refuse(error, "the %s has no name; give it one", noun);
    if (strlen(name) >= PT_HOST_NAME_SIZE)
        return pt_refuse(error, "the %s's name is over the limit of %d characters", noun,
                         PT_HOST_NAME_SIZE - 1);
    for (const char *at = name; *at; at++)
        if (*at < ' ' || *at > '~')
            return pt_refuse(error, "a name cannot hold the character 0x%02x; remove it",
                             (unsigned char)*at);
    if (text->lower && text->kind != PT_FABRIC_TREE)
        return pt_refuse(error, "%s %s cannot hold switches; list its nodes", noun, name);
    if (text->lower && text->hosts)
        return pt_refuse(error, "switch %s has both nodes and switches under it; keep one", name);
    return 0;
}

int pt_switches_define(struct pt_switches *switches, const struct pt_switch_text *text,
                       struct pt_error *error)
{
    if (set_kind(switches, text->kind, error) || check_entry(text, error))
        return -1;
    struct pt_switch item = {.file = text->file, .line = text->line};
    memcpy(item.name, text->name, strlen(text->name));
    bool failed = (text->hosts && pt_hostlist_expand(&item.hosts, text->hosts, error)) ||
                  (text->lower && pt_hostlist_expand(&item.lower, text->lower, error)) ||
                  pt_switches_add(switches, &item, error);
    pt_hostlist_free(&item.hosts);
    pt_hostlist_free(&item.lower);
    return failed ? -1 : 0;
}

int pt_switches_add_block_size(struct pt_switches *switches, const char *text,
                               struct pt_error *error)
{
    int64_t size;
    if (set_kind(switches, PT_FABRIC_BLOCKS, error))
        return -1;
    if (!pt_parse_integer(text, 1, INT_MAX, &size))
        return pt_refuse(error, "the block size '%.40s' is no count; write sizes such as 18,72",
                         text);
    if (switches->block_size_count == PT_MAX_BLOCK_SIZES)
        return pt_refuse(error, "there are more than %d block sizes, which is the limit",
                         PT_MAX_BLOCK_SIZES);
    if (switches->block_size_count) {
        int64_t last = switches->block_sizes[switches->block_size_count - 1], ratio = size / last;
        if (size % last || ratio < 2 || ratio & (ratio - 1))
            return pt_refuse(error,
                             "the block size %d is not %d times a power of two; use, say, %lld",
                             (int)size, (int)last, 2 * (long long)last);
    }
    switches->block_sizes[switches->block_size_count++] = (int)size;
    return 0;
}

/* "$ cat x", "me@login:~$ cat x", "[root@head etc]# cat x", or a Markdown fence. */
static bool is_pasted_frame(const char *line)
{
    size_t length = strcspn(line, "\n"), prompt = strcspn(line, "$#%>=\"\n");
    if (!strncmp(line, "```", 3))
        return true;
    if (prompt == length || strchr("=\"", line[prompt]) || !strchr(" \n", line[prompt + 1]))
        return false;
    if (line[prompt] == '$')
        return true;
    if (!prompt)
        return *line != '#';
    return memchr(line, '@', prompt) && !memmem(line, prompt, ": ", 2); /* not a line of YAML */
}

int pt_switches_load(struct pt_switches *switches, const char *file, char **text,
                     struct pt_error *error)
{
    if (pt_hostlist_add(&switches->files, file, error) ||
        pt_input_read(file, MAX_FILE_BYTES, text, error))
        return -1;
    for (char *line = *text; *line; line += *line == '\n') {
        size_t length = strcspn(line, "\n");
        if (is_pasted_frame(line))
            memset(line, ' ', length);
        line += length;
    }
    return 0;
}

void pt_switches_free(struct pt_switches *switches)
{
    for (int i = 0; i < switches->count; i++) {
        pt_hostlist_free(&switches->items[i].hosts);
        pt_hostlist_free(&switches->items[i].lower);
    }
    free(switches->items);
    pt_hostlist_free(&switches->files);
    *switches = (struct pt_switches){0};
}
