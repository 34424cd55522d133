/* What each rank tells rank 0: who it is, once, and then where each step's time went. */
#ifndef PENTAD_WORKER_MONITOR_FIGURES_H
#define PENTAD_WORKER_MONITOR_FIGURES_H

#include <stdbool.h>
#include <stdint.h>

#include "common/degrees.h"

/* docs/monitoring.md defines them. */
enum pt_account {
    PT_ACCOUNT_COMPUTE,
    PT_ACCOUNT_WAITING, /* plus a pt_dimension */
    PT_ACCOUNT_BUBBLE = PT_ACCOUNT_WAITING + PT_DIMENSION_COUNT,
    PT_ACCOUNT_SYNC,
    PT_ACCOUNT_DATA,
    PT_ACCOUNT_CHECKPOINT,
    PT_ACCOUNT_EVALUATION,
    PT_ACCOUNT_OTHER,
    PT_ACCOUNT_COUNT,
};

static inline const char *pt_account_name(enum pt_account account)
{
    static const char *const names[PT_ACCOUNT_COUNT] = {
        "compute", [PT_ACCOUNT_BUBBLE] = "bubble", "sync", "data", "checkpoint", "evaluation",
        "other"};
    return names[account] ? names[account]
                          : pt_dimension_name((enum pt_dimension)(account - PT_ACCOUNT_WAITING));
}

/* Each is 1 if routing is even, and 0 in a dense model. */
struct pt_expert_load {
    float expert, rank; /* the tokens of the rank's busiest expert, and of all of its experts */
    float rounds;       /* that a layer took, on average */
};

/* Nothing but floats, since it travels as a term of a sum. */
struct pt_figures {
    float seconds[PT_ACCOUNT_COUNT];
    float writer_seconds; /* of the checkpoint's: waiting for the last save to be written */
    struct pt_expert_load load;
    float host_gib, free_gib;
};

static inline double pt_figures_total(const struct pt_figures *figures)
{
    double total = 0;
    for (int i = 0; i < PT_ACCOUNT_COUNT; i++)
        total += figures->seconds[i];
    return total;
}

struct pt_card {
    char node[72];
    uint64_t work; /* a hash of its work and its kind of device: the same on peers */
    double peak;   /* FLOP/s; 0 if nobody needs it */
    float planned_gib;
    int32_t attention;                  /* a pt_attention_path */
    int32_t groups[PT_DIMENSION_COUNT]; /* the first rank of each; -1 if it is alone there */
    bool peak_is_measured;
};

#endif
