/* One node's hardware, as `pentad topo` shows it. */
#ifndef PENTAD_LAUNCHER_TOPO_NODE_H
#define PENTAD_LAUNCHER_TOPO_NODE_H

#include <stdio.h>

#include "topology/node/node.h"

int pt_report_node_text(FILE *out, const struct pt_node *node, struct pt_error *error);
int pt_report_node_json(FILE *out, const struct pt_node *node, struct pt_error *error);

/* How many cores it has; 0 if that is unknown. */
int pt_report_cores(const struct pt_node *node);

#endif
