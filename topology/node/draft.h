/* What a source says of a node, from which the rest is worked out the same way for all sources. */
#ifndef PENTAD_TOPOLOGY_NODE_DRAFT_H
#define PENTAD_TOPOLOGY_NODE_DRAFT_H

#include "topology/node/node.h"

/* The links that a source reports, as sets of GPUs. All zeros means that the source has no link
 * data. */
struct pt_links {
    uint64_t known;              /* those whose links it lists, even if there are none */
    uint64_t switched;           /* those with a link to any NVSwitch */
    uint64_t peers[PT_MAX_GPUS]; /* those that each has a link to; one direction is enough */
};

struct pt_draft_nic {
    struct pt_nic nic;
    double pcie_gbps;          /* of its PCIe link, which its device's functions share; or 0 */
    int nearness[PT_MAX_GPUS]; /* to each GPU, on any scale on which more is nearer */
};

/* Starts as all zeros. Devices come in any order, and their domains and nearest NICs are unset. */
struct pt_draft {
    int gpu_count, nic_count, cpu_count;
    struct pt_gpu gpus[PT_MAX_GPUS];
    struct pt_draft_nic nics[PT_MAX_NICS];
    int cores[PT_MAX_CPUS]; /* each CPU's core, counted from 1; 0 if unknown */
    struct pt_links links;
    int rack_nodes;
    char clique[PT_LABEL_SIZE];
    char notes[1024];
    int line; /* of the capture, where its reader is or failed; 0 for the file as a whole */
};

/* These append a device, and return its index or -1. */
int pt_draft_add_gpu(struct pt_draft *draft, const struct pt_gpu *gpu, struct pt_error *error);
int pt_draft_add_nic(struct pt_draft *draft, const struct pt_nic *nic, struct pt_error *error);

/* The index of the GPU at this PCI address, or of the NIC with this name; else -1. */
int pt_draft_find_gpu(const struct pt_draft *draft, const char *pci);
int pt_draft_find_nic(const struct pt_draft *draft, const char *name);

/* Records, once, something that the source leaves out or in doubt. */
void pt_draft_note(struct pt_draft *draft, const char *format, ...) PT_PRINTF(2, 3);

/* Renumbers the devices in PCI order. Those with no address keep their order, after the rest. */
void pt_draft_sort(struct pt_draft *draft);

/* Sorts the draft, and makes a node of it. */
int pt_draft_finish(struct pt_draft *draft, struct pt_node *node, struct pt_error *error);

#endif
