/* A cluster's switches, as Slurm's topology.conf describes them. */
#ifndef PENTAD_TOPOLOGY_FABRIC_FABRIC_H
#define PENTAD_TOPOLOGY_FABRIC_FABRIC_H

#include "common/error.h"
#include "topology/fabric/path.h"

struct pt_fabric;

int pt_fabric_read(const char *file, struct pt_fabric **fabric, struct pt_error *error);

/* The path of `host`, which is unknown if the fabric does not list it. */
void pt_fabric_locate(const struct pt_fabric *fabric, const char *host, struct pt_path *path);

/* The name of its host `index`, in Slurm's order (n2 before n10); NULL past the last. */
const char *pt_fabric_host(const struct pt_fabric *fabric, int index);

/* NULL is allowed. */
void pt_fabric_free(struct pt_fabric *fabric);

#endif
