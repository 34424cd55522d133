/* Which of a node's GPUs its tasks were given between them, and what the tasks call those. */
#ifndef PENTAD_LAUNCHER_STEP_DEVICES_H
#define PENTAD_LAUNCHER_STEP_DEVICES_H

#include "topology/node/node.h"

enum { PT_DEVICE_LIST_SIZE = PT_MAX_GPUS * PT_UUID_SIZE };

struct pt_device {
    char name[PT_UUID_SIZE]; /* its entry in CUDA_VISIBLE_DEVICES */
    int ordinal;             /* its number on the whole node, or -1 if only the name is known */
    int gpu;                 /* index into the node's GPUs; -1 if its description lacks this one */
};

/* Start from all zeros. */
struct pt_devices {
    int count, tasks;
    struct pt_device devices[PT_MAX_GPUS];
    int fewest;   /* that any one task was given */
    bool sliced;  /* some are MIG instances, which stay with the tasks that Slurm gave them to */
    bool clashed; /* two GPUs go by one name, so each task is walled in with its own */
};

/* NVIDIA, unless the node's GPUs are AMD's. Ordinals count that maker's GPUs alone. */
enum pt_vendor pt_devices_vendor(const struct pt_node *node);

/* Adds a task's. Under device cgroups `visible` counts from 0, while `step_gpus` does not. */
void pt_devices_add(struct pt_devices *devices, const struct pt_node *node, const char *visible,
                    const char *step_gpus);

/* The set of them; empty if the description lacks any. */
uint64_t pt_devices_set(const struct pt_devices *devices);

/* The names of `gpus`, in that order; or if `count` is 0, of all in the order they came. */
void pt_devices_format(const struct pt_devices *devices, const uint8_t *gpus, int count,
                       char text[PT_DEVICE_LIST_SIZE]);

#endif
