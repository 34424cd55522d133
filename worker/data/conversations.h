/*
 * Files of conversations, as pentad-tokenize writes them: each is one sequence of a Megatron .bin,
 * and a .mask has a bit for each token, the least significant first, that is set if it is trained.
 */
#ifndef PENTAD_WORKER_DATA_CONVERSATIONS_H
#define PENTAD_WORKER_DATA_CONVERSATIONS_H

#include "worker/data/packing.h"
#include "worker/data/sources.h"
#include "worker/data/tokens.h"

enum pt_guess { PT_PLAIN, PT_PERHAPS_CONVERSATIONS, PT_LIKELY_CONVERSATIONS };

/* From a glance at the first file, before anything is tokenized. */
enum pt_guess pt_conversations_guess(const struct pt_listing *listing);

/* Appends to `list` those of a .bin of so many tokens, each with one trained token for now. */
int pt_conversations_list(const char *path, int64_t tokens, struct pt_conversation **list,
                          int64_t *count, struct pt_error *error);

/* Sets `trained` for the file's conversations, which `next` points to, and moves it past them. */
int pt_conversations_count_trained(const struct pt_tokens *tokens, int seq,
                                   struct pt_conversation **next, struct pt_error *error);

/* `targets` are the tokens from number `first` on. The untrained become PT_IGNORED_TARGET. */
int pt_conversations_read_mask(const struct pt_tokens *tokens, int64_t first, int64_t count,
                               int32_t *targets, struct pt_error *error);

#endif
