/* The kinds of device in a job, and which ranks each kind gets. See docs/placement.md. */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_KINDS_H
#define PENTAD_TOPOLOGY_PLACEMENT_KINDS_H

#include "topology/layout/spec.h"
#include "topology/placement/host.h"

enum { PT_MOST_KINDS = 16 };

struct pt_gpu_kind {
    const struct pt_gpu *gpu; /* one of them, borrowed; NULL for the hosts that have none */
    int hosts, ranks;
    int tasks; /* on each of its hosts; 0 if they differ */
};

struct pt_gpu_kinds {
    int count;
    struct pt_gpu_kind kinds[PT_MOST_KINDS]; /* the fastest first; then by memory, maker and name */
};

enum pt_meeting {
    PT_MEET_NOWHERE,  /* there is one kind */
    PT_MEET_STAGES,   /* each stage is of one kind */
    PT_MEET_REPLICAS, /* each replica is */
    PT_MEET_BOTH,     /* neither, but each tensor, context and expert group is */
    PT_MEET_INSIDE,   /* some of those groups are not */
};

/* The ranks are cut into equal rounds. In each, every kind has one run, in the order of kinds. */
struct pt_arrangement {
    enum pt_meeting meeting;
    int rounds;
};

/* The GPU that a host counts as: the slowest that the step may use. NULL if there is none. */
const struct pt_gpu *pt_host_gpu(const struct pt_host *host);

/* Fails only if there are too many kinds. */
int pt_gpu_kinds_find(const struct pt_host *hosts, int count, struct pt_gpu_kinds *kinds,
                      struct pt_error *error);

/* The index of the host's kind, which must be among `kinds`. */
int pt_kind_of_host(const struct pt_gpu_kinds *kinds, const struct pt_host *host);

/* Whether the two are of one maker, and have one name, or the same rating. */
bool pt_same_kind(const struct pt_gpu *a, const struct pt_gpu *b);

/* The GPU's model; or words that say that it is unknown, or that there is none. */
const char *pt_kind_name(const struct pt_gpu_kind *kind);

/* Whether the kinds' GPUs are of more than one maker. */
bool pt_gpu_kinds_cross_makers(const struct pt_gpu_kinds *kinds);

/* These take constant time. `spec` is resolved, for as many ranks as the kinds have. */
struct pt_arrangement pt_arrange(const struct pt_gpu_kinds *kinds, const struct pt_spec *spec);
int pt_kind_of_rank(const struct pt_gpu_kinds *kinds, const struct pt_spec *spec,
                    struct pt_arrangement arrangement, int rank);

/* Lowers tp, cp, ep and etp until their groups divide `ranks`. dp takes up the rest of the world.
 */
void pt_shrink_groups(struct pt_spec *spec, int ranks);

/* One maker's library joins any of its GPUs, so another framework's job is then only slow. */
bool pt_groups_may_mix(const struct pt_gpu_kinds *kinds, const struct pt_spec *spec);

/* For PT_MEET_INSIDE: says why, and names a layout that keeps the kinds apart. Returns -1. */
int pt_refuse_kinds(const struct pt_gpu_kinds *kinds, const struct pt_spec *spec,
                    struct pt_error *error);

#endif
