/* Monitors a training run: where each step's time went, why, and whether it still moves. */
#ifndef PENTAD_WORKER_MONITOR_MONITOR_H
#define PENTAD_WORKER_MONITOR_MONITOR_H

#include <pthread.h>
#include <semaphore.h>

#include "worker/monitor/diagnosis.h"
#include "worker/parallel/job.h"
#include "worker/parallel/mesh.h"

/* What any one rank may ask all to do after a step. */
struct pt_votes {
    bool save, stop;
};

/* All but `sent` is the same on all ranks. */
struct pt_step_result {
    int64_t step;
    double loss;         /* cross-entropy, before the update */
    double balance_loss; /* unweighted; 0 in a dense model */
    double gradient_norm, lr;
    int64_t tokens;         /* of all ranks, without padding */
    int64_t trained_tokens; /* those of them that the loss is the mean over */
    bool skipped;           /* the loss or the gradient was not finite, so nothing was updated */
    struct pt_votes votes;
    int64_t sent[PT_DIMENSION_COUNT]; /* bytes */
};

/* What stays the same throughout. */
struct pt_run_info {
    const struct pt_spec *spec;
    const char *backend;
    int attention;                /* the bits of all ranks' pt_attention_path */
    struct pt_device_info device; /* rank 0's */
    struct pt_rank_info *ranks;
    int64_t tokens_per_step, flops_per_token;
    double peak; /* FLOP/s, of all ranks */
    const char *peak_dtype;
    bool peak_is_measured;
    float planned_gib;
};

/* Each rank's seconds, summed over as many steps as it takes to keep the metrics small. */
struct pt_heatmap {
    int steps;
    bool finished;                 /* so the next step starts the sums again */
    float *total, *compute, *data; /* [world] */
    float *usual;                  /* [world]: once it is finished, the peers' `compute` */
};

/* One step, over all ranks. */
struct pt_review {
    const struct pt_run_info *run;
    struct pt_timings timings;        /* the mean of each time, and the worst of the rest */
    const struct pt_heatmap *heatmap; /* NULL unless it is due */
    struct pt_diagnosis diagnosis;
};

struct pt_monitor {
    /* The caller sets these. Every rank then calls all below but the review, in this order. */
    const struct pt_job *job;
    struct pt_engine *engine;
    enum pt_recipe recipe;        /* whose peak MFU is against */
    const int64_t *stall_timeout; /* seconds, or negative; a checkpoint may yet supply it */
    struct pt_rank_info info;     /* only `attention` and `planned_gib`, before the start */

    pthread_t watchdog;
    sem_t stop;                /* the watchdog */
    _Atomic uint32_t patience; /* see pt_heartbeat */
    const struct pt_group *world;
    struct pt_timings timings; /* this rank's, of the latest step */
    bool unsent;
    struct pt_tensor gathered; /* fp32 [world, a pt_timings]; none in a world of one */
    int64_t steps;

    /* On rank 0. */
    struct pt_timings *table; /* [world] */
    struct pt_run_info run;
    struct pt_analyzer *analyzer;
    struct pt_heatmap heatmap;
};

/* From now on, a stall ends the job. `for_mfu` finds the peak, which may take device memory. */
int pt_monitor_open(struct pt_monitor *monitor, bool for_mfu, struct pt_error *error);
/* Just before the first step. */
int pt_monitor_start(struct pt_monitor *monitor, const struct pt_mesh *mesh,
                     const struct pt_shard *shard, struct pt_error *error);
/* After a step and its evaluation. */
void pt_monitor_end_step(struct pt_monitor *monitor, struct pt_expert_load load);
/* Within the next step. The timings reach rank 0 with its loss: no rank synchronises for them. */
void pt_monitor_send(struct pt_monitor *monitor);
/* Brings them at once instead. With several ranks, that takes a synchronisation. */
int pt_monitor_flush(struct pt_monitor *monitor, struct pt_error *error);
/* On rank 0, once for each step whose timings have arrived. It lasts until the next. */
void pt_monitor_review(struct pt_monitor *monitor, bool last, struct pt_review *review);
/* After the engine has disconnected. */
void pt_monitor_close(struct pt_monitor *monitor);

#endif
