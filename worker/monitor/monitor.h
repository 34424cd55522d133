/* Watches over a training run: where each step's time went, why, and whether it still moves. */
#ifndef PENTAD_WORKER_MONITOR_MONITOR_H
#define PENTAD_WORKER_MONITOR_MONITOR_H

#include "worker/monitor/diagnosis.h"
#include "worker/monitor/heat.h"
#include "worker/monitor/watchdog.h"
#include "worker/train/trainer.h"

/* What stays the same throughout. */
struct pt_setting {
    const struct pt_spec *spec;
    const char *backend;
    enum pt_attention_path attention; /* of all ranks together */
    struct pt_device_info device;     /* rank 0's */
    const struct pt_card *cards;
    int64_t tokens_per_step, flops_per_token;
    double peak; /* FLOP/s, of all ranks */
    bool peak_is_measured;
    float planned_gib;
};

/* One step, over all ranks. */
struct pt_review {
    const struct pt_setting *setting;
    struct pt_figures figures;  /* the mean of each time, and the worst of the rest */
    const struct pt_heat *heat; /* NULL unless it is due */
    struct pt_diagnosis diagnosis;
};

struct pt_monitor {
    struct pt_trainer *trainer;
    struct pt_watch watch;
    struct pt_card card;
    struct pt_tally tally;
    struct pt_ledger ledger;
    int64_t steps;

    /* On rank 0. */
    struct pt_card *cards;
    struct pt_setting setting;
    struct pt_peers peers;
    struct pt_diagnostician *doctor;
    struct pt_heat heat;
};

/* Every rank calls all but pt_monitor_review(), in this order. */

/* Before the trainer plans. From now on, a stall ends the job. */
int pt_monitor_open(struct pt_monitor *monitor, struct pt_trainer *trainer, struct pt_error *error);
/* Just before the first step. */
int pt_monitor_start(struct pt_monitor *monitor, struct pt_error *error);
/* After a step and its evaluation. Its figures reach rank 0 by the end of the next step. */
void pt_monitor_end_step(struct pt_monitor *monitor);
/* Brings them at once instead. With several ranks, that takes a synchronisation. */
int pt_monitor_hurry(struct pt_monitor *monitor, struct pt_error *error);
/* On rank 0, once for each step whose figures have arrived. It lasts until the next. */
void pt_monitor_review(struct pt_monitor *monitor, bool last, struct pt_review *review);
/* After the engine has disconnected. */
void pt_monitor_close(struct pt_monitor *monitor);

#endif
