/*
 * Vendors' libraries. Before its first step, a job names the shapes that it will compute. For each,
 * the backend has its library make a plan, runs that beside its own kernel on random operands, and
 * keeps the plan only if the two agree. Calls of that shape then go the way that was chosen.
 */
#ifndef PENTAD_KERNELS_LIBRARY_H
#define PENTAD_KERNELS_LIBRARY_H

#include "kernels/compute.h"

struct pt_library_request {
    bool deterministic;     /* the same bits in every run: no atomics, and no choice by timing */
    int64_t most_workspace; /* bytes that a plan for attention may need */
};

struct pt_library_choice {
    enum pt_library_verdict {
        PT_LIBRARY_USED,
        PT_LIBRARY_UNSUPPORTED, /* it is missing, or has no plan within the request */
        PT_LIBRARY_WRONG,       /* its results differ from those of the backend's own kernel */
    } verdict;
    char reason[320];  /* unless it is used; names the library and its version */
    int64_t workspace; /* bytes that pt_attention_block.workspace must have */
};

/*
 * The operands give only shapes, types and strides, and whether an optional one is present: their
 * memory is not touched. Each call allocates, waits for the device and frees, and does nothing new
 * for a shape that it has seen. A failure is the device's, and never the library's.
 */
struct pt_library_api {
    const char *attention_name; /* as --attention takes it */
    int (*prepare_matmul)(struct pt_device *, const struct pt_matmul *,
                          const struct pt_library_request *, struct pt_library_choice *,
                          struct pt_error *);
    /* For groups of any sizes that add up to at most the rows given. `counts` is not read. */
    int (*prepare_grouped_matmul)(struct pt_device *, const struct pt_grouped_matmul *,
                                  const struct pt_library_request *, struct pt_library_choice *,
                                  struct pt_error *);
    /* The two passes are chosen apart: forward, then backward. */
    int (*prepare_attention)(struct pt_device *, const struct pt_attention *,
                             const struct pt_attention_backward *,
                             const struct pt_library_request *, struct pt_library_choice[2],
                             struct pt_error *);
};

#endif
