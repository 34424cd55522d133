/* Each path has a line: its nodes as a hostlist, its block and its switches, with tabs between. */
#include "launcher/launch/fabric_paths.h"

#include <stdlib.h>
#include <string.h>

#include "topology/fabric/names.h"
#include "topology/input.h"

struct located {
    const char *name;
    struct pt_path path;
};

static int by_path(const void *left, const void *right)
{
    const struct located *a = left, *b = right;
    int order = pt_path_compare(&a->path, &b->path);
    return order ? order : strverscmp(a->name, b->name);
}

static bool write_line(const struct pt_path *path, const char *const *names, int count, FILE *out)
{
    char *list = pt_hostlist_compress(names, count);
    if (!list)
        return false;
    fprintf(out, "%s\t%s", list, path->block);
    for (int level = 0; level < path->depth; level++)
        fprintf(out, "\t%s", path->switches[level]);
    free(list);
    return fputc('\n', out) != EOF;
}

static bool write_lines(const struct pt_fabric *fabric, const struct pt_hostlist *list, FILE *out)
{
    struct located *nodes = calloc((size_t)list->count + 1, sizeof *nodes);
    const char **names = calloc((size_t)list->count + 1, sizeof *names);
    bool written = nodes && names;
    for (int i = 0; written && i < list->count; i++) {
        nodes[i].name = list->names[i];
        pt_fabric_locate(fabric, nodes[i].name, &nodes[i].path);
    }
    if (written)
        qsort(nodes, (size_t)list->count, sizeof *nodes, by_path);
    for (int i = 0, count = 0; written && i < list->count; i++) {
        names[count++] = nodes[i].name;
        if (i + 1 < list->count && pt_path_equal(&nodes[i].path, &nodes[i + 1].path))
            continue;
        written = write_line(&nodes[i].path, names, count, out);
        count = 0;
    }
    free(nodes);
    free(names);
    return written;
}

int pt_paths_write(const struct pt_fabric *fabric, const char *nodes, char **text,
                   struct pt_error *error)
{
    struct pt_hostlist list = {0};
    size_t size;
    *text = NULL;
    int status = pt_hostlist_expand(&list, nodes, error);
    FILE *out = status ? NULL : open_memstream(text, &size);
    bool written = out && write_lines(fabric, &list, out);
    if (!status && (!out || fclose(out) || !written))
        status = pt_out_of_memory(error);
    pt_hostlist_free(&list);
    return status;
}

static int apply_line(char *line, const struct pt_name *names, struct pt_host *hosts, int count,
                      struct pt_error *error)
{
    struct pt_path path = {0};
    struct pt_hostlist list = {0};
    int status = pt_hostlist_expand(&list, strsep(&line, "\t"), error);
    if (line)
        pt_input_copy(path.block, sizeof path.block, strsep(&line, "\t"));
    for (const char *name; (name = strsep(&line, "\t"));)
        pt_path_descend(&path, name, strlen(name));
    for (int i = 0; !status && i < list.count; i++) {
        int host = pt_names_find(names, count, list.names[i]);
        if (host >= 0)
            hosts[host].path = path;
    }
    pt_hostlist_free(&list);
    return status;
}

int pt_paths_apply(const char *text, struct pt_host *hosts, int count, struct pt_error *error)
{
    char *copy = strdup(text), *rest = copy;
    struct pt_name *names = calloc((size_t)count + 1, sizeof *names);
    int status = copy && names ? 0 : pt_out_of_memory(error);
    for (int host = 0; !status && host < count; host++) {
        names[host] = (struct pt_name){hosts[host].name, host};
        hosts[host].path = (struct pt_path){0};
    }
    if (!status)
        pt_names_sort(names, count);
    while (!status && rest && *rest)
        status = apply_line(strsep(&rest, "\n"), names, hosts, count, error);
    free(copy);
    free(names);
    return status;
}
