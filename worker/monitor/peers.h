/* Comparing like with like: each rank's figure against those of the ranks with the same work. */
#ifndef PENTAD_WORKER_MONITOR_PEERS_H
#define PENTAD_WORKER_MONITOR_PEERS_H

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"
#include "worker/parallel/timings.h"

/* What each rank tells rank 0 about itself, once. */
struct pt_rank_info {
    char node[72];
    uint64_t work; /* a hash of its work and its device type: the same on peers */
    double peak;   /* FLOP/s; 0 if nobody needs it */
    float planned_gib;
    int32_t attention;                  /* a pt_attention_path */
    int32_t groups[PT_DIMENSION_COUNT]; /* the first rank of each; -1 if it is alone there */
    bool peak_is_measured;
};

struct pt_peers {
    int world;
    const struct pt_rank_info *ranks;
    int *order; /* the ranks, with peers side by side */
    float *scratch;
};

/* `ranks` must outlive it. Close it even if this fails. */
int pt_peers_open(struct pt_peers *peers, const struct pt_rank_info *ranks, int world,
                  struct pt_error *error);
void pt_peers_close(struct pt_peers *peers);

/*
 * Both take a value for each rank, of which NaN counts as none, and take time in proportion. A
 * median is the lower of two, so that one rank in two can stand out.
 */
float pt_peers_median_of_all(const struct pt_peers *peers, const float *values);
/* Gives each rank the median among its peers and itself. */
void pt_peers_medians(const struct pt_peers *peers, const float *values, float *medians);

#endif
