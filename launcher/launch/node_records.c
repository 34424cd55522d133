#include "launcher/launch/node_records.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/text.h"

#define SHARE_GPUS "ask for --gpu-bind=none"

struct gpu_names {
    int count;
    char names[PT_MAX_GPUS][PT_UUID_SIZE];
};

/* Copies the first entry of a list, and returns the rest. */
static const char *take_entry(const char *text, char *entry, size_t size)
{
    int length = (int)strcspn(text, ",");
    snprintf(entry, size, "%.*s", length, text);
    return text + length + (text[length] == ',');
}

static void split(const char *text, struct gpu_names *list)
{
    for (list->count = 0; *text && list->count < PT_MAX_GPUS; list->count++)
        text = take_entry(text, list->names[list->count], PT_UUID_SIZE);
}

static void parse_usable(const char *text, struct pt_usable *usable)
{
    for (usable->count = 0; *text && usable->count < PT_MAX_GPUS; usable->count++) {
        struct pt_usable_gpu *gpu = &usable->gpus[usable->count];
        text = take_entry(take_entry(text, gpu->pci, sizeof gpu->pci), gpu->uuid, sizeof gpu->uuid);
    }
}

static int ordinal_of(const char *name)
{
    int64_t ordinal;
    return pt_parse_integer(name, 0, INT_MAX, &ordinal) ? (int)ordinal : -1;
}

enum pt_vendor pt_devices_vendor(const struct pt_node *node)
{
    enum pt_vendor vendor = PT_NVIDIA;
    for (int gpu = 0; gpu < node->gpu_count; gpu++) {
        if (node->gpus[gpu].vendor == PT_NVIDIA)
            return PT_NVIDIA;
        if (node->gpus[gpu].vendor == PT_AMD)
            vendor = PT_AMD;
    }
    return vendor;
}

/* Each partition of a GPU has an ordinal of its own. */
static int gpu_at(const struct pt_node *node, int ordinal)
{
    enum pt_vendor vendor = pt_devices_vendor(node);
    for (int gpu = 0; gpu < node->gpu_count; gpu++) {
        if (node->gpus[gpu].vendor == vendor)
            ordinal -= node->gpus[gpu].partitions ? node->gpus[gpu].partitions : 1;
        if (ordinal < 0)
            return gpu;
    }
    return -1;
}

static int count_ordinals(const struct pt_node *node)
{
    int count = 0;
    while (count < PT_MAX_GPUS && gpu_at(node, count) >= 0)
        count++;
    return count;
}

static void count_up(int count, struct gpu_names *list)
{
    for (list->count = 0; list->count < count; list->count++)
        snprintf(list->names[list->count], PT_UUID_SIZE, "%d", list->count);
}

/* A sandbox's nodes are not the machine that the driver speaks of. */
static bool describes(const struct pt_node *node, const struct pt_usable *usable)
{
    for (int i = 0; i < usable->count; i++)
        if (pt_node_find_gpu(node, usable->gpus[i].pci) < 0)
            return false;
    return true;
}

/*
 * For a task without a list of its GPUs, as under Slurm 22.05's --gpu-bind=none. False if it has
 * only some of those that it can open, and nothing says which.
 */
static bool list_all(const struct pt_node *node, const struct pt_usable *usable,
                     const struct gpu_names *step, int granted, struct gpu_names *names)
{
    count_up(usable->count ? usable->count : count_ordinals(node), names);
    if (!granted || !names->count || names->count == granted)
        return true;
    *names = *step;
    return names->count == granted;
}

/* A name is an ordinal, or the start of a UUID. -1 if the driver knows no such GPU. */
static int gpu_by_driver(const struct pt_node *node, const struct pt_usable *usable,
                         const char *name)
{
    int ordinal = ordinal_of(name);
    for (int i = 0; i < usable->count; i++)
        if (i == ordinal || (*name && !strncasecmp(usable->gpus[i].uuid, name, strlen(name))))
            return pt_node_find_gpu(node, usable->gpus[i].pci);
    return -1;
}

/* Slurm's two lists run in parallel, unless someone has since cut or reordered the first. */
static bool run_in_parallel(const struct gpu_names *visible, const struct gpu_names *step)
{
    for (int i = 1; i < visible->count; i++)
        if (ordinal_of(visible->names[i]) < ordinal_of(visible->names[i - 1]))
            return false;
    return visible->count == step->count;
}

