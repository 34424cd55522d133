#include "worker/data/tokens.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"

enum { CHUNK_BYTES = 32768, SUFFIX_LENGTH = 4 };

int pt_tokens_locate(const char *path, char *data, struct pt_error *error)
{
    if (pt_ends_with(path, ".idx") || pt_ends_with(path, ".bin"))
        return pt_path_format(data, error, "%.*s.bin", (int)strlen(path) - SUFFIX_LENGTH, path);
    char index[PATH_MAX];
    if (pt_path_format(index, error, "%s.idx", path) || pt_path_format(data, error, "%s.bin", path))
        return -1;
    bool prefix = pt_path_exists(path)
                      ? pt_text_kind(path) != PT_TEXT_PLAIN && pt_path_exists(index)
                      : pt_path_exists(index) || pt_path_exists(data);
    return prefix ? 0 : pt_path_format(data, error, "%s", path);
}

/* Of a path that ends in .bin. */
static int index_beside(const char *path, char index[PATH_MAX], struct pt_error *error)
{
    return pt_path_format(index, error, "%.*s.idx", (int)strlen(path) - SUFFIX_LENGTH, path);
}

/* An index decides first: a Megatron .bin has no header, so it could begin with any magic. */
static int open_files(const char *path, struct pt_tokens *tokens, struct pt_error *error)
{
    char index[PATH_MAX];
    if (pt_file_open(path, O_RDONLY, &tokens->file, error))
        return -1;
    if (!pt_ends_with(path, ".bin"))
        return 0;
    if (index_beside(path, index, error))
        return -1;
    return pt_path_exists(index) ? pt_file_open(index, O_RDONLY, &tokens->index.file, error) : 0;
}

static int describe(struct pt_tokens *tokens, struct pt_error *error)
{
    return tokens->index.file.path           ? pt_megatron_describe(tokens, error)
           : pt_text_kind(tokens->file.path) ? pt_text_describe(tokens, error)
                                             : pt_llmc_describe(tokens, error);
}

static int check_meaning(const struct pt_tokens *tokens, struct pt_vocabulary *meanings,
                         struct pt_error *error)
{
    if (tokens->array.format == PT_TOKENS_TEXT)
        return pt_vocabulary_admit_bytes(meanings, tokens->file.path, error);
    char *record = NULL;
    bool failed =
        (tokens->index.file.path && pt_megatron_read_record(&tokens->index.file, &record, error)) ||
        (record && pt_vocabulary_admit(meanings, tokens->file.path, record, error));
    free(record);
    return failed ? -1 : 0;
}

static int take_stamps(const struct pt_tokens *tokens, const struct pt_token_survey *survey,
                       struct pt_error *error)
{
    if (pt_stamp_take(&tokens->file, survey->budget, &survey->stamps[0], error))
        return -1;
    if (!survey->documents || !tokens->index.file.path)
        return 0;
    return pt_stamp_take(&tokens->index.file, survey->budget, &survey->stamps[1], error);
}

int pt_tokens_describe(const char *path, const struct pt_token_survey *survey,
                       struct pt_token_array *array, struct pt_error *error)
{
    struct pt_tokens tokens = {0};
    bool failed = open_files(path, &tokens, error) ||
                  (survey && take_stamps(&tokens, survey, error)) || describe(&tokens, error) ||
                  (survey && survey->meanings && check_meaning(&tokens, survey->meanings, error));
    *array = tokens.array;
    pt_tokens_close(&tokens);
    return failed ? -1 : 0;
}

static int reopen(const char *path, const struct pt_stamp *stamp, struct pt_file *file,
                  struct pt_error *error)
{
    if (!pt_file_open(path, O_RDONLY, file, error))
        return pt_stamp_check_size(file, stamp, error);
    if (pt_path_exists(path))
        return -1;
    if (!stamp->foreign)
        return pt_stamp_refuse(path, "deleted", error);
    return pt_refuse(error,
                     "%s was deleted during the run, or only rank 0's node has it; give every "
                     "node the same data, and let nothing write there",
                     path);
}

static int open_index(struct pt_tokens *tokens, const struct pt_stamp *stamp,
                      struct pt_error *error)
{
    const char *path = tokens->file.path;
    bool text = tokens->array.format == PT_TOKENS_TEXT;
    if (tokens->array.format != PT_TOKENS_MEGATRON)
        return pt_refuse(error,
                         "%s is %s, which has no document bounds for --document-mask; run "
                         "pentad-tokenize on the documents, or give --document-mask=default",
                         path, text ? "text" : "an llm.c shard");
    char index[PATH_MAX];
    if (index_beside(path, index, error) || reopen(index, stamp, &tokens->index.file, error))
        return -1;
    return pt_megatron_check_documents(tokens, error);
}

int pt_tokens_open(const char *path, const struct pt_token_array *array,
                   const struct pt_stamp *stamps, bool documents, struct pt_tokens *tokens,
                   struct pt_error *error)
{
    tokens->array = *array;
    if (reopen(path, &stamps[0], &tokens->file, error) ||
        (documents && open_index(tokens, &stamps[1], error))) {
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
                     text ? "with no tokenizer.json text is read as bytes, so run pentad-tokenize "
                            "on it with this model's tokenizer"
                          : "tokenize the data with this model's tokenizer");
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
