/* Where a node hangs in the switch fabric. */
#ifndef PENTAD_TOPOLOGY_FABRIC_PATH_H
#define PENTAD_TOPOLOGY_FABRIC_PATH_H

#include <stdbool.h>
#include <stddef.h>

enum { PT_MAX_LEVELS = 8, PT_SWITCH_NAME_SIZE = 64 };

/*
 * The switches above a node, from the top down to its leaf. In a block topology the levels are its
 * aggregated blocks, and last its base block. All zeros means unknown.
 */
struct pt_path {
    int depth;
    char switches[PT_MAX_LEVELS][PT_SWITCH_NAME_SIZE];
    char block[PT_SWITCH_NAME_SIZE]; /* its base block in a block topology, or "" */
};

/*
 * From the values of SLURM_TOPOLOGY_ADDR ("spine.leaf0.n1") and SLURM_TOPOLOGY_ADDR_PATTERN
 * ("switch.switch.node") on the node called `host`. The path is unknown if either is NULL, or if
 * they name no switch.
 */
void pt_path_from_slurm(const char *address, const char *pattern, const char *host,
                        struct pt_path *path);

/*
 * Adds a level at the bottom. An overlong name is shortened so that it stays distinct, and a full
 * path loses its top level.
 */
void pt_path_descend(struct pt_path *path, const char *name, size_t length);

/* How many levels, from the top, two paths have in common. */
int pt_path_shared(const struct pt_path *a, const struct pt_path *b);

/* Orders two paths by their switches from the top, as strverscmp() would. */
int pt_path_compare(const struct pt_path *a, const struct pt_path *b);

bool pt_path_equal(const struct pt_path *a, const struct pt_path *b);

#endif
