/* The GPU types in a job, and which ranks each type gets. See docs/placement.md. */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_GPU_TYPES_H
#define PENTAD_TOPOLOGY_PLACEMENT_GPU_TYPES_H

#include "topology/layout/spec.h"
#include "topology/placement/host.h"

enum { PT_MOST_GPU_TYPES = 16 };

struct pt_gpu_type {
    const struct pt_gpu *gpu; /* one of them, borrowed; NULL for the hosts that have none */
    int hosts, ranks;
    int tasks; /* on each of its hosts; 0 if they differ */
};

struct pt_gpu_types {
    int count;
    struct pt_gpu_type
        types[PT_MOST_GPU_TYPES]; /* the fastest first; then by memory, maker and name */
};

enum pt_type_boundary {
    PT_BOUNDARY_NONE,     /* there is one type */
    PT_BOUNDARY_STAGES,   /* each stage is of one type */
    PT_BOUNDARY_REPLICAS, /* each replica is */
    PT_BOUNDARY_BOTH,     /* neither, but each tensor, context and expert group is */
    PT_BOUNDARY_INSIDE,   /* some of those groups are not */
};

/* The ranks are cut into equal rounds. In each, every type has one run, in the order of types. */
struct pt_arrangement {
    enum pt_type_boundary boundary;
    int rounds;
};

/* The GPU that a host counts as: the slowest that the step may use. NULL if there is none. */
const struct pt_gpu *pt_host_gpu(const struct pt_host *host);

/* Fails only if there are too many types. */
int pt_gpu_types_find(const struct pt_host *hosts, int count, struct pt_gpu_types *types,
                      struct pt_error *error);

/* The index of the host's type, which must be among `types`. */
int pt_type_of_host(const struct pt_gpu_types *types, const struct pt_host *host);

/* Whether the two are of one maker, and have one name, or the same rating. */
bool pt_same_gpu_type(const struct pt_gpu *a, const struct pt_gpu *b);

/* The GPU's model; or words that say that it is unknown, or that there is none. */
const char *pt_gpu_type_name(const struct pt_gpu_type *type);

/* These take constant time. `spec` is resolved, for as many ranks as the types have. */
struct pt_arrangement pt_arrange(const struct pt_gpu_types *types, const struct pt_spec *spec);
int pt_type_of_rank(const struct pt_gpu_types *types, const struct pt_spec *spec,
                    struct pt_arrangement arrangement, int rank);

/* Lowers tp, cp, ep and etp until their groups divide `ranks`. dp takes up the rest. */
void pt_shrink_groups(struct pt_spec *spec, int ranks);

/* One maker's library joins any of its GPUs, so another framework's job is then only slow. */
bool pt_groups_may_mix(const struct pt_gpu_types *types, const struct pt_spec *spec);

/* For PT_BOUNDARY_INSIDE: says why, and names a layout that keeps the types apart. Returns -1. */
int pt_refuse_mixed_groups(const struct pt_gpu_types *types, const struct pt_spec *spec,
                           struct pt_error *error);

#endif
