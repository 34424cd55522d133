/* What each software stack is taken to do, in its usual set-up. The fit changes none of it. */
#ifndef PENTAD_PLANNER_COST_HABITS_H
#define PENTAD_PLANNER_COST_HABITS_H

#include <stdbool.h>

#include "common/strategy.h"

/* Which tensor-parallel collectives run beside a matrix product. */
enum pt_tensor_overlap { PT_OVERLAP_NONE, PT_OVERLAP_BACKWARD, PT_OVERLAP_ALL };

/* What recompute=selective means. With unfused attention, it always means the scores. */
enum pt_selection {
    PT_SELECT_CHEAP,    /* norms and activation functions */
    PT_SELECT_PRODUCTS, /* those, and every second matrix product */
};

struct pt_habits {
    const char *stack; /* whose calibration applies */
    const char *words; /* any of these in a framework's name means this row; '|' between them */
    bool early;        /* only runs with unfused attention mean this row */
    bool ours;

    bool fused;               /* RMS norms, rotations, gates and the loss are one kernel each */
    bool fused_softmax;       /* without fused attention: it scales and masks the scores too */
    bool best_attention;      /* has the device's fastest attention, not just FlashAttention-2 */
    bool fused_accumulation;  /* the weight-gradient product adds to the step's sum itself */
    double operation_seconds; /* for the host to issue one operation */
    enum pt_selection selection;

    enum pt_tensor_overlap tensor_overlap;
    bool overlaps_data;     /* at ZeRO 0 and 1; every stack does at 2 and 3 */
    bool overlaps_pipeline; /* if interleaved */
    bool balances_head;     /* gives the last stage fewer layers, by their cost */
    bool copies_gathered;   /* ZeRO-3 gathers into a buffer, and copies each weight out of it */
    bool pipeline_unshards; /* in a pipeline, keeps whole weights and gradients all step */

    /* Bytes for each element in bf16 training. */
    int gradient_bytes;
    int wire_bytes, sharded_wire_bytes; /* of a gradient: at ZeRO 0 and 1, and at 2 and 3 */
    int logit_bytes;                    /* all its copies at the peak */
    double bucket_bytes; /* in all, of a buffer that gradients are copied to for reduction */
};

/* By any name that a table gives it; for one that we do not know, a typical PyTorch trainer's. */
const struct pt_habits *pt_habits_of(const char *framework, bool unfused_attention);

#endif
