/*
 * The one description of a rank's parameters. Initialisation, import, gradient reduction, the
 * gradient norm and optimizer sharding all derive from it, so they cannot disagree.
 *
 * A rank's parameters are one flat array, cut into units (the embedding, each layer, the head),
 * and each unit into buckets. All ranks of a replica group hold the same bucket. Segments say which
 * piece of which canonical tensor lies where; what no segment covers is padding, which is zero and
 * has a zero gradient.
 *
 * The flat array is only a numbering. A rank stores either all of a bucket or one shard of it: ZeRO
 * stages 1, 2 and 3 cut the optimizer's state, the gradients and the weights in turn. What is cut
 * is whole only while its unit runs, in one of PT_ZERO_BUFFERS that units share.
 *
 * Each member owns one equal part of the bucket, for the gradient norm and checkpoints. That is its
 * shard, unless shard=N leaves several copies of each shard, whose holders then divide it.
 */
#ifndef PENTAD_MODEL_PARAMETERS_H
#define PENTAD_MODEL_PARAMETERS_H

#include "model/groups.h"

enum { PT_ZERO_BUFFERS = 2 }; /* one in use, and one in transit */

/* Elements of the flat array. */
struct pt_extent {
    int64_t first, count;
};

struct pt_segment {
    struct pt_canonical tensor;
    int64_t first_row, rows, first_col, cols; /* within that tensor */
    int64_t offset, stride;                   /* within the flat array */
};

struct pt_bucket {
    enum pt_update_rule update;
    bool fp32; /* a balancing bias: one parameter, stored apart and never cut */
    enum pt_replica_group group;
    int replicas;            /* the size of that group */
    int shards;              /* each run of so many members holds one copy between them */
    struct pt_extent extent; /* an aligned part for each replica */
    int64_t decay_end;       /* matrices lie before this offset; norms and biases after it */
    /* Where the rank stores it, in an array of each kind: one shard, all, or if frozen none. */
    struct pt_extent weights, gradients, state;
    int64_t weight_offset, gradient_offset; /* in a ZeRO buffer of each kind, if they are cut */
    struct pt_span segments;
};

/* A weight or a bias as the layers use it: sliced, padded, and with those that are fused to it. */
struct pt_parameter {
    int64_t offset;
    struct pt_shape shape; /* no rows if the unit has none */
    bool vector;           /* a bias, a norm's weight or the like */
    bool written_whole;    /* one matmul makes a micro-batch's whole gradient */
};

/* Where a slot's adapter lies. Those of fused slots have their As stacked under the first one's. */
struct pt_adapter_plan {
    struct pt_parameter a, b;
    int a_slot, weight_slot; /* that hold its A, and its weight */
    struct pt_extent inner;  /* its rows of that A; with experts, all of them */
    int64_t first_of_weight; /* the first such row of any slot that is fused into that weight */
    int64_t first_output;    /* its first row of the weight */
};

struct pt_unit {
    struct pt_unit_spec spec;
    struct pt_span buckets;
    struct pt_parameter weights[PT_UNIT_SLOTS], biases[PT_UNIT_SLOTS];
    struct pt_adapter_plan *adapters; /* for each slot; NULL without LoRA */
};

struct pt_parameters {
    struct pt_unit *units;
    struct pt_bucket *buckets;
    struct pt_segment *segments;
    struct pt_adapter_plan *adapters;
    int unit_count, bucket_count, segment_count;
    /* In elements: the flat array, the three that are stored, and a ZeRO buffer of each kind. */
    int64_t size, weight_size, gradient_size, state_size, weight_buffer, gradient_buffer;
    int64_t balanced_size; /* of the fp32 buckets */
    /* Among the gradients: two rows for those of frozen norms, which their kernels cannot skip. */
    struct pt_extent discarded;
};

/* Free the result even if this fails. */
int pt_parameters_describe(struct pt_parameters *parameters, const struct pt_shard *shard,
                           struct pt_error *error);
void pt_parameters_free(struct pt_parameters *parameters);

/* Whether `stored`, one of the bucket's three extents, holds only a part of it. */
static inline bool pt_bucket_is_cut(const struct pt_bucket *bucket, struct pt_extent stored)
{
    return stored.count && stored.count < bucket->extent.count;
}

/* The shard that the group's member number `member` holds, and the part of it that it owns. */
struct pt_extent pt_bucket_shard(const struct pt_bucket *bucket, int member);
struct pt_extent pt_bucket_part(const struct pt_bucket *bucket, int member);

/* Which units' weights ZeRO-3 has gathered into its buffers. Start it as zeros. */
struct pt_gathered {
    int held[PT_ZERO_BUFFERS]; /* one more than the unit, so that 0 is none */
    int current;               /* the buffer that was last computed with */
};

/* The buffer for a unit's weights. `gather` says that those that are cut must be gathered there. */
int pt_gathered_claim(struct pt_gathered *gathered, const struct pt_parameters *parameters,
                      int unit, bool *gather);

/* The pieces of a segment inside `extent`: the end of a row, whole rows, the start of a row. */
int pt_segment_clip(const struct pt_segment *segment, struct pt_extent extent,
                    struct pt_segment pieces[3]);

#endif
