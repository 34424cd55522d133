#include "launcher/launch/node_records.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"

static int compare_layouts(int task, const char *layout, int first, const char *expected,
                           struct pt_error *error)
{
    if (!strcmp(layout, expected))
        return 0;
    return pt_refuse(error, "task %d has the layout %s, but task %d has %s; give all the same",
                     task, layout, first, expected);
}

static int pool_tasks(const struct pt_host *host, const struct pt_blob *ours, const int *peers,
                      struct pt_summary *summary, struct pt_error *error)
{
    struct pt_cpuset cpus = {0};
    const char **layout = &summary->description.fields[PT_FIELD_LAYOUT];
    for (int i = 0; i < host->tasks; i++) {
        struct pt_record task;
        if (pt_record_read(ours[i], peers[i], &task, error))
            return -1;
        if (i == 0)
            *layout = task.fields[PT_FIELD_LAYOUT];
        if (compare_layouts(peers[i], task.fields[PT_FIELD_LAYOUT], peers[0], *layout, error))
            return -1;
        struct pt_cpuset own;
        pt_cpuset_parse_list(task.fields[PT_FIELD_CPUS], &own);
        for (int word = 0; word < PT_COUNT(cpus.words); word++)
            cpus.words[word] |= own.words[word];
        pt_devices_add(&summary->devices, host->node, &task);
        if (peers[i] == 0)
            summary->record.fields[PT_FIELD_ASKED] = task.fields[PT_FIELD_ASKED];
    }
    summary->record.fields[PT_FIELD_CPUS] =
        pt_cpuset_format(&cpus, summary->cpus, sizeof summary->cpus);
    return 0;
}

typedef void device_check(const struct pt_devices *devices, const struct pt_host *host,
                          struct pt_warnings *warnings);

static int review_devices(const struct pt_host *host, struct pt_summary *summary,
                          struct pt_error *error)
{
    static device_check *const checks[] = {pt_devices_warn_bound, pt_devices_warn_unknown};
    if (pt_devices_check(&summary->devices, host->name, error))
        return -1;
    for (int i = 0; i < PT_COUNT(checks); i++) {
        struct pt_warnings found = {0};
        checks[i](&summary->devices, host, &found);
        pt_append(summary->warnings, sizeof summary->warnings, "%s\n", found.messages[0]);
    }
    summary->record.fields[PT_FIELD_WARNINGS] = summary->warnings;
    return 0;
}

static uint64_t digest(uint64_t hash, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = pt_mix64(hash ^ ((const unsigned char *)data)[i]);
    return hash;
}

static void describe(const struct pt_node *node, struct pt_summary *summary)
{
    const char *layout = summary->description.fields[PT_FIELD_LAYOUT];
    size_t size = pt_hardware_encode(node, summary->hardware);
    summary->description.hardware = (struct pt_bytes){summary->hardware, size};
    snprintf(summary->digest, sizeof summary->digest, "%016" PRIx64,
             digest(digest(0, layout, strlen(layout) + 1), summary->hardware, size));
    summary->record.fields[PT_FIELD_DIGEST] = summary->digest;
    /* Where all nodes are like the first, this saves a round. */
    if (summary->leader == 0) {
        summary->record.fields[PT_FIELD_LAYOUT] = layout;
        summary->record.hardware = summary->description.hardware;
    }
}

int pt_summarize(const struct pt_host *host, const struct pt_blob *ours, const int *peers,
                 struct pt_summary *summary, struct pt_error *error)
{
    struct pt_host given = *host;
    summary->leader = peers[0];
    if (pool_tasks(host, ours, peers, summary, error))
        return -1;
    given.gpus = pt_devices_set(&summary->devices);
    snprintf(summary->gpu_count, sizeof summary->gpu_count, "%d", summary->devices.count);
    summary->record.fields[PT_FIELD_GPU_COUNT] = summary->gpu_count;
    summary->record.fields[PT_FIELD_GRANTED] = summary->devices.granted ? "1" : "";
    summary->record.host = (struct pt_bytes){summary->host, pt_host_encode(&given, summary->host)};
    describe(host->node, summary);
    return review_devices(&given, summary, error);
}

/* `firsts` has the first node of each kind so far. */
static void find_like(struct pt_census *census, int node, int *firsts)
{
    const char *digest = census->nodes[node].record.fields[PT_FIELD_DIGEST];
    int kind = 0;
    while (kind < census->kinds &&
           strcmp(census->nodes[firsts[kind]].record.fields[PT_FIELD_DIGEST], digest) != 0)
        kind++;
    if (kind == census->kinds)
        firsts[census->kinds++] = node;
    census->nodes[node].like = firsts[kind];
}

/* Both of these are leaders, so their records must be there. */
static bool has_record(const struct pt_blob *all, int task, const struct pt_summary *own)
{
    return all[task].size || task == 0 || task == own->leader;
}

int pt_census_read(const struct pt_blob *all, int tasks, const struct pt_summary *own,
                   struct pt_census *census, struct pt_error *error)
{
    size_t count = 1; /* one to spare */
    for (int task = 0; task < tasks; task++)
        count += has_record(all, task, own);
    *census = (struct pt_census){.nodes = calloc(count, sizeof *census->nodes), .summary = own};
    int *firsts = calloc(count, sizeof *firsts);
    int result = census->nodes && firsts ? 0 : pt_out_of_memory(error);
    for (int task = 0; !result && task < tasks; task++) {
        if (!has_record(all, task, own))
            continue;
        if (task == own->leader)
            census->own = census->count;
        census->nodes[census->count].leader = task;
        result = pt_record_read(all[task], task, &census->nodes[census->count].record, error);
        if (!result)
            find_like(census, census->count++, firsts);
    }
    free(firsts);
    return result;
}

static bool owes(const struct pt_census *census, int node)
{
    return node > 0 && census->nodes[node].like == node;
}

const struct pt_record *pt_census_owed(const struct pt_census *census)
{
    return owes(census, census->own) ? &census->summary->description : NULL;
}

int pt_census_complete(struct pt_census *census, const struct pt_blob *all, struct pt_error *error)
{
    const char *layout = census->nodes[0].record.fields[PT_FIELD_LAYOUT];
    for (int i = 0; i < census->count; i++) {
        struct pt_census_node *node = &census->nodes[i];
        struct pt_record description;
        if (!owes(census, i))
            continue;
        if (pt_record_read(all[node->leader], node->leader, &description, error) ||
            compare_layouts(node->leader, description.fields[PT_FIELD_LAYOUT], 0, layout, error))
            return -1;
        node->record.hardware = description.hardware;
    }
    return 0;
}

void pt_census_free(struct pt_census *census)
{
    free(census->nodes);
}
