/* What --data says: the sources of a mixture, the files of each, and its weight. */
#ifndef PENTAD_WORKER_DATA_SOURCES_H
#define PENTAD_WORKER_DATA_SOURCES_H

#include <stdbool.h>

#include "kernels/collective.h"

enum { PT_MAX_SOURCES = 1024 };

/*
 * The words after one --data: files, directories or patterns, of which the last may end in @WEIGHT.
 * Or else Megatron's pairs of a weight and a path.
 */
struct pt_source_words {
    const char *first; /* apart from the others, since it may follow an equals sign */
    char *const *others;
    int other_count;
};

struct pt_sources {
    int count;
    struct pt_source_words words[PT_MAX_SOURCES];
};

struct pt_source {
    char *name;    /* for people */
    double weight; /* 0 if none was given */
    char **paths;  /* of the files that hold the tokens, each once, in the order of their names */
    int count, capacity;
    bool text;      /* all of its files are, or else none */
    bool tokenized; /* it was text, and is now the file with its tokens */
};

struct pt_listing {
    int count;
    struct pt_source *sources;
};

/*
 * Reads directories, but opens no file. With a `tokenizer`, a directory's compressed text and JSON
 * Lines count as well as its .txt files. Free the listing even if this fails.
 */
int pt_listing_make(const struct pt_sources *given, bool tokenizer, struct pt_listing *listing,
                    struct pt_error *error);
/* Leaves it empty. */
void pt_listing_free(struct pt_listing *listing);

int pt_source_set_tokenized(struct pt_source *source, const char *tokens, struct pt_error *error);
void pt_source_free(struct pt_source *source);

/*
 * Removes from `data` each file of `held_out`, under whatever name or link, and each source that is
 * then empty. Refuses to remove all. With `peers`, rank 0 alone looks at the files, and tells.
 */
int pt_listing_exclude(struct pt_listing *data, const struct pt_listing *held_out,
                       const struct pt_rendezvous *peers, void (*tell)(const struct pt_error *note),
                       struct pt_error *error);

/* Refuses a node that lists another number of files under `name` than rank 0 does. */
int pt_agree_on_files(const struct pt_rendezvous *peers, const char *key, const char *name,
                      int64_t files, struct pt_error *error);

#endif
