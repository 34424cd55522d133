/* Runs pentad-tokenize on the text files of one source. */
#ifndef PENTAD_WORKER_DATA_TOKENIZE_H
#define PENTAD_WORKER_DATA_TOKENIZE_H

#include <limits.h>

#include "worker/data/sources.h"

struct pt_tokenizing {
    const char *model; /* the directory with the tokenizer.json */
    void (*tell)(const struct pt_error *note);
    /* Called several times a second during a long wait. A failure ends the wait. */
    int (*waiting)(void *context, struct pt_error *error);
    void *context;
};

/* The one beside this program, so that both are of one release. */
int pt_tokenize_find_tool(char tool[PATH_MAX], struct pt_error *error);

/*
 * Writes tokens.bin, tokens.idx, and `list` and `log` into `draft`, whose mtime it keeps fresh. The
 * tool does not outlive the calling thread. PT_BAD_INPUT means that it refused, or could not run.
 */
int pt_tokenize(const struct pt_tokenizing *how, const struct pt_source *source, const char *draft,
                struct pt_error *error);

/* Sleeps for a moment, and calls `waiting`. */
int pt_tokenize_wait(const struct pt_tokenizing *how, struct pt_error *error);

/* Whether the command below needs a list, since the paths would not fit a message. */
bool pt_tokenize_needs_list(const struct pt_source *source);

/* Adds to a refusal the command that does the same by hand. `list` may be NULL. Returns -1. */
int pt_tokenize_advise(const struct pt_tokenizing *how, const struct pt_source *source,
                       const char *list, struct pt_error *error);

#endif
