/*
 * The sources of a node's description, among which pt_node_read() chooses. Each is given a node of
 * all zeros, which the caller frees whatever happens.
 */
#ifndef PENTAD_TOPOLOGY_NODE_SOURCES_H
#define PENTAD_TOPOLOGY_NODE_SOURCES_H

#include "topology/node/node.h"

/* This machine, as hwloc sees it. */
int pt_hwloc_read_live(struct pt_node *node, struct pt_error *error);

/* The text of an hwloc XML file, which this overwrites. */
int pt_hwloc_read_xml(char *text, struct pt_node *node, struct pt_error *error);

/*
 * Completes this machine's description with what NVIDIA's driver knows: UUIDs, links, and GPUs
 * that the PCI tree does not show. Changes nothing where there is no driver.
 */
int pt_nvml_complete(struct pt_node *node, struct pt_error *error);

/* NULL past the last. */
const char *pt_preset_name(int index);

int pt_preset_build(int index, struct pt_node *node, struct pt_error *error);

#endif
