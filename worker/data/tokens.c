#include "worker/data/tokens.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/text.h"

enum { CHUNK_BYTES = 32768, SUFFIX_LENGTH = 4 };

static bool is_text(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && !strcasecmp(dot, ".txt");
}

static int open_any(const char *path, struct pt_tokens *tokens, struct pt_error *error)
{
    bool names_index = pt_ends_with(path, ".idx");
    int stem = (int)strlen(path) - (names_index || pt_ends_with(path, ".bin") ? SUFFIX_LENGTH : 0);
    char index[PATH_MAX], data[PATH_MAX];
    if (pt_path_format(index, error, "%.*s.idx", stem, path) ||
        pt_path_format(data, error, "%.*s.bin", stem, path))
        return -1;

    /* An index decides first: a Megatron .bin has no header, so it could begin with any magic. */
    bool text = is_text(path) && pt_path_exists(path);
    bool megatron = !text && (names_index || pt_path_exists(index));
    bool prefix = megatron || (!pt_path_exists(path) && pt_path_exists(data));
    if (pt_file_open(prefix ? data : path, O_RDONLY, &tokens->file, error))
        return -1;
    if (megatron)
        return pt_megatron_describe(index, tokens, error);
    if (!text)
        return pt_llmc_describe(tokens, error);
    tokens->format = "text";
    tokens->text = true;
    tokens->width = 1;
    tokens->count = tokens->file.size;
    return 0;
}

int pt_tokens_open(const char *path, struct pt_tokens *tokens, struct pt_error *error)
{
    *tokens = (struct pt_tokens){0};
    int result = open_any(path, tokens, error);
    if (result)
        pt_tokens_close(tokens);
    return result;
}

void pt_tokens_close(struct pt_tokens *tokens)
{
    pt_file_close(&tokens->file);
}

union chunk {
    uint8_t u8[CHUNK_BYTES];
    uint16_t u16[CHUNK_BYTES / 2];
    uint32_t u32[CHUNK_BYTES / 4];
    uint64_t u64[CHUNK_BYTES / 8];
};

static uint64_t bits_at(const union chunk *chunk, int width, int64_t i)
{
    switch (width) {
    case 1:
        return chunk->u8[i];
    case 2:
        return chunk->u16[i];
    case 4:
        return chunk->u32[i];
    default:
        return chunk->u64[i];
    }
}

static int refuse_token(const struct pt_tokens *tokens, int64_t position, uint64_t bits,
                        int vocabulary, struct pt_error *error)
{
    uint64_t sign = (uint64_t)1 << (8 * tokens->width - 1);
    bool negative = tokens->is_signed && bits >= sign;
    return pt_refuse(error,
                     "%s: the %s at position %" PRId64 " is %s%" PRIu64
                     ", outside the model's vocabulary of %d; %s",
                     tokens->file.path, tokens->text ? "byte" : "token", position,
                     negative ? "-" : "", negative ? sign - (bits - sign) : bits, vocabulary,
                     tokens->text ? "text is read as bytes, so set vocab_size to 256"
                                  : "tokenise the data with this model's tokenizer");
}

int pt_tokens_read(const struct pt_tokens *tokens, int64_t first, int64_t count, int vocabulary,
                   int32_t *values, struct pt_error *error)
{
    int width = tokens->width;
    /* Read as unsigned, a negative token is one with its top bit set. */
    uint64_t limit = (uint64_t)vocabulary;
    if (tokens->is_signed && width < 4)
        limit = (uint64_t)pt_min(vocabulary, (int64_t)1 << (8 * width - 1));

    union chunk chunk;
    for (int64_t done = 0; done < count;) {
        int64_t length = pt_min(count - done, CHUNK_BYTES / width);
        if (pt_file_read(&tokens->file, tokens->offset + (first + done) * width, &chunk,
                         length * width, error))
            return -1;
        for (int64_t i = 0; i < length; i++, done++) {
            uint64_t bits = bits_at(&chunk, width, i);
            if (bits >= limit)
                return refuse_token(tokens, first + done, bits, vocabulary, error);
            values[done] = (int32_t)bits;
        }
    }
    return 0;
}
