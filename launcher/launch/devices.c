#include "launcher/launch/devices.h"

#include <limits.h>
#include <stdio.h>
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

void pt_devices_warn_bound(const struct pt_devices *devices, const struct pt_host *host,
                           struct pt_warnings *warnings)
{
    if (devices->fewest == devices->count || devices->sliced)
        return;
    pt_warn(warnings,
            "each task on %s was given only its own GPU; it now sees all %d, which device cgroups "
            "would prevent; use --gpus-per-node in place of --gpus-per-task and --gpu-bind",
            host->name, devices->count);
}

void pt_devices_warn_unknown(const struct pt_devices *devices, const struct pt_host *host,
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

uint64_t pt_devices_set(const struct pt_devices *devices)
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
