#include "launcher/launch/exchange/absence.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

enum { LIST_SIZE = 300 }; /* characters of each list in the message */

static void mark_if_cut(char text[LIST_SIZE])
{
    if (strlen(text) == LIST_SIZE - 1)
        memcpy(text + LIST_SIZE - sizeof "...", "...", sizeof "...");
}

/* Returns how many. */
static int list_tasks(const struct pt_absence *absence, char text[LIST_SIZE])
{
    int count = 0;
    text[0] = '\0';
    for (int first = 0, last; first < absence->tasks; first = last + 1) {
        last = first;
        if (!absence->absent[first])
            continue;
        while (last + 1 < absence->tasks && absence->absent[last + 1])
            last++;
        count += last - first + 1;
        pt_append(text, LIST_SIZE, "%s%d", text[0] ? "," : "", first);
        if (last > first)
            pt_append(text, LIST_SIZE, "-%d", last);
    }
    mark_if_cut(text);
    return count;
}

static void list_nodes(const struct pt_absence *absence, char text[LIST_SIZE])
{
    const char **names = calloc((size_t)absence->nodes->count + 1, sizeof *names);
    int count = 0;
    for (int node = 0; names && node < absence->nodes->count; node++)
        if (absence->missing[node] > 0)
            names[count++] = absence->nodes->names[node];
    char *list = count ? pt_hostlist_compress(names, count) : NULL;
    snprintf(text, LIST_SIZE, "%s", list ? list : "some nodes");
    mark_if_cut(text);
    free(list);
    free(names);
}

int pt_absence_describe(const struct pt_absence *absence, struct pt_error *error)
{
    char tasks[LIST_SIZE], nodes[LIST_SIZE];
    int count = list_tasks(absence, tasks);
    if (!count)
        return 0;
    list_nodes(absence, nodes);
    return pt_fail(error,
                   "%s%d of %d tasks did not arrive within %d s: task%s %s on %s; check that the "
                   "plugin and pentad are installed there%s, or raise timeout= in the layout",
                   absence->perhaps_more ? "at least " : "", count, absence->tasks,
                   absence->timeout, count > 1 ? "s" : "", tasks, nodes, absence->also_check);
}

static void read_counts(const char *text, int *counts, int nodes)
{
    char *end;
    for (int node = 0; node < nodes; text = end + (*end == ',')) {
        long count = strtol(text, &end, 10), repeats = 1;
        if (end == text)
            return;
        if (!strncmp(end, "(x", 2)) {
            repeats = strtol(end + 2, &end, 10);
            end += *end == ')';
        }
        for (; repeats > 0 && node < nodes; repeats--)
            counts[node++] = (int)count;
    }
}

/* Tasks mostly follow the nodes' order, so the search starts where the last one ended. */
static int find_node(const struct pt_hostlist *nodes, struct pt_bytes name, int start)
{
    for (int i = 0; i < nodes->count; i++) {
        int node = (start + i) % nodes->count;
        if (strlen(nodes->names[node]) == name.size &&
            !memcmp(nodes->names[node], name.data, name.size))
            return node;
    }
    return -1;
}

/* Strikes those who came off `missing`. Returns the number of tasks. */
static int read_roll(struct pt_bytes roll, const struct pt_hostlist *nodes, bool *absent,
                     int *missing)
{
    int tasks = 0, last = 0;
    for (struct pt_bytes name; pt_parts_take(&roll, &name); tasks++) {
        absent[tasks] = name.size == 0;
        int node = name.size ? find_node(nodes, name, last) : -1;
        if (node >= 0)
            missing[last = node]--;
    }
    return tasks;
}

int pt_absence_from_roll(struct pt_bytes roll, const char *nodes, const char *counts, int timeout,
                         struct pt_error *error)
{
    struct pt_hostlist list = {0};
    struct pt_error unnamed; /* the tasks' numbers are still worth telling */
    if (pt_hostlist_expand(&list, nodes, &unnamed))
        counts = "";
    bool *absent = calloc(roll.size / PT_PART_HEADER + 1, sizeof *absent);
    int *missing = calloc((size_t)list.count + 1, sizeof *missing);
    int result = absent && missing ? 0 : pt_out_of_memory(error);
    if (!result) {
        read_counts(counts, missing, list.count);
        struct pt_absence absence = {.tasks = read_roll(roll, &list, absent, missing),
                                     .timeout = timeout,
                                     .absent = absent,
                                     .nodes = &list,
                                     .missing = missing,
                                     .also_check = " and that no firewall is before srun's host"};
        result = pt_absence_describe(&absence, error);
    }
    free(absent);
    free(missing);
    pt_hostlist_free(&list);
    return result;
}
