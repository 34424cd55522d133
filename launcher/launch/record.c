#include "launcher/launch/record.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "topology/fabric/hostlist.h"
#include "topology/input.h"

/* The fields in order, each with its NUL, then the host as a part, and the hardware. */
int pt_record_encode(const struct pt_record *record, const struct pt_error *failure,
                     struct pt_blob *blob, struct pt_error *error)
{
    struct pt_record full = *record;
    full.fields[PT_FIELD_RELEASE] = PACKAGE_VERSION;
    if (failure) {
        full.fields[PT_FIELD_STATUS] = failure->status == PT_BAD_INPUT ? "2" : "1";
        full.fields[PT_FIELD_MESSAGE] = failure->message;
    }
    blob->size = PT_PART_HEADER + full.host.size + full.hardware.size;
    for (int i = 0; i < PT_FIELD_COUNT; i++) {
        if (!full.fields[i])
            full.fields[i] = "";
        blob->size += strlen(full.fields[i]) + 1;
    }

    char *end = blob->data = malloc(blob->size);
    if (!end)
        return pt_out_of_memory(error);
    for (int i = 0; i < PT_FIELD_COUNT; i++)
        end = stpcpy(end, full.fields[i]) + 1;
    unsigned char *rest = pt_parts_write((unsigned char *)end, full.host);
    if (full.hardware.size)
        memcpy(rest, full.hardware.data, full.hardware.size);
    return 0;
}

static int cut_short(struct pt_error *error)
{
    return pt_fail(error, "its record is cut short; install the same pentad on all nodes");
}

int pt_record_decode(struct pt_blob blob, struct pt_record *record, struct pt_error *error)
{
    for (int i = 0; i < PT_FIELD_COUNT; i++) {
        size_t length = blob.size ? strnlen(blob.data, blob.size) : 0;
        if (length == blob.size)
            return cut_short(error);
        if (i == PT_FIELD_RELEASE && strcmp(blob.data, PACKAGE_VERSION) != 0)
            return pt_fail(error, "it runs pentad %.20s, not %s; install the same on all nodes",
                           blob.data, PACKAGE_VERSION);
        record->fields[i] = blob.data;
        blob.data += length + 1;
        blob.size -= length + 1;
    }
    record->hardware = pt_blob_bytes(blob);
    return pt_parts_take(&record->hardware, &record->host) ? 0 : cut_short(error);
}

int pt_record_read(struct pt_blob blob, int task, struct pt_record *record, struct pt_error *error)
{
    if (pt_record_decode(blob, record, error))
        return pt_fail_in(error, "task %d", task);
    const char *status = record->fields[PT_FIELD_STATUS];
    if (!*status)
        return 0;
    pt_error_set(error, *status == '2' ? PT_BAD_INPUT : PT_FAILED, "%s",
                 record->fields[PT_FIELD_MESSAGE]);
    return -1;
}

/* Each path has a line: its nodes as a hostlist, its block and its switches, with tabs between. */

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

/*
 * The tasks are text, in runs of a stride and a count, so that a node's take a few bytes whether
 * Slurm deals them in blocks ("1x7,") or cyclically ("256x7,"). A NUL and the content follow.
 */

enum { RUN_SIZE = sizeof "4194304x4194304," };

int pt_bundle_pack(const int *peers, int count, struct pt_bytes content, struct pt_blob *bundle,
                   struct pt_error *error)
{
    char *end = bundle->data = malloc((size_t)count * RUN_SIZE + content.size);
    if (!end)
        return pt_out_of_memory(error);
    for (int first = 0, last = 1; last < count; first = last++) {
        int stride = peers[last] - peers[first];
        while (last + 1 < count && peers[last + 1] - peers[last] == stride)
            last++;
        end += snprintf(end, RUN_SIZE, "%dx%d,", stride, last - first);
    }
    *end++ = '\0';
    if (content.size)
        memcpy(end, content.data, content.size);
    bundle->size = (size_t)(end - bundle->data) + content.size;
    return 0;
}

static bool mark_runs(const char *runs, long task, bool *follows, int tasks)
{
    for (char *end; *runs; runs = end + 1) {
        long stride = strtol(runs, &end, 10);
        long count = *end == 'x' ? strtol(end + 1, &end, 10) : 0;
        if (*end != ',' || stride < 1 || count < 1 || count > (tasks - 1 - task) / stride)
            return false;
        while (count--)
            follows[task += stride] = true;
    }
    return true;
}

int pt_bundle_unpack(struct pt_bytes bundle, int leader, bool *follows, int tasks,
                     struct pt_blob *content, struct pt_error *error)
{
    const char *runs = bundle.data;
    size_t length = strnlen(runs, bundle.size);
    if (length == bundle.size || !mark_runs(runs, leader, follows, tasks))
        return pt_fail(error, "the tasks' records are damaged; install the same pentad on all "
                              "nodes");
    return pt_blob_copy((struct pt_bytes){runs + length + 1, bundle.size - length - 1}, content,
                        error);
}
