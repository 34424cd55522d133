/*
 * Whole conversations in samples of seq tokens, by best fit in order of decreasing length. That
 * settles which lengths share a sample, so every epoch has as many samples. Conversations of one
 * length then trade places in each epoch. Changing the results changes what a resumed run reads.
 */
#ifndef PENTAD_WORKER_DATA_PACKING_H
#define PENTAD_WORKER_DATA_PACKING_H

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

enum { PT_SEQ_MULTIPLE = 64 };

/* This travels between ranks, so it has no padding. */
struct pt_conversation {
    int32_t length;
    int32_t trained; /* among its first seq tokens; with none, it is left out */
};

struct pt_packing {
    const struct pt_conversation *conversations; /* the caller's, which lie end to end */
    int32_t count, seq, samples;
    int64_t *starts;    /* each one's first token */
    int32_t *by_length; /* the numbers of those that are kept, the shortest first */
    int32_t *shorter;   /* for each length, how many of those are shorter */
    int32_t *members;   /* places in by_length, sample after sample */
    int32_t *bounds;    /* each sample's first member, and then the end */
};

/*
 * Samples are in the order of their first conversations, and hold theirs in order. Those longer
 * than seq are cut. Free it even if this fails.
 */
int pt_packing_make(struct pt_packing *packing, const struct pt_conversation *conversations,
                    int32_t count, int seq, struct pt_error *error);
void pt_packing_free(struct pt_packing *packing);

struct pt_packed {
    int64_t start;
    int32_t length, trained;
};

/* False if the sample has no such member. `key` selects the trades, and with 0 there are none. */
bool pt_packing_get(const struct pt_packing *packing, int64_t sample, int member, uint64_t key,
                    struct pt_packed *packed);

struct pt_packing_summary {
    int64_t conversations;
    int64_t cut, left_out; /* of those */
    int64_t longest;
    int64_t tokens, trained; /* in the samples */
};

/* Adds to the summary. */
void pt_packing_summarize(const struct pt_packing *packing, struct pt_packing_summary *summary);

/* A short seq, up to `most`, that holds all but outliers and that they fill well. */
int pt_packing_choose_seq(const struct pt_conversation *conversations, int32_t count, int most,
                          int *seq, struct pt_error *error);

#endif
