/* The files of one source, end to end, as one stream of tokens. */
#ifndef PENTAD_WORKER_DATA_CHAIN_H
#define PENTAD_WORKER_DATA_CHAIN_H

#include "kernels/collective.h"
#include "worker/data/sources.h"
#include "worker/data/tokens.h"

enum { PT_OPEN_SHARDS = 128 };

/* The open files of several chains. Shard number n can only be in slot n % PT_OPEN_SHARDS. */
struct pt_open_shards {
    int64_t numbered; /* shards so far */
    int anchors;      /* directories that the chains hold open */
    int64_t began;    /* by pt_stamp_now() */
    struct {
        struct pt_tokens tokens;
        int64_t shard;
    } slots[PT_OPEN_SHARDS];
};

struct pt_chain {
    struct pt_source source;
    struct pt_open_shards *open;
    bool documents;                /* every file must have their bounds */
    int64_t first_shard;           /* its number among those */
    struct pt_token_array *arrays; /* one for each file */
    struct pt_stamp *stamps;       /* for each file, its own and with `documents` its index's */
    int64_t *starts;               /* each file's first token, and then the end */
    int64_t tokens;
    uint64_t digest; /* of its length and some tokens; not of how they are stored */
    bool anchored;   /* then the files are found even after their directory has moved */
    int anchor;      /* that directory's descriptor */
    size_t shared;   /* the bytes of each path that name it */
};

/*
 * `source`, `open` and `documents` are set already, and `meanings` and `budget` of `survey`. With
 * `peers`, only rank 0 opens the files, and the others wait to find what it saw under `key`. Free
 * the chain even if this fails.
 */
int pt_chain_survey(struct pt_chain *chain, struct pt_token_survey survey,
                    const struct pt_rendezvous *peers, const char *key, struct pt_error *error);
void pt_chain_free(struct pt_chain *chain);

/* As pt_tokens_read(), and refuses a file that has changed since the survey. */
int pt_chain_read(const struct pt_chain *chain, int64_t first, int64_t count, int vocabulary,
                  int32_t *values, struct pt_error *error);

/* As pt_megatron_read_positions(). Each file starts a document. */
int pt_chain_read_positions(const struct pt_chain *chain, int64_t first, int64_t count,
                            int32_t *positions, struct pt_error *error);

void pt_open_shards_close(struct pt_open_shards *open);

#endif
