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
    int spared_processors;  /* SMs that matmuls leave to the collectives beside them */
};

enum { PT_MOST_ALGORITHMS = 8 };

struct pt_library_choice {
    enum pt_library_verdict {
        PT_LIBRARY_USED,
        PT_LIBRARY_UNSUPPORTED, /* it is missing, or has no plan within the request */
        PT_LIBRARY_WRONG, /* it disagreed with the backend's own kernel: no plan of its is kept */
    } verdict;
    char reason[320];  /* unless it is used; names the library and its version */
    bool repeated;     /* the shape had been prepared before */
    int64_t workspace; /* bytes that pt_attention_block.workspace must have */
    double error;      /* the worst difference from the own kernel, as a share of what is allowed */
    /* The algorithms that the library offered for a matmul, its favourite first. */
    struct pt_library_candidate {
        int algorithm, tile, splits; /* in its own numbers */
        int64_t workspace;
        double seconds; /* 0 if it was not timed, and infinite if it did not run */
    } candidates[PT_MOST_ALGORITHMS];
    int candidate_count, chosen;
};

struct pt_library_info {
    char matmul[64], grouped_matmul[64],
        attention[64];  /* names and versions; "" if there is none */
    const char *device; /* the attention library's own description, in JSON; NULL if it has none */
};

/*
 * The operands give only shapes, types, strides and alignments, and whether an optional one is
 * present: their memory is not touched. A call allocates, waits for the device and frees, unless
 * it has seen the shape before. Failures of the device stick to it, as those of operations do.
 */
struct pt_library_api {
    void (*describe)(struct pt_device *, struct pt_library_info *);
    /* Loads the backend's own kernels, so that none has to wait for a collective to be loaded. */
    void (*load_kernels)(struct pt_device *);
    void (*prepare_matmul)(struct pt_device *, const struct pt_matmul *,
                           const struct pt_library_request *, struct pt_library_choice *);
    void (*prepare_narrow_matmul)(struct pt_device *, const struct pt_narrow_matmul *,
                                  const struct pt_library_request *, struct pt_library_choice *);
    /* For any groups within the rows of x. */
    void (*prepare_grouped_matmul)(struct pt_device *, const struct pt_grouped_matmul *,
                                   struct pt_library_choice *);
    /* For any mask.documents. */
    void (*prepare_attention)(struct pt_device *, const struct pt_attention *,
                              const struct pt_library_request *, struct pt_library_choice *);
    void (*prepare_attention_backward)(struct pt_device *, const struct pt_attention_backward *,
                                       const struct pt_library_request *,
                                       struct pt_library_choice *);
};

#endif
