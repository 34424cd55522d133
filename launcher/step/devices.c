#include "launcher/step/devices.h"

#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "launcher/step/record.h"

struct list {
    int count;
    char names[PT_MAX_GPUS][PT_UUID_SIZE];
};

static void split(const char *text, struct list *list)
{
    for (list->count = 0; *text && list->count < PT_MAX_GPUS; list->count++) {
        int length = (int)strcspn(text, ",");
        snprintf(list->names[list->count], PT_UUID_SIZE, "%.*s", length, text);
        text += length + (text[length] == ',');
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

static void list_all(const struct pt_node *node, struct list *list)
{
    for (list->count = 0; list->count < PT_MAX_GPUS && gpu_at(node, list->count) >= 0;
         list->count++)
        snprintf(list->names[list->count], PT_UUID_SIZE, "%d", list->count);
}

/* Slurm's two lists run in parallel, unless someone has since cut or reordered the first. */
static bool run_in_parallel(const struct list *visible, const struct list *step)
{
    for (int i = 1; i < visible->count; i++)
        if (ordinal_of(visible->names[i]) < ordinal_of(visible->names[i - 1]))
            return false;
    return visible->count == step->count;
}

static void add_device(struct pt_devices *devices, const struct pt_device *device)
{
    for (int i = 0; i < devices->count; i++) {
        const struct pt_device *known = &devices->devices[i];
        if (!strcmp(known->name, device->name)) {
            devices->clashed |= known->ordinal != device->ordinal;
            return;
        }
    }
    if (devices->count < PT_MAX_GPUS)
        devices->devices[devices->count++] = *device;
}

void pt_devices_add(struct pt_devices *devices, const struct pt_node *node, const char *visible,
                    const char *step_gpus)
{
    struct list names, step;
    if (!strcmp(visible, PT_ALL_GPUS))
        list_all(node, &names);
    else
        split(visible, &names);
    split(step_gpus, &step);

    const struct list *ordinals = run_in_parallel(&names, &step) ? &step : &names;
    for (int i = 0; i < names.count; i++) {
        struct pt_device device = {.ordinal = ordinal_of(ordinals->names[i]),
                                   .gpu = pt_node_find_gpu(node, names.names[i])};
        memcpy(device.name, names.names[i], sizeof device.name);
        /* Slurm numbers MIG instances as if each were a GPU. */
        bool slice = !strncmp(device.name, "MIG-", 4);
        devices->sliced |= slice;
        if (slice)
            device.gpu = device.ordinal = -1;
        else if (device.gpu < 0 && device.ordinal >= 0)
            device.gpu = gpu_at(node, device.ordinal);
        add_device(devices, &device);
    }
    if (devices->tasks++ == 0 || names.count < devices->fewest)
        devices->fewest = names.count;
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
