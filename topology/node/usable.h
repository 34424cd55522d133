/*
 * The GPUs that this process can open, as their driver tells. Under a device cgroup those are some
 * of the node's, and neither Slurm's variables nor its ordinals say which.
 */
#ifndef PENTAD_TOPOLOGY_NODE_USABLE_H
#define PENTAD_TOPOLOGY_NODE_USABLE_H

#include "topology/node/node.h"

/* Start from all zeros, which is also what a machine without a driver gives. */
struct pt_usable {
    enum pt_vendor vendor;
    int count;
    /* Entry i is the runtime's ordinal i: PCI order for CUDA, and the kernel's order for ROCm. */
    struct pt_usable_gpu {
        char pci[PT_PCI_SIZE]; /* the same for all partitions of an AMD GPU */
        char uuid[PT_UUID_SIZE];
    } gpus[PT_MAX_GPUS];
};

void pt_nvml_usable(struct pt_usable *usable);

/* From AMD's kernel driver. `root` holds sys and dev, and is "" for this machine. */
void pt_kfd_usable(const char *root, struct pt_usable *usable);

#endif
