/* One file of tokens. Every format comes down to an array of integers at some offset. */
#ifndef PENTAD_WORKER_DATA_TOKENS_H
#define PENTAD_WORKER_DATA_TOKENS_H

#include <stdbool.h>
#include <stdint.h>

#include "common/file.h"

enum pt_token_format { PT_TOKENS_MEGATRON, PT_TOKENS_LLMC, PT_TOKENS_TEXT };

/* The array ends where its file does. This travels between ranks, so it has no padding. */
struct pt_token_array {
    int64_t count;
    int32_t offset; /* bytes before the first token */
    int16_t width;  /* bytes per token: 1, 2, 4 or 8 */
    uint8_t format; /* enum pt_token_format */
    bool is_signed;
};

struct pt_tokens {
    struct pt_file file;
    struct pt_token_array array;
    /* Megatron's .idx, which is open only if the documents are wanted. */
    struct pt_megatron_index {
        struct pt_file file;
        int64_t sequences, documents;
    } index;
};

/* Goes by the name alone. */
bool pt_tokens_are_text(const char *path);

/* Writes into PATH_MAX bytes which file holds the tokens: for an .idx or a prefix, the .bin. */
int pt_tokens_locate(const char *path, char *data, struct pt_error *error);

/* Finds that file's format, and checks the headers against the sizes. */
int pt_tokens_describe(const char *path, struct pt_token_array *array, struct pt_error *error);

/*
 * Opens a file that was described before, perhaps by another rank. With `documents`, it refuses one
 * that does not say where they start. `tokens` must be closed, and stays so if this fails.
 */
int pt_tokens_open(const char *path, const struct pt_token_array *array, bool documents,
                   struct pt_tokens *tokens, struct pt_error *error);
void pt_tokens_close(struct pt_tokens *tokens);

/*
 * Reads `count` tokens from number `first` on, and refuses any outside [0, vocabulary). With a
 * vocabulary of 0, it refuses none and keeps the low 32 bits.
 */
int pt_tokens_read(const struct pt_tokens *tokens, int64_t first, int64_t count, int vocabulary,
                   int32_t *values, struct pt_error *error);

/* The formats with a header. Each fills in the array of `tokens`, whose file is already open. */
int pt_megatron_describe(const char *index_path, struct pt_tokens *tokens, struct pt_error *error);
int pt_llmc_describe(struct pt_tokens *tokens, struct pt_error *error);

/* Opens tokens->index, and checks its first and last bounds. Close it even if this fails. */
int pt_megatron_open_index(const char *index_path, struct pt_tokens *tokens,
                           struct pt_error *error);

/* For `count` tokens from number `first` on: how many of those before it share its document. */
int pt_megatron_read_positions(const struct pt_tokens *tokens, int64_t first, int64_t count,
                               int32_t *positions, struct pt_error *error);

#endif
