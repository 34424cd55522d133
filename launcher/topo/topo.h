/* `pentad topo`: one node's GPUs, link domains, NICs and cores. */
#ifndef PENTAD_LAUNCHER_TOPO_TOPO_H
#define PENTAD_LAUNCHER_TOPO_TOPO_H

#include "common/error.h"

/* argv[0] is "topo". Handles --help itself. */
int pt_command_topo(int argc, char **argv, struct pt_error *error);

#endif
