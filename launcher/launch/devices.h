/* Which of a node's GPUs its tasks were given between them, and what the tasks call those. */
#ifndef PENTAD_LAUNCHER_LAUNCH_DEVICES_H
#define PENTAD_LAUNCHER_LAUNCH_DEVICES_H

#include "launcher/launch/record.h"
#include "topology/node/usable.h"
#include "topology/placement/host.h"
#include "topology/placement/warnings.h"

enum {
    PT_DEVICE_LIST_SIZE = PT_MAX_GPUS * PT_UUID_SIZE,
    PT_USABLE_TEXT_SIZE = PT_MAX_GPUS * (PT_PCI_SIZE + PT_UUID_SIZE),
};

struct pt_granted_gpu {
    char name[PT_UUID_SIZE]; /* its entry in CUDA_VISIBLE_DEVICES */
    int gpu;                 /* index into the node's GPUs; -1 if its description lacks this one */
};

/* Start from all zeros. */
struct pt_devices {
    int count, tasks;
    struct pt_granted_gpu devices[PT_MAX_GPUS];
    int fewest;         /* that any one task was given */
    int granted;        /* how many Slurm gave the step on this node; 0 outside Slurm */
    const char *usable; /* the first task's PT_FIELD_USABLE; borrowed */
    bool sliced;        /* some are MIG instances, which have no links to place them by */
    bool bound;         /* Slurm has bound a task to only some of those granted */
    bool walled;        /* the tasks cannot all open the same GPUs */
    bool unnamed;       /* nothing tells which GPUs were granted */
};

/* NVIDIA, unless the node's GPUs are AMD's. Ordinals count that maker's GPUs alone. */
enum pt_vendor pt_devices_vendor(const struct pt_node *node);

/* Adds a task's. The driver says which GPU a name stands for; without one, Slurm's ordinals do. */
void pt_devices_add(struct pt_devices *devices, const struct pt_node *node,
                    const struct pt_record *task);

/* Once all tasks are added: refuses a node on which they cannot share their GPUs. */
int pt_devices_check(const struct pt_devices *devices, const char *host, struct pt_error *error);

void pt_devices_warn_bound(const struct pt_devices *devices, const struct pt_host *host,
                           struct pt_warnings *warnings);
void pt_devices_warn_unknown(const struct pt_devices *devices, const struct pt_host *host,
                             struct pt_warnings *warnings);

/* The set of them; empty if the description lacks any. */
uint64_t pt_devices_set(const struct pt_devices *devices);

/* The names of `gpus`, in that order; or if `count` is 0, of all in the order they came. */
void pt_devices_format(const struct pt_devices *devices, const uint8_t *gpus, int count,
                       char text[PT_DEVICE_LIST_SIZE]);

/* The entries of `list` that `picks` numbers, up to the first that it lacks. Returns `text`. */
const char *pt_devices_pick(const char *list, const char *picks, char text[PT_DEVICE_LIST_SIZE]);

#endif
