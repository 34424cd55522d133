/*
 * From a list of switches to a forest. Real fabrics give a host several leaves, one per rail, and a
 * leaf several spines. Switches that serve mostly the same things are therefore one group, and each
 * host or group hangs under the group to which it has the most cables.
 */
#ifndef PENTAD_TOPOLOGY_FABRIC_TREE_H
#define PENTAD_TOPOLOGY_FABRIC_TREE_H

#include "topology/fabric/names.h"
#include "topology/fabric/switches.h"

enum { PT_MAX_HEIGHT = 64 }; /* levels of switches in a file */

/* A group goes by the index of its first switch. */
struct pt_tree {
    int host_count;
    struct pt_name *hosts; /* sorted; the index is that of the host's group */
    int *parents;          /* [switches] the group above each group, or -1 */
    char **names;          /* [switches] of each group; NULL for other switches */
    int height;            /* the most groups above any host */
    int torn;              /* hosts that more than one group lists */
    const char *first_torn;
};

/* The tree borrows from `switches`. Free it even after a failure. */
int pt_tree_build(const struct pt_switches *switches, struct pt_tree *tree, struct pt_error *error);

void pt_tree_free(struct pt_tree *tree, int switch_count);

#endif
