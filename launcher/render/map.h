/* A placement as a table of switches, nodes, ranks and GPUs. */
#ifndef PENTAD_LAUNCHER_RENDER_MAP_H
#define PENTAD_LAUNCHER_RENDER_MAP_H

#include <stdio.h>

#include "topology/placement/placement.h"

int pt_print_map(FILE *out, const struct pt_placement *placement, struct pt_error *error);

#endif
