/* Training data: a mixture of token streams, cut into samples that do not depend on the layout. */
#ifndef PENTAD_WORKER_DATA_DATASET_H
#define PENTAD_WORKER_DATA_DATASET_H

#include "kernels/collective.h"
#include "worker/data/chain.h"
#include "worker/data/order.h"

struct pt_dataset;

enum { PT_VERIFIED_BYTES = 64 << 20 }; /* which take a fraction of a second to read */

struct pt_dataset_options {
    /* The data set takes its sources over. With NULL or none, the tokens are random. */
    struct pt_listing *listing;
    int seq;
    int most_seq;    /* unless it is 0, conversations get a seq that suits them, up to this */
    int token_width; /* in bytes, of files that do not say; 0 to refuse those */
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
    int seq;
    bool bare;                        /* some file has no header */
    struct pt_packing_summary packed; /* all 0 unless the data are conversations */
};

struct pt_source_info {
    const char *name;
    const char *format; /* for people: such as "Megatron", "text" or "tokenized text" */
    bool bytes;         /* text, with each byte a token */
    int files;
    int64_t tokens;
    int64_t samples; /* in one epoch: (tokens - 1) / seq unless packed; at least 1 */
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
 *
 * A sample of conversations is padded by repeating itself, which loads experts as real tokens do.
 */
int pt_dataset_read(struct pt_dataset *dataset, int64_t number, int32_t *tokens,
                    struct pt_error *error);

/*
 * With `documents` or conversations: how many tokens of its own document precede each of the
 * sample's seq inputs, within the sample. Random samples hold four documents on average.
 */
int pt_dataset_read_positions(struct pt_dataset *dataset, int64_t number, int32_t *positions,
                              struct pt_error *error);

/* Of the sample's seq targets, replaces those that are not trained by PT_IGNORED_TARGET. */
int pt_dataset_mask_targets(struct pt_dataset *dataset, int64_t number, int32_t *targets,
                            struct pt_error *error);

/*
 * The next three read no file, so any thread may call them at any time. A step takes `batch`
 * samples, but conversations stop at the end of an epoch, and the rest of that batch is padding.
 */

/* The number of the sample that is next after so many steps from sample `first` on. */
int64_t pt_dataset_advance(const struct pt_dataset *dataset, int64_t first, int batch,
                           int64_t steps);

/* How many steps lead from sample `first` to `end`, the end of an epoch. */
int64_t pt_dataset_steps(const struct pt_dataset *dataset, int64_t first, int batch, int64_t end);

struct pt_token_counts {
    int64_t tokens; /* without padding */
    int64_t trained;
};

/* Of the step that begins with sample `first`. */
struct pt_token_counts pt_dataset_count(const struct pt_dataset *dataset, int64_t first, int batch);

#endif
