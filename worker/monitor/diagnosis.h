/*
 * Why the devices are idle. A diagnosis is a function of the ranks' info and their timings so far:
 * it reads no clock and asks nobody.
 */
#ifndef PENTAD_WORKER_MONITOR_DIAGNOSIS_H
#define PENTAD_WORKER_MONITOR_DIAGNOSIS_H

#include "worker/parallel/tracker.h"

/* What each rank tells rank 0 about itself, once. */
struct pt_rank_info {
    char node[72];
    uint64_t work; /* a hash of its work and its device type: the same on peers */
    double peak;   /* FLOP/s; 0 if nobody needs it */
    float planned_gib;
    float stage_flops, stage_layers;    /* what the split gave its stage; FLOPs for one token */
    int32_t attention;                  /* a pt_attention_path */
    int32_t groups[PT_DIMENSION_COUNT]; /* the first rank of each; -1 if it is alone there */
    bool peak_is_measured;
};

enum pt_cause {
    PT_CAUSE_NONE,
    PT_CAUSE_STORAGE,
    PT_CAUSE_CHECKPOINT,
    PT_CAUSE_SLOW_RANK,
    PT_CAUSE_EXPERTS,
    PT_CAUSE_SLOW_LINK,
    /* Those above also look like these, which are therefore named only in their absence. */
    PT_CAUSE_IMBALANCE,
    PT_CAUSE_COMMUNICATION,
    PT_CAUSE_BUBBLE,
    PT_CAUSE_SLOWDOWN,
    PT_CAUSE_COUNT,
};

const char *pt_cause_name(enum pt_cause cause);

struct pt_diagnosis {
    enum pt_cause cause;
    int rank;      /* -1 if the cause is job-wide */
    int dimension; /* -1 if it has none */
    double lost;   /* a share of the time */
    bool is_news;  /* and only then is there a text */
    struct pt_error text;
};

struct pt_analyzer;

/* `ranks` must outlive it. Close it even if this fails. Closing takes NULL. */
int pt_analyzer_open(struct pt_analyzer **analyzer, const struct pt_rank_info *ranks, int world,
                     struct pt_error *error);
void pt_analyzer_close(struct pt_analyzer *analyzer);

/* Takes each step's timings, one for each rank, in time linear in their number. */
void pt_diagnose(struct pt_analyzer *analyzer, const struct pt_timings *table,
                 struct pt_diagnosis *diagnosis);

/*
 * Gives each rank the median among itself and its peers, the ranks with the same work, in linear
 * time. NaN counts as no value. A median is the lower of two, so that one rank in two can stand
 * out.
 */
void pt_peers_medians(const struct pt_analyzer *analyzer, const float *values, float *medians);

#endif
