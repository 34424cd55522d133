/* This node's name, and the paths in which %n stands for it. */
#ifndef PENTAD_LAUNCHER_LAUNCH_NODE_NAME_H
#define PENTAD_LAUNCHER_LAUNCH_NODE_NAME_H

#include <limits.h>

#include "topology/fabric/hostlist.h"

/* Slurm's name for it where that is known, since several of Slurm's nodes may share a host name. */
void pt_node_name(char name[PT_HOST_NAME_SIZE]);

void pt_expand_node_name(const char *pattern, const char *name, char path[PATH_MAX]);

/* Likewise for node=. A link that leads to no file names a preset, so %n can choose among those. */
void pt_expand_node_description(const char *pattern, const char *name, char what[PATH_MAX]);

#endif
