/*
 * The one description of a rank's parameters. Initialisation, import, gradient reduction, the
 * gradient norm and optimizer sharding all derive from it, so they cannot disagree.
 *
 * A rank's parameters are one flat array, cut into units (the embedding, each layer, the head),
 * and each unit into buckets. All ranks of one group hold identical copies of a bucket, and each
 * owns one equal part of it. Segments say which piece of which canonical tensor lies where; what
 * no segment covers is padding, which is zero and has a zero gradient.
 *
 * The flat array is only a numbering. A rank stores either all of a bucket or the part that it
 * owns: ZeRO stages 1, 2 and 3 cut the optimizer's state, the gradients and the weights in turn.
 * What is cut is whole only while its unit runs, in one of PT_WINDOWS buffers that units share.
 */
#ifndef PENTAD_MODEL_PARAMETERS_H
#define PENTAD_MODEL_PARAMETERS_H

#include "model/canonical.h"
#include "model/shard.h"

enum { PT_WINDOWS = 2 }; /* one in use, and one in transit */

/* The group that holds copies of a bucket. Its members' gradients add up to the whole. */
enum pt_copies {
    PT_COPIES_DATA,   /* split by tp: the stage's cp * dp ranks with one tensor coordinate */
    PT_COPIES_STAGE,  /* not split: all ranks of the stage */
    PT_COPIES_KV,     /* as DATA, times the tensor ranks that share a key-value head */
    PT_COPIES_EXPERT, /* the stage's ranks with one expert coordinate */
    PT_COPIES_TIED,   /* as DATA, on both the first stage and the last */
    PT_COPIES_COUNT,
};

/* A weight and its bias, as the model code uses them: sliced, fused and padded. */
enum pt_slot {
    PT_SLOT_EMBEDDING,
    PT_SLOT_POSITIONS,
    PT_SLOT_ATTENTION_NORM,
    PT_SLOT_QKV, /* only the queries, if there is a PT_SLOT_KV */
    PT_SLOT_KV,  /* where kv_copies > 1, since its group is then another */
    PT_SLOT_QUERY_NORM,
    PT_SLOT_KEY_NORM,
    PT_SLOT_PROJECTION,
    PT_SLOT_MLP_NORM,
    PT_SLOT_ROUTER,
    PT_SLOT_UP, /* gate over up; and here and in PT_SLOT_DOWN, one expert over the next */
    PT_SLOT_DOWN,
    PT_SLOT_FINAL_NORM,
    PT_SLOT_HEAD, /* empty if the tied embedding is on this stage too */
    PT_SLOT_COUNT,
};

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
    enum pt_copies copies;
    int holders;             /* the size of that group */
    struct pt_extent extent; /* `holders` aligned parts */
    int64_t decay_end;       /* matrices lie before this offset; norms and biases after it */
    /* Where the rank stores it, in an array of each kind: one part, or all. */
    struct pt_extent weights, gradients, state;
    int64_t window_offset; /* if its gradients are cut */
    struct pt_span segments;
};

struct pt_parameter {
    int64_t offset;
    struct pt_shape shape; /* no rows if the unit has none */
    bool vector;           /* a bias or a norm's weight */
};

struct pt_unit {
    struct pt_span buckets;
    struct pt_parameter weights[PT_SLOT_COUNT], biases[PT_SLOT_COUNT];
};

struct pt_parameters {
    /* The embedding, the layers of chunk after chunk, the head. The ends may be empty. */
    struct pt_unit *units;
    struct pt_bucket *buckets;
    struct pt_segment *segments;
    int unit_count, bucket_count, segment_count;
    /* In elements: the flat array, the three that are stored, and a window of each kind. */
    int64_t size, weight_size, gradient_size, state_size, weight_window, gradient_window;
};

/* Free the result even if this fails. */
int pt_parameters_describe(struct pt_parameters *parameters, const struct pt_shard *shard,
                           struct pt_error *error);
void pt_parameters_free(struct pt_parameters *parameters);

/* The number, below the world's size, of the group that the rank at `at` is in; -1 for none. */
int pt_copies_group(const struct pt_shard *shard, enum pt_copies copies,
                    const struct pt_degrees *at);

/* Whether the ranks at `a` and `b` are in the same such group, given that `a` is in one. */
bool pt_copies_shared(const struct pt_shard *shard, enum pt_copies copies,
                      const struct pt_degrees *a, const struct pt_degrees *b);

/* Whether `stored`, one of the bucket's three extents, holds only a part of it. */
static inline bool pt_bucket_is_cut(const struct pt_bucket *bucket, struct pt_extent stored)
{
    return stored.count < bucket->extent.count;
}

/* The part that the group's member number `holder` owns. */
struct pt_extent pt_bucket_part(const struct pt_bucket *bucket, int holder);

/* The pieces of a segment inside `window`: the end of a row, whole rows, the start of a row. */
int pt_segment_clip(const struct pt_segment *segment, struct pt_extent window,
                    struct pt_segment pieces[3]);

#endif
