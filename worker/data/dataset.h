/* Training data: a mixture of token streams, cut into samples that do not depend on the layout. */
#ifndef PENTAD_WORKER_DATA_DATASET_H
#define PENTAD_WORKER_DATA_DATASET_H

#include "kernels/collective.h"
#include "worker/data/sources.h"
#include "worker/data/tokens.h"

struct pt_dataset;

enum {
    PT_VERIFIED_BYTES = 64 << 20, /* which take a fraction of a second to read */
    PT_OPEN_SHARDS = 128,
};

struct pt_dataset_options {
    /* The data set takes its sources over. With NULL or none, the tokens are random. */
    struct pt_listing *listing;
    int seq;
    int vocabulary;
    struct pt_vocabulary *meanings; /* optional; it must admit every file */
    /* Files of so many bytes in all are read through, so that a touch is told from a write. */
    int64_t verified_bytes;
    bool shuffle;
    bool documents; /* their bounds are wanted too, and data without any is refused */
    uint64_t seed;
    /* Optional. Then rank 0 alone opens every file, and tells the others under this key. */
    const struct pt_rendezvous *peers;
    const char *key;
};

struct pt_dataset_info {
    int sources;
    int64_t tokens;
    uint64_t identity; /* changes with the data, but not with its paths; checkpoints store it */
    uint64_t sizes, contents; /* of the files as they are stored, which shows smaller edits too */
    int64_t samples;          /* the sum over the sources: what counts as one pass */
};

struct pt_source_info {
    const char *name;
    const char *format; /* for people: "Megatron", "llm.c", "text" or "tokenized text" */
    bool bytes;         /* text, with each byte a token */
    int files;
    int64_t tokens;
    int64_t samples; /* in one epoch: (tokens - 1) / seq, at least 1 */
    double share;    /* of the mixture's samples */
};

/* Checks the files' headers and sizes, and reads a few of the tokens. */
int pt_dataset_open(const struct pt_dataset_options *options, struct pt_dataset **dataset,
                    struct pt_error *error);
/* Keeps it open until one more pt_dataset_close(), from any thread. */
struct pt_dataset *pt_dataset_retain(struct pt_dataset *dataset);
void pt_dataset_close(struct pt_dataset *dataset);

struct pt_dataset_info pt_dataset_describe(const struct pt_dataset *dataset);
struct pt_source_info pt_dataset_describe_source(const struct pt_dataset *dataset, int index);

/*
 * Reads the seq + 1 tokens of sample `number`, and refuses any beyond the vocabulary. Unshuffled,
 * a source's sample i starts at token i * seq. Shuffled, each of its epochs visits the same samples
 * in an order that depends on the seed and the epoch alone. One thread at a time may call this.
 * A file that has changed since the data set was opened is refused too.
 */
int pt_dataset_read(struct pt_dataset *dataset, int64_t number, int32_t *tokens,
                    struct pt_error *error);

/*
 * For a data set with `documents`: how many tokens of its own document precede each of the sample's
 * seq inputs, within the sample. Random samples hold four documents on average.
 */
int pt_dataset_read_positions(struct pt_dataset *dataset, int64_t number, int32_t *positions,
                              struct pt_error *error);

/*
 * Which sample comes when: sources interleaved in exact proportions, and each one shuffled. Neither
 * needs a table, so any rank finds any sample at once.
 */
struct pt_draw {
    int source;
    int64_t number; /* how many that source gave before */
};

/*
 * Source i has the weight bounds[i + 1] - bounds[i], and gives just that many of any
 * bounds[count] draws in a row. Of the first n, it gives its share to within half a draw for each
 * halving of `count`. Changing the results changes what a resumed run reads.
 */
struct pt_draw pt_mixture_draw(const int64_t *bounds, int count, int64_t number);

/*
 * Element `position` of the permutation of [0, count) that `key` selects. The order of every run's
 * data rests on this function: changing its results changes what a resumed run reads.
 */
int64_t pt_shuffle(int64_t position, int64_t count, uint64_t key);

#endif