/* Under device cgroups `names` counts from 0, while `step` does not. */
static int gpu_by_slurm(const struct pt_node *node, const struct gpu_names *names,
                        const struct gpu_names *step, int index)
{
    int gpu = pt_node_find_gpu(node, names->names[index]);
    int ordinal = ordinal_of((run_in_parallel(names, step) ? step : names)->names[index]);
    return gpu < 0 && ordinal >= 0 ? gpu_at(node, ordinal) : gpu;
}

static void add_device(struct pt_devices *devices, const char *name, int gpu)
{
    for (int i = 0; i < devices->count; i++) {
        if (!strcmp(devices->devices[i].name, name)) {
            devices->walled |= devices->devices[i].gpu != gpu;
            return;
        }
    }
    if (devices->count == PT_MAX_GPUS)
        return;
    struct pt_granted_gpu *device = &devices->devices[devices->count++];
    memcpy(device->name, name, sizeof device->name);
    device->gpu = gpu;
}

void pt_devices_add(struct pt_devices *devices, const struct pt_node *node,
                    const struct pt_record *task)
{
    struct gpu_names names, step;
    struct pt_usable usable;
    split(task->fields[PT_FIELD_VISIBLE], &names);
    split(task->fields[PT_FIELD_STEP_GPUS], &step);
    parse_usable(task->fields[PT_FIELD_USABLE], &usable);
    if (!describes(node, &usable))
        usable.count = 0;
    devices->granted = (int)pt_max(ordinal_of(task->fields[PT_FIELD_GPUS_ON_NODE]), 0);
    if (!strcmp(task->fields[PT_FIELD_VISIBLE], PT_ALL_GPUS))
        devices->unnamed |= !list_all(node, &usable, &step, devices->granted, &names);

    for (int i = 0; i < names.count; i++) {
        /* Slurm numbers MIG instances as if each were a GPU. */
        bool slice = !strncmp(names.names[i], "MIG-", 4);
        int gpu = slice ? -1 : gpu_by_driver(node, &usable, names.names[i]);
        if (gpu < 0 && !slice)
            gpu = gpu_by_slurm(node, &names, &step, i);
        add_device(devices, names.names[i], gpu);
        devices->sliced |= slice;
    }
    if (devices->tasks++ == 0) {
        devices->fewest = names.count;
        devices->usable = task->fields[PT_FIELD_USABLE];
    }
    devices->fewest = (int)pt_min(devices->fewest, names.count);
    devices->bound |= step.count && step.count < devices->granted;
    devices->walled |= strcmp(devices->usable, task->fields[PT_FIELD_USABLE]) != 0;
}

int pt_devices_check(const struct pt_devices *devices, const char *host, struct pt_error *error)
{
    /* Without a driver to ask, this is the sign: all tasks have the same list, and it is short. */
    bool alike = devices->bound && devices->tasks > 1 && devices->fewest == devices->count;
    if (!devices->sliced && (devices->walled || alike))
        return pt_refuse(error,
                         "each task on %s can see only its own GPU, so NCCL would lose NVLink or "
                         "fail; " SHARE_GPUS,
                         host);
    if (devices->unnamed)
        return pt_refuse(error,
                         "Slurm does not say which %d GPUs the step has on %s; in place of "
                         "--gpu-bind and --gpus-per-task, ask for --gpus-per-node=%d",
                         devices->granted, host, devices->granted);
    return 0;
}

static void devices_warn_bound(const struct pt_devices *devices, const struct pt_host *host,
                               struct pt_warnings *warnings)
{
    if (devices->fewest == devices->count || devices->sliced)
        return;
    pt_warn(warnings,
            "each task on %s was given only its own GPU; it now sees all %d, which device cgroups "
            "would prevent; use --gpus-per-node in place of --gpus-per-task and --gpu-bind",
            host->name, devices->count);
}

