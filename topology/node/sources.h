/* The sources of a node's description, among which pt_node_read() chooses. */
#ifndef PENTAD_TOPOLOGY_NODE_SOURCES_H
#define PENTAD_TOPOLOGY_NODE_SOURCES_H

#include <libxml/tree.h>

#include "topology/node/draft.h"

/* Each of these fills in an empty draft. */
int pt_hwloc_read(const xmlNode *root, struct pt_draft *draft, struct pt_error *error);
int pt_nccl_read(const xmlNode *root, struct pt_draft *draft, struct pt_error *error);

/* `text` is overwritten. Returns 1 if it holds no matrix of `nvidia-smi topo -m`. */
int pt_nvidia_smi_read(char *text, struct pt_draft *draft, struct pt_error *error);

/* Whether rocm-smi or amd-smi printed it; and the reading of that, which overwrites `text`. */
bool pt_is_amd_smi(const char *text);
int pt_amd_smi_read(char *text, struct pt_draft *draft, struct pt_error *error);

/* Any of the formats above, told by its content. `text` is overwritten. */
int pt_capture_read(char *text, struct pt_draft *draft, struct pt_error *error);

/* This machine, from hwloc and the two below. */
int pt_live_read(struct pt_draft *draft, struct pt_error *error);

/*
 * Adds what NVIDIA's driver knows: UUIDs, links, MIG, the rack, and GPUs that the PCI tree does not
 * show. Changes nothing where there is no driver.
 */
int pt_nvml_complete(struct pt_draft *draft, struct pt_error *error);

/* Adds what Linux, whose sysfs is at `sys`, knows of the NICs' ports. */
void pt_ports_complete(const char *sys, struct pt_draft *draft);

/*
 * Adds to a capture what only the machine itself can tell, provided that the two have the same
 * GPUs. The capture keeps its word on what is near what. Sorts both.
 */
void pt_live_overlay(struct pt_draft *live, struct pt_draft *capture);

/* In any letter case; -1 if there is none. */
int pt_preset_find(const char *name);

int pt_preset_build(int index, struct pt_node *node, struct pt_error *error);

#endif
