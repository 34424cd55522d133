/* One file of tokens. Every format comes down to an array of integers at some offset. */
#ifndef PENTAD_WORKER_DATA_TOKENS_H
#define PENTAD_WORKER_DATA_TOKENS_H

#include <stdbool.h>
#include <stdint.h>

#include "common/file.h"

struct pt_tokens {
    struct pt_file file;
    const char *format;
    bool text;
    int64_t offset; /* bytes before the first token */
    int64_t count;
    int width; /* bytes per token: 1, 2, 4 or 8 */
    bool is_signed;
};

/* Finds the format, and checks the headers against the sizes. A failure leaves nothing open. */
int pt_tokens_open(const char *path, struct pt_tokens *tokens, struct pt_error *error);
void pt_tokens_close(struct pt_tokens *tokens);

/* Reads `count` tokens from number `first` on, and refuses any outside [0, vocabulary). */
int pt_tokens_read(const struct pt_tokens *tokens, int64_t first, int64_t count, int vocabulary,
                   int32_t *values, struct pt_error *error);

/* The formats with a header. Each fills in `tokens`, whose file is already open. */
int pt_megatron_describe(const char *index_path, struct pt_tokens *tokens, struct pt_error *error);
int pt_llmc_describe(struct pt_tokens *tokens, struct pt_error *error);

#endif
