/*
 * The tokens of texts, kept between runs. An entry is a directory named by the text's key, which a
 * rename makes appear whole, and which nothing changes afterwards.
 */
#ifndef PENTAD_WORKER_DATA_TOKEN_CACHE_H
#define PENTAD_WORKER_DATA_TOKEN_CACHE_H

#include "worker/data/sources.h"

struct pt_tokenizing {
    const char *model; /* the directory with the tokenizer.json */
    void (*tell)(const struct pt_error *note);
    /* Called often during a long wait or read. A failure ends the wait. */
    int (*waiting)(void *context, struct pt_error *error);
    void *context;
};

/*
 * Puts the file with its tokens in place of a source's text files. With `peers`, rank 0 tokenizes
 * and the others wait under `key`; a node that cannot see the result then makes its own.
 */
int pt_token_cache_substitute(struct pt_source *source, const struct pt_tokenizing *how,
                              const struct pt_rendezvous *peers, const char *key,
                              struct pt_error *error);

#endif
