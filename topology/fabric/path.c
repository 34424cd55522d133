#include "topology/fabric/path.h"

#include <stdio.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "topology/input.h"

void pt_path_descend(struct pt_path *path, const char *name, size_t length)
{
    if (path->depth == PT_MAX_LEVELS)
        memmove(path->switches[0], path->switches[1], --path->depth * sizeof path->switches[0]);
    char *level = path->switches[path->depth++];
    pt_input_label(level, PT_SWITCH_NAME_SIZE, name, length);
    if (length < PT_SWITCH_NAME_SIZE)
        return;

    const size_t tail = sizeof "~01234567";
    snprintf(level + PT_SWITCH_NAME_SIZE - tail, tail, "~%08x",
             (uint32_t)pt_hash_bytes(0, name, length));
}

int pt_path_shared(const struct pt_path *a, const struct pt_path *b)
{
    int level = 0;
    while (level < a->depth && level < b->depth && !strcmp(a->switches[level], b->switches[level]))
        level++;
    return level;
}

int pt_path_compare(const struct pt_path *a, const struct pt_path *b)
{
    int level = pt_path_shared(a, b);
    if (level == a->depth || level == b->depth)
        return a->depth - b->depth;
    return strverscmp(a->switches[level], b->switches[level]);
}

bool pt_path_equal(const struct pt_path *a, const struct pt_path *b)
{
    return a->depth == b->depth && pt_path_shared(a, b) == a->depth;
}

static int count_dots(const char *text, const char *end)
{
    int dots = 0;
    for (; text < end; text++)
        dots += *text == '.';
    return dots;
}

/* The dot before the node's own name, which may hold dots too; NULL if there is none. */
static const char *end_of_switches(const char *address, const char *host)
{
    size_t length = strlen(address), name = strlen(host);
    if (length > name && pt_ends_with(address, host) && address[length - name - 1] == '.')
        return address + length - name - 1;
    return strrchr(address, '.');
}

/* A ring or a torus is one leaf. The node's position follows its name, after each colon. */
static void descend_without_position(struct pt_path *path, const char *address, const char *end,
                                     const char *pattern)
{
    for (; end && (pattern = strchr(pattern, ':')); pattern++)
        end = memrchr(address, ':', end - address);
    if (end && end > address)
        pt_path_descend(path, address, end - address);
}

void pt_path_from_slurm(const char *address, const char *pattern, const char *host,
                        struct pt_path *path)
{
    *path = (struct pt_path){0};
    int levels = address && pattern ? count_dots(pattern, strchr(pattern, '\0')) : 0;
    const char *end = levels ? end_of_switches(address, host) : NULL;
    if (!end)
        return;
    if (levels == 1 && strchr(pattern, ':')) {
        descend_without_position(path, address, end, pattern);
        return;
    }

    /* A level with no switch above this node is empty. */
    for (; address < end && *address == '.' && levels > 1; levels--)
        address++;

    /*
     * Dots also occur inside names, and Slurm does not quote them. Where every name can have as
     * many, assume so. Otherwise keep the address whole, which still tells leaves apart.
     */
    int pieces = count_dots(address, end) + 1;
    int per_name = pieces % levels ? pieces : pieces / levels, seen = 0;
    for (const char *at = address; at <= end; at++) {
        if (*at != '.' || ++seen % per_name)
            continue;
        if (at > address)
            pt_path_descend(path, address, at - address);
        address = at + 1;
    }
    if (path->depth && pt_ends_with(pattern, "block.node"))
        memcpy(path->block, path->switches[path->depth - 1], sizeof path->block);
}
