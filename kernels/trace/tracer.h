/* A compute interface that computes nothing, and describes each call to a callback instead. */
#ifndef PENTAD_KERNELS_TRACE_TRACER_H
#define PENTAD_KERNELS_TRACE_TRACER_H

#include "kernels/compute.h"

enum { PT_CALL_DIMENSIONS = 6 };

/* One for each member of pt_compute_api, for the life of the process. */
struct pt_operation {
    const char *name;                           /* its label in operations.h */
    const char *dimensions[PT_CALL_DIMENSIONS]; /* what a call's shape counts, then NULL */
    void (*run)(const struct pt_compute_api *, struct pt_device *, const void *arguments);
};

/* The arguments of fill, copy and sum_rows, which have no struct of their own in compute.h. */
struct pt_plain_arguments {
    struct pt_tensor out, x; /* fill has no x */
    float value;             /* fill's */
};

struct pt_call {
    const struct pt_operation *operation;
    const char *variant; /* a literal, such as "causal"; NULL for the plain form */
    int64_t shape[PT_CALL_DIMENSIONS];
    /* Of matmuls alone, 2 per multiply-add, and none for scores that a mask hides. */
    int64_t flops;
    enum pt_recipe recipe; /* at whose peak those run */
    /* The least traffic to device memory: each input read once, and each output written once. */
    int64_t bytes;
    const void *arguments; /* the operation's own struct */
};

/* The call and its arguments are gone once `notice` returns. */
struct pt_observer {
    void (*notice)(struct pt_observer *observer, const struct pt_call *call);
};

/* The device given to these operations is a struct whose first member is a pt_observer. */
extern const struct pt_compute_api pt_observer_api;

/* Does on a real backend what the call asked for. */
static inline void pt_call_run(const struct pt_call *call, const struct pt_compute_api *ops,
                               struct pt_device *device)
{
    call->operation->run(ops, device, call->arguments);
}

#endif
