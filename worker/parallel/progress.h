/* Where a rank has got to. It is the report in the rank's heartbeat, which hang.c reads. */
#ifndef PENTAD_WORKER_PARALLEL_PROGRESS_H
#define PENTAD_WORKER_PARALLEL_PROGRESS_H

#include "common/rendezvous/options.h"
#include "model/parameters.h"

enum pt_activity {
    PT_ACTIVITY_STARTING,
    PT_ACTIVITY_JOINING, /* the collective library, and the groups */
    PT_ACTIVITY_DATA,
    PT_ACTIVITY_COMPUTING,
    PT_ACTIVITY_EVALUATING,
    PT_ACTIVITY_REPORTING,
    PT_ACTIVITY_WRITING, /* it waits for its checkpoint writer */
    PT_ACTIVITY_SNAPSHOT,
    PT_ACTIVITY_EXPORTING,
    PT_ACTIVITY_LEAVING, /* the collective library */
    PT_ACTIVITY_CLOSING,
    PT_ACTIVITY_COUNT,
};

/*
 * The members of a lane start as many operations on it, in one order. That is true of each group
 * but the pipeline, in which each pair of neighbours is a lane instead.
 */
enum pt_lane {
    PT_LANE_WORLD,
    PT_LANE_TENSOR,
    PT_LANE_CONTEXT,
    PT_LANE_EXPERT,
    PT_LANE_SEQUENCE,
    PT_LANE_NEXT_STAGE,
    PT_LANE_PREVIOUS_STAGE,
    PT_LANE_REPLICAS, /* this and the next: plus a pt_replica_group */
    PT_LANE_COPIES = PT_LANE_REPLICAS + PT_REPLICA_COUNT,
    PT_LANE_COUNT = PT_LANE_COPIES + PT_REPLICA_COUNT,
};

/* The name of its group. */
static inline const char *pt_lane_name(enum pt_lane lane)
{
    static const char *const names[PT_LANE_COUNT] = {
        [PT_LANE_WORLD] = "world",
        [PT_LANE_TENSOR] = "tensor",
        [PT_LANE_CONTEXT] = "context",
        [PT_LANE_EXPERT] = "expert",
        [PT_LANE_SEQUENCE] = "sequence",
        [PT_LANE_NEXT_STAGE] = "pipeline",
        [PT_LANE_PREVIOUS_STAGE] = "pipeline",
        [PT_LANE_REPLICAS + PT_REPLICA_DATA] = "data",
        [PT_LANE_REPLICAS + PT_REPLICA_STAGE] = "stage",
        [PT_LANE_REPLICAS + PT_REPLICA_KV] = "key-value",
        [PT_LANE_REPLICAS + PT_REPLICA_EXPERT] = "expert-data",
        [PT_LANE_REPLICAS + PT_REPLICA_TIED] = "tied-embedding",
        [PT_LANE_COPIES + PT_REPLICA_DATA] = "data-copies",
        [PT_LANE_COPIES + PT_REPLICA_STAGE] = "stage-copies",
        [PT_LANE_COPIES + PT_REPLICA_KV] = "key-value-copies",
        [PT_LANE_COPIES + PT_REPLICA_EXPERT] = "expert-data-copies",
        [PT_LANE_COPIES + PT_REPLICA_TIED] = "tied-embedding-copies",
    };
    return names[lane];
}

enum pt_collective_kind {
    PT_COLLECTIVE_NONE,
    PT_COLLECTIVE_ALL_REDUCE,
    PT_COLLECTIVE_ALL_GATHER,
    PT_COLLECTIVE_REDUCE_SCATTER,
    PT_COLLECTIVE_EXCHANGE,
    PT_COLLECTIVE_COUNT,
};

struct pt_collective {
    enum pt_collective_kind kind;
    enum pt_lane lane;
    /*
     * Its number, from 1, on that lane and on the next; 0 where it is not. Only the pipeline's
     * exchanges are on two, and there each message counts.
     */
    int64_t turns[2];
};

struct pt_rank_progress {
    int64_t step; /* 0 before the first */
    enum pt_activity activity;
    bool waiting;                    /* for `collective` */
    struct pt_collective collective; /* or else the latest that it had to do with */
    int64_t started[PT_LANE_COUNT];
    int32_t lanes[PT_LANE_COUNT]; /* which of its kind each is, by one of its ranks; -1 if none */
};

/*
 * In hang.c. Hang attribution: which rank a stalled job waits for, and where the others were when
 * one was lost. It is a pt_explainer for these reports, and depends on nothing but the inquiry.
 */
void pt_explain_hang(const struct pt_inquiry *inquiry, struct pt_error *failure);

#endif