static void devices_warn_unknown(const struct pt_devices *devices, const struct pt_host *host,
                                 struct pt_warnings *warnings)
{
    if (!devices->count || host->gpus)
        return;
    char names[PT_DEVICE_LIST_SIZE];
    pt_devices_format(devices, NULL, 0, names);
    if (devices->sliced)
        pt_warn(warnings,
                "the tasks on %s have MIG instances, which have no NVLink, so they are not placed; "
                "ask for whole GPUs to have them placed",
                host->name);
    else if (host->node->gpu_count && !count_ordinals(host->node))
        pt_warn(warnings,
                "%s has Intel accelerators, which pentad plans for but does not place; have the "
                "program choose its device by LOCAL_RANK",
                host->name);
    else
        pt_warn(warnings,
                "the GPUs %.100s are not among the %d found on %s, so ranks take them in "
                "that order; see `pentad topo`, or describe the node with node=",
                names, host->node->gpu_count, host->name);
}

/* The set of them; empty if the description lacks any. */
static uint64_t devices_set(const struct pt_devices *devices)
{
    uint64_t set = 0;
    for (int i = 0; i < devices->count; i++) {
        int gpu = devices->devices[i].gpu;
        /* Slices of one GPU are no more placeable than a GPU that we do not know. */
        if (gpu < 0 || set >> gpu & 1)
            return 0;
        set |= UINT64_C(1) << gpu;
    }
    return set;
}

void pt_devices_format(const struct pt_devices *devices, const uint8_t *gpus, int count,
                       char text[PT_DEVICE_LIST_SIZE])
{
    text[0] = '\0';
    for (int position = 0; position < devices->count; position++)
        for (int i = 0; i < devices->count; i++)
            if (count ? devices->devices[i].gpu == gpus[position] : i == position)
                pt_append(text, PT_DEVICE_LIST_SIZE, "%s%s", position ? "," : "",
                          devices->devices[i].name);
}

const char *pt_devices_pick(const char *list, const char *picks, char text[PT_DEVICE_LIST_SIZE])
{
    struct gpu_names entries, numbers;
    split(list, &entries);
    split(picks, &numbers);
    text[0] = '\0';
    for (int i = 0; i < numbers.count; i++) {
        int number = ordinal_of(numbers.names[i]);
        if (number < 0 || number >= entries.count)
            break;
        pt_append(text, PT_DEVICE_LIST_SIZE, "%s%s", i ? "," : "", entries.names[number]);
    }
    return text;
}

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

static int review_devices(const struct pt_host *host, struct pt_summary *summary,
                          struct pt_error *error)
{
    struct pt_warnings bound = {0}, unknown = {0};
    devices_warn_bound(&summary->devices, host, &bound);
    devices_warn_unknown(&summary->devices, host, &unknown);
    pt_append(summary->warnings, sizeof summary->warnings, "%s\n%s\n", bound.messages[0],
              unknown.messages[0]);
    summary->record.fields[PT_FIELD_WARNINGS] = summary->warnings;
    return pt_devices_check(&summary->devices, host->name, error);
}

static void describe(const struct pt_node *node, struct pt_summary *summary)
{
    const char *layout = summary->description.fields[PT_FIELD_LAYOUT];
    size_t size = pt_hardware_encode(node, summary->hardware);
    summary->description.hardware = (struct pt_bytes){summary->hardware, size};
    snprintf(summary->digest, sizeof summary->digest, "%016" PRIx64,
             pt_hash_bytes(pt_hash_bytes(0, layout, strlen(layout) + 1), summary->hardware, size));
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
    given.gpus = devices_set(&summary->devices);
    snprintf(summary->gpu_count, sizeof summary->gpu_count, "%d", summary->devices.count);
    summary->record.fields[PT_FIELD_GPU_COUNT] = summary->gpu_count;
    summary->record.fields[PT_FIELD_GRANTED] = summary->devices.granted ? "1" : "";
    summary->record.host = (struct pt_bytes){summary->host, pt_host_encode(&given, summary->host)};
    describe(host->node, summary);
    return review_devices(&given, summary, error);
}

/* `firsts` has the first node of each type so far. */
static void find_like(struct pt_census *census, int node, int *firsts)
{
    const char *digest = census->nodes[node].record.fields[PT_FIELD_DIGEST];
    int type = 0;
    while (type < census->types &&
           strcmp(census->nodes[firsts[type]].record.fields[PT_FIELD_DIGEST], digest) != 0)
        type++;
    if (type == census->types)
        firsts[census->types++] = node;
    census->nodes[node].like = firsts[type];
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
