/* Placement: which GPU of which host gets which rank. */
#ifndef PENTAD_TOPOLOGY_PLACEMENT_PLACEMENT_H
#define PENTAD_TOPOLOGY_PLACEMENT_PLACEMENT_H

#include "topology/placement/flows.h"
#include "topology/placement/gpu_types.h"
#include "topology/placement/warnings.h"

struct pt_placed_rank {
    int host; /* index into the hosts */
    int local_rank;
    int gpu, nic; /* indices into the host's node; -1 for none */
};

enum { PT_NO_RACK = -1 };

struct pt_placed_host {
    int type;       /* index into the types */
    int rack;       /* the first of the hosts that NVLink joins it to, or PT_NO_RACK */
    int group_rank; /* its position among the hosts, in rank order */
    int first_rank; /* its task i gets the rank first_rank + i, and the local rank i */
    int gpu_count;
    /* Every GPU that the step may use, in CUDA_VISIBLE_DEVICES order. Local rank i gets entry i,
     * counting round again if there are more tasks than GPUs. */
    uint8_t gpus[PT_MAX_GPUS];
};

struct pt_placement {
    struct pt_spec spec; /* resolved: spec.world is the number of ranks */
    int host_count;
    const struct pt_host *hosts;   /* borrowed */
    struct pt_placed_host *placed; /* [host_count], parallel to `hosts` */
    int *order;                    /* [host_count] the host of each group rank */
    struct pt_placed_rank *ranks;  /* [spec.world] */
    struct pt_gpu_types types;
    struct pt_arrangement arrangement;
    struct pt_weights weights;
    struct pt_warnings warnings;
    struct pt_warnings notes; /* for the report alone: no fault, even under `strict` */
};

/*
 * Resolves `spec` for the tasks of `hosts`, which come in Slurm's order, and places them. The
 * result depends on the arguments alone, so every node reaches the same one. Under `strict` a
 * warning is a failure. On failure there is nothing to free. Each dimension is weighed by its
 * bytes for `model`, unless that is NULL.
 */
int pt_place_model(const struct pt_spec *spec, const struct pt_model_sizes *model,
                   const struct pt_host *hosts, int host_count, struct pt_placement *placement,
                   struct pt_error *error);

/*
 * The same job as Slurm alone would number it: hosts in the order given, and GPUs in PCI order. It
 * has no warnings. On failure there is nothing to free.
 */
int pt_place_as_slurm(const struct pt_placement *placement, struct pt_placement *slurm,
                      struct pt_error *error);

/* The rank that `slurm` puts on the GPU of `rank`; -1 if it leaves that GPU idle. */
int pt_slurm_rank(const struct pt_placement *placement, const struct pt_placement *slurm, int rank);

void pt_placement_free(struct pt_placement *placement);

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

/* The steps of pt_place_model(), in order. Each reads what those before it filled in. */

/* Fills in `order`, and the rack of each placed host. */
int pt_order_hosts(struct pt_placement *placement, const struct pt_flows *flows,
                   struct pt_error *error);

/* Fills in the GPUs of each placed host. Every rank's host and local rank are known. */
void pt_order_gpus(struct pt_placement *placement, const struct pt_flows *flows);

/* Adds the warnings and notes: about the layout, the nodes and the allocation. */
int pt_review_placement(struct pt_placement *placement, const struct pt_flows *flows,
                        struct pt_error *error);

/*
 * A part of that. Warns of a fabric NIC that is missing, dead, slow or named otherwise on some
 * hosts than on others with the same GPUs, and of GPUs that are partitioned. NICs are matched by
 * PCI position. A port that is down everywhere is one that nobody cabled. Takes time in proportion
 * to `count`.
 */
void pt_warn_of_odd_nodes(const struct pt_host *hosts, int count, struct pt_warnings *warnings);

#endif
