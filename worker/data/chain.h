/* A source's files as one stream of tokens, which notices when any of them changes. */
#ifndef PENTAD_WORKER_DATA_CHAIN_H
#define PENTAD_WORKER_DATA_CHAIN_H

#include "worker/data/packing.h"
#include "worker/data/sources.h"
#include "worker/data/tokens.h"

enum { PT_OPEN_SHARDS = 128 };

/* The open files of all chains. Shard number n can only be in slot n % PT_OPEN_SHARDS. */
struct pt_open_files {
    int64_t numbered; /* shards so far */
    int anchors;      /* directories that the chains hold open */
    int64_t began;    /* by pt_file_clock() */
    struct {
        struct pt_tokens tokens;
        int64_t shard;
    } slots[PT_OPEN_SHARDS];
};

struct pt_chain {
    struct pt_source source;
    struct pt_open_files *files;
    bool documents;                      /* every file must have their bounds */
    int64_t first_shard;                 /* its number among those */
    struct pt_token_array *arrays;       /* one for each file */
    struct pt_fingerprint *fingerprints; /* PT_FINGERPRINTS for each file */
    int64_t *starts;                     /* each file's first token, and then the end */
    int64_t tokens;
    uint64_t digest;           /* of its length and some tokens; not of how they are stored */
    bool anchored;             /* then the files are found even after their directory has moved */
    int anchor;                /* that directory's descriptor */
    size_t shared;             /* the bytes of each path that name it */
    struct pt_packing packing; /* of its conversations, if it has any */
};

enum pt_chain_values {
    PT_CHAIN_TOKENS,    /* as pt_tokens_read() */
    PT_CHAIN_POSITIONS, /* as pt_megatron_read_positions(); each file starts a document */
    PT_CHAIN_MASK,      /* as pt_conversations_read_mask() */
};

struct pt_fingerprint *pt_chain_fingerprints(const struct pt_chain *chain, int index);

/* The file stays open until another takes its slot. NULL after a failure. */
const struct pt_tokens *pt_chain_open_shard(const struct pt_chain *chain, int index,
                                            struct pt_error *error);

/* Refuses a file that has changed since the survey. */
int pt_chain_read(const struct pt_chain *chain, enum pt_chain_values what, int64_t first,
                  int64_t count, int vocabulary, int32_t *values, struct pt_error *error);

/* With `peers`, only rank 0 opens the files, and the others find what it saw under `key`. */
int pt_chain_survey(struct pt_chain *chain, struct pt_token_survey survey,
                    const struct pt_rendezvous *peers, const char *key, struct pt_error *error);

void pt_chain_free(struct pt_chain *chain);

#endif
