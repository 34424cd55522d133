#include "worker/data/tokens.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/text.h"

enum { CHUNK_BYTES = 32768, SUFFIX_LENGTH = 4 };

bool pt_tokens_are_text(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && !strcasecmp(dot, ".txt");
}

int pt_tokens_locate(const char *path, char *data, struct pt_error *error)
{
    if (pt_ends_with(path, ".idx") || pt_ends_with(path, ".bin"))
        return pt_path_format(data, error, "%.*s.bin", (int)strlen(path) - SUFFIX_LENGTH, path);
    char index[PATH_MAX];
    if (pt_path_format(index, error, "%s.idx", path) || pt_path_format(data, error, "%s.bin", path))
        return -1;
    bool prefix = pt_path_exists(path) ? !pt_tokens_are_text(path) && pt_path_exists(index)
                                       : pt_path_exists(index) || pt_path_exists(data);
    return prefix ? 0 : pt_path_format(data, error, "%s", path);
}

/* Of a path that ends in .bin. */
static int index_beside(const char *path, char index[PATH_MAX], struct pt_error *error)
{
    return pt_path_format(index, error, "%.*s.idx", (int)strlen(path) - SUFFIX_LENGTH, path);
}

static int describe(struct pt_tokens *tokens, struct pt_error *error)
{
    const char *path = tokens->file.path;
    if (pt_tokens_are_text(path)) {
        tokens->array = (struct pt_token_array){
            .format = PT_TOKENS_TEXT, .count = tokens->file.size, .width = 1};
        return 0;
    }
    if (!pt_ends_with(path, ".bin"))
        return pt_llmc_describe(tokens, error);
    /* An index decides first: a Megatron .bin has no header, so it could begin with any magic. */
    char index[PATH_MAX];
    if (index_beside(path, index, error))
        return -1;
    return pt_path_exists(index) ? pt_megatron_describe(index, tokens, error)
                                 : pt_llmc_describe(tokens, error);
}

int pt_tokens_describe(const char *path, struct pt_token_array *array, struct pt_error *error)
{
    struct pt_tokens tokens = {0};
    if (pt_file_open(path, O_RDONLY, &tokens.file, error))
        return -1;
    int status = describe(&tokens, error);
    *array = tokens.array;
    pt_file_close(&tokens.file);
    return status;
}

static int check_size(const struct pt_tokens *tokens, struct pt_error *error)
{
    const struct pt_token_array *array = &tokens->array;
    int64_t size = tokens->file.size, expected = array->offset + array->count * array->width;
    if (size == expected)
        return 0;
    return pt_fail(error,
                   "%s has %" PRId64 " bytes, but rank 0 found %" PRId64
                   " at the start; give every node the same data, and leave it unchanged",
                   tokens->file.path, size, expected);
}

static int open_index(struct pt_tokens *tokens, struct pt_error *error)
{
    const char *path = tokens->file.path;
    bool text = tokens->array.format == PT_TOKENS_TEXT;
    if (tokens->array.format != PT_TOKENS_MEGATRON)
        return pt_refuse(error,
                         "%s is %s, which has no document bounds for --document-mask; run "
                         "pentad-tokenize on the documents, or leave the option out",
                         path, text ? "text" : "an llm.c shard");
    char index[PATH_MAX];
    return index_beside(path, index, error) ? -1 : pt_megatron_open_index(index, tokens, error);
}

int pt_tokens_open(const char *path, const struct pt_token_array *array, bool documents,
                   struct pt_tokens *tokens, struct pt_error *error)
{
    tokens->array = *array;
    if (pt_file_open(path, O_RDONLY, &tokens->file, error) || check_size(tokens, error) ||
        (documents && open_index(tokens, error))) {
        pt_tokens_close(tokens);
        return -1;
    }
    return 0;
}

void pt_tokens_close(struct pt_tokens *tokens)
{
    pt_file_close(&tokens->file);
    pt_file_close(&tokens->index.file);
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

/* Returns how many came before the first that is above `largest`. */
static inline int64_t widen_as(int width, const union chunk *chunk, int64_t count, uint64_t largest,
                               int32_t *values)
{
    int64_t i = 0;
    for (; i < count && bits_at(chunk, width, i) <= largest; i++)
        values[i] = (int32_t)bits_at(chunk, width, i);
    return i;
}

/* The usual widths get a loop each, with no choice left inside it. */
static int64_t widen(int width, const union chunk *chunk, int64_t count, uint64_t largest,
                     int32_t *values)
{
    return width == 2   ? widen_as(2, chunk, count, largest, values)
           : width == 4 ? widen_as(4, chunk, count, largest, values)
                        : widen_as(width, chunk, count, largest, values);
}

static int refuse_token(const struct pt_tokens *tokens, int64_t position, uint64_t bits,
                        int vocabulary, struct pt_error *error)
{
    uint64_t sign = (uint64_t)1 << (8 * tokens->array.width - 1);
    bool text = tokens->array.format == PT_TOKENS_TEXT;
    bool negative = tokens->array.is_signed && bits >= sign;
    return pt_refuse(error,
                     "%s: the %s at position %" PRId64 " is %s%" PRIu64
                     ", outside the model's vocabulary of %d; %s",
                     tokens->file.path, text ? "byte" : "token", position, negative ? "-" : "",
                     negative ? sign - (bits - sign) : bits, vocabulary,
                     text ? "text is read as bytes, so set vocab_size to 256"
                          : "tokenise the data with this model's tokenizer");
}

int pt_tokens_read(const struct pt_tokens *tokens, int64_t first, int64_t count, int vocabulary,
                   int32_t *values, struct pt_error *error)
{
    int width = tokens->array.width;
    /* Read as unsigned, a negative token is one with its top bit set. */
    uint64_t limit = (uint64_t)vocabulary;
    if (tokens->array.is_signed && width < 4)
        limit = (uint64_t)pt_min(vocabulary, (int64_t)1 << (8 * width - 1));
    uint64_t largest = vocabulary > 0 ? limit - 1 : UINT64_MAX;

    union chunk chunk;
    for (int64_t done = 0; done < count;) {
        int64_t length = pt_min(count - done, CHUNK_BYTES / width);
        if (pt_file_read(&tokens->file, tokens->array.offset + (first + done) * width, &chunk,
                         length * width, error))
            return -1;
        int64_t good = widen(width, &chunk, length, largest, values + done);
        done += good;
        if (good < length)
            return refuse_token(tokens, first + done, bits_at(&chunk, width, good), vocabulary,
                                error);
    }
    return 0;
}
