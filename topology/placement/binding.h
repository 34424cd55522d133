/* Choosing the cores of a task. */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_BINDING_H
#define PENTAD_TOPOLOGY_PLACEMENT_BINDING_H

#include "topology/placement/placement.h"

/*
 * The CPUs for `rank`: a subset of `allowed`, which is not empty and holds what the step's tasks on
 * that host may use between them. Tasks that pass the same set get disjoint whole cores, near their
 * GPUs, as long as there is a core for each; with fewer cores they share.
 *
 * Adds a warning if a task with a GPU gets at most one core, or none near its GPU. The warnings
 * cover the whole host, so one task per host should report them, or refuse them under `strict`.
 */
void pt_choose_cpus(const struct pt_placement *placement, int rank, const struct pt_cpuset *allowed,
                    struct pt_cpuset *chosen, struct pt_warnings *warnings);

#endif
