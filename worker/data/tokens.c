#include "worker/data/tokens.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <time.h>
#include <xxhash.h>

#include "common/arithmetic.h"
#include "common/text.h"

#define SECOND INT64_C(1000000000)

enum { BLOCK_BYTES = 65536, PROBES = 3, PROBE_BYTES = 4096 };

int64_t pt_file_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* Wraps around, for dates beyond 2262. */
static int64_t nanoseconds(struct statx_timestamp time)
{
    return (int64_t)((uint64_t)time.tv_sec * SECOND + time.tv_nsec);
}

/* A second write within one tick of the file system's clock leaves the times as they were. */
static int64_t settled_change(const struct statx *status)
{
    int64_t changed = nanoseconds(status->stx_ctime);
    int64_t tick = status->stx_ctime.tv_nsec ? SECOND / 50 : 2 * SECOND;
    return llabs(pt_file_clock() - changed) < tick ? 0 : changed;
}

/* `what` is as in "deleted". */
static int refuse_change(const char *path, const char *what, struct pt_error *error)
{
    return pt_refuse(error,
                     "%s was %s during the run; put the data back as it was, and let nothing "
                     "write to it",
                     path, what);
}

/* Past NFS's cache of attributes, which may be a minute older than the bytes that were read. */
static int look(const struct pt_file *file, struct statx *status, struct pt_error *error)
{
    if (!statx(file->descriptor, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC,
               STATX_SIZE | STATX_MTIME | STATX_CTIME | STATX_NLINK | STATX_INO, status))
        return 0;
    if (errno == ESTALE || errno == ENOENT)
        return refuse_change(file->path, "deleted or replaced", error);
    return pt_fail(error, "cannot read %s: %s", file->path, strerror(errno));
}

static int take_digest(const struct pt_file *file, struct pt_fingerprint *fingerprint,
                       struct pt_error *error)
{
    char block[BLOCK_BYTES];
    int64_t size = fingerprint->size,
            length = pt_min(size, fingerprint->whole ? BLOCK_BYTES : PROBE_BYTES);
    int64_t blocks = fingerprint->whole ? pt_ceil_div(size, BLOCK_BYTES) : PROBES;
    uint64_t digest = 0;
    for (int64_t i = 0; i < blocks; i++) {
        int64_t offset = fingerprint->whole ? pt_min(i * length, size - length)
                                            : (size - length) / (PROBES - 1) * i;
        if (pt_file_read(file, offset, block, length, error))
            return -1;
        digest = XXH3_64bits_withSeed(block, (size_t)length, digest);
    }
    fingerprint->digest = digest >> 2;
    return 0;
}

static struct pt_fingerprint fingerprint_of(const struct statx *status, bool whole)
{
    return (struct pt_fingerprint){.size = (int64_t)status->stx_size,
                                   .modified = nanoseconds(status->stx_mtime),
                                   .changed = settled_change(status),
                                   .whole = whole};
}

/* Reads all of the file if it fits `budget`, which it then takes its bytes from; else a little. */
static int take_fingerprint(const struct pt_file *file, int64_t *budget,
                            struct pt_fingerprint *fingerprint, struct pt_error *error)
{
    struct statx status;
    if (look(file, &status, error))
        return -1;
    *fingerprint = fingerprint_of(&status, (int64_t)status.stx_size <= *budget);
    *budget -= fingerprint->whole ? fingerprint->size : 0;
    return take_digest(file, fingerprint, error);
}

static int check_size(const char *path, int64_t size, const struct pt_fingerprint *fingerprint,
                      struct pt_error *error)
{
    if (size == fingerprint->size)
        return 0;
    return pt_refuse(error,
                     "%s has %" PRId64 " bytes, but %s %" PRId64
                     " at the start; %s, and let nothing write to it",
                     path, size, fingerprint->foreign ? "rank 0 found" : "had", fingerprint->size,
                     fingerprint->foreign ? "give every node the same data"
                                          : "put it back as it was");
}

/* A file that has only been moved is still the data. */
static int check_name(const struct pt_file *file, const struct statx *status,
                      struct pt_error *error)
{
    struct stat named;
    if (stat(file->path, &named))
        return status->stx_nlink ? 0 : refuse_change(file->path, "deleted", error);
    return named.st_ino == status->stx_ino ? 0 : refuse_change(file->path, "replaced", error);
}

int pt_fingerprint_check(const struct pt_file *file, struct pt_fingerprint *fingerprint,
                         int64_t began, struct pt_error *error)
{
    struct statx status;
    if (look(file, &status, error))
        return -1;
    struct pt_fingerprint now = fingerprint_of(&status, fingerprint->whole);
    if (status.stx_nlink && now.size == fingerprint->size &&
        now.modified == fingerprint->modified && now.changed &&
        now.changed == fingerprint->changed) {
        fingerprint->foreign = false;
        return 0;
    }
    if (check_name(file, &status, error) || check_size(file->path, now.size, fingerprint, error))
        return -1;
    bool copy = fingerprint->foreign && nanoseconds(status.stx_ctime) <= began;
    if (now.modified != fingerprint->modified && !fingerprint->whole && !copy)
        return pt_refuse(error,
                         "%s was rewritten or touched during the run; run again once it holds "
                         "what it did, and let nothing write to it",
                         file->path);
    if (take_digest(file, &now, error))
        return -1;
    if (now.digest != fingerprint->digest)
        return copy ? pt_refuse(error, "%s differs from rank 0's; give every node the same data",
                                file->path)
                    : refuse_change(file->path, "rewritten", error);
    *fingerprint = now;
    return 0;
}

enum {
    LLMC_HEADER_BYTES = 1024,
    LOOK_BYTES = 4096, /* at each end of a text */
    TAR_MAGIC_OFFSET = 257,
    CHUNK_BYTES = 32768,
    SUFFIX_LENGTH = 4,
};

/* llm.c's shards: 256 32-bit words, of which three are used, and then the tokens. */
struct llmc_header {
    uint32_t magic, version, count;
};

static const struct llmc_variant {
    uint32_t magic, version;
    int width;
} variants[] = {
    {20240520, 1, 2}, /* GPT-2's tokenizer */
    {20240801, 7, 4}, /* Llama 3's */
};

static int describe_variant(const struct llmc_header *header, const struct llmc_variant *variant,
                            struct pt_tokens *tokens, struct pt_error *error)
{
    const struct pt_file *file = &tokens->file;
    if (header->version != variant->version)
        return pt_refuse(error,
                         "%s is an llm.c file of version %" PRIu32
                         ", not a shard of version %" PRIu32
                         "; write it again with llm.c's data scripts",
                         file->path, header->version, variant->version);
    int64_t size = LLMC_HEADER_BYTES + (int64_t)header->count * variant->width;
    if (file->size != size)
        return pt_refuse(error,
                         "%s is %s: it has %" PRId64 " bytes, and its header's %" PRIu32
                         " tokens make %" PRId64 "; copy or tokenize it again",
                         file->path, file->size < size ? "truncated" : "damaged", file->size,
                         header->count, size);
    tokens->array = (struct pt_token_array){.format = PT_TOKENS_LLMC,
                                            .offset = LLMC_HEADER_BYTES,
                                            .count = header->count,
                                            .width = (int16_t)variant->width};
    return 0;
}

static int describe_unindexed(struct pt_tokens *tokens, int width, struct pt_error *error)
{
    struct llmc_header header = {0};
    if (pt_file_read(&tokens->file, 0, &header, pt_min(sizeof header, tokens->file.size), error))
        return -1;
    for (int i = 0; i < PT_COUNT(variants); i++)
        if (header.magic == variants[i].magic)
            return describe_variant(&header, &variants[i], tokens, error);
    return pt_bare_describe(tokens, width, error);
}

const char *pt_token_format_name(enum pt_token_format format)
{
    static const char *const names[] = {
        [PT_TOKENS_MEGATRON] = "Megatron",   [PT_TOKENS_LLMC] = "llm.c",
        [PT_TOKENS_TEXT] = "text",           [PT_TOKENS_CONVERSATIONS] = "chat",
        [PT_TOKENS_PIECE] = "Megatron",      [PT_TOKENS_NUMPY] = "NumPy",
        [PT_TOKENS_DATATROVE] = "datatrove", [PT_TOKENS_BARE] = "headerless",
    };
    return names[format];
}

static bool drop_suffix(const char *path, size_t *length, const char *suffix)
{
    size_t size = strlen(suffix);
    bool has = *length >= size && !strncasecmp(path + *length - size, suffix, size);
    *length -= has ? size : 0;
    return has;
}

enum pt_text_format pt_text_format(const char *path)
{
    static const char *const packings[] = {".gz", ".zst", ".xz", ".bz2"};
    size_t length = strlen(path);
    if (drop_suffix(path, &length, ".parquet"))
        return PT_TEXT_PARQUET;
    bool packed = false;
    for (int i = 0; i < PT_COUNT(packings) && !packed; i++)
        packed = drop_suffix(path, &length, packings[i]);
    if (drop_suffix(path, &length, ".txt"))
        return packed ? PT_TEXT_PACKED : PT_TEXT_PLAIN;
    if (drop_suffix(path, &length, ".jsonl") || drop_suffix(path, &length, ".ndjson"))
        return PT_TEXT_JSON_LINES;
    if (drop_suffix(path, &length, ".json"))
        return packed ? PT_TEXT_JSON_LINES : PT_TEXT_JSON;
    return PT_NOT_TEXT;
}

static bool starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

/* As pentad-tokenize decides: the first two lines that are not blank each open an object. */
static bool is_json_lines(const char *text)
{
    int objects = 0;
    for (; objects < 2; objects++) {
        text += strspn(text, " \t\r\n\xef\xbb\xbf");
        if (!*text)
            break;
        if (*text != '{' || text[1 + strspn(text + 1, " \t")] != '"')
            return false;
        text += strcspn(text, "\r\n");
    }
    return objects > 0;
}

/*
 * Crawled text has a stray control byte or a run of padding. UTF-16, tokens and compressed bytes
 * have a control byte in every ten or so.
 */
static bool is_binary(const char *bytes, int64_t length)
{
    int64_t controls = 0;
    for (int64_t i = 0; i < length; i++)
        controls += bytes[i] ? (unsigned char)bytes[i] < ' ' && !strchr("\b\t\n\v\f\r\33", bytes[i])
                             : i == 0 || bytes[i - 1];
    return controls > 2 + length / 50;
}

static int check_magic(const char *path, const char *head, struct pt_error *error)
{
    static const char *const packed[][2] = {
        {"\x1f\x8b", "gzip"}, {"\x28\xb5\x2f\xfd", "zstd"}, {"\xfd\x37zXZ", "xz"},
        {"BZh91AY", "bzip2"}, {"\x04\x22\x4d\x18", "lz4"},  {"PK\x03\x04", "zip"},
    };
    for (int i = 0; i < PT_COUNT(packed); i++)
        if (starts_with(head, packed[i][0]))
            return pt_refuse(error,
                             "%s is compressed with %s, and a model with no tokenizer reads "
                             "bytes as they are; decompress it",
                             path, packed[i][1]);
    if (starts_with(head, "\xff\xfe") || starts_with(head, "\xfe\xff"))
        return pt_refuse(error,
                         "%s is UTF-16, and a model with no tokenizer reads bytes as they are; "
                         "write a copy in UTF-8 with `iconv -f UTF-16 -t UTF-8`",
                         path);
    return 0;
}

/* Refuses what should not be read as one token to a byte. */
static int describe_text(struct pt_tokens *tokens, struct pt_error *error)
{
    const struct pt_file *file = &tokens->file;
    if (pt_text_format(file->path) == PT_TEXT_PARQUET)
        return pt_refuse(error,
                         "%s is Parquet, and the model has no tokenizer.json; run pentad-tokenize "
                         "on it",
                         file->path);
    char head[LOOK_BYTES + 1] = "", tail[LOOK_BYTES];
    int64_t length = pt_min(file->size, LOOK_BYTES);
    if (pt_file_read(file, 0, head, length, error) ||
        pt_file_read(file, file->size - length, tail, length, error) ||
        check_magic(file->path, head, error))
        return -1;
    bool tar = starts_with(head + TAR_MAGIC_OFFSET, "ustar") && strlen(head) < TAR_MAGIC_OFFSET;
    if ((length > 0 && !*head) || tar || is_binary(head, length) || is_binary(tail, length))
        return pt_refuse(error,
                         "%s is binary or UTF-16; give text in UTF-8, or token files under their "
                         "own names",
                         file->path);
    if (pt_text_format(file->path) >= PT_TEXT_JSON_LINES || is_json_lines(head))
        return pt_refuse(error,
                         "%s is JSON Lines, and the model has no tokenizer.json; run "
                         "pentad-tokenize on it or, to train on bytes, take its text out with "
                         "`jq -r .text`",
                         file->path);
    tokens->array =
        (struct pt_token_array){.format = PT_TOKENS_TEXT, .count = file->size, .width = 1};
    return 0;
}

int pt_tokens_locate(const char *path, char *data, struct pt_error *error)
{
    if (pt_ends_with(path, ".idx") || pt_ends_with(path, ".bin"))
        return pt_path_format(data, error, "%.*s.bin", (int)strlen(path) - SUFFIX_LENGTH, path);
    char index[PATH_MAX];
    if (pt_path_format(index, error, "%s.idx", path) || pt_path_format(data, error, "%s.bin", path))
        return -1;
    bool prefix = pt_path_exists(path)
                      ? pt_text_format(path) != PT_TEXT_PLAIN && pt_path_exists(index)
                      : pt_path_exists(index) || pt_path_exists(data);
    return prefix ? 0 : pt_path_format(data, error, "%s", path);
}

int pt_tokens_beside(const char *path, const char *suffix, char *other, struct pt_error *error)
{
    return pt_path_format(other, error, "%.*s%s", (int)strlen(path) - SUFFIX_LENGTH, path, suffix);
}

/* An index decides first: a Megatron .bin has no header, so it could begin with any magic. */
static int open_files(const char *path, struct pt_tokens *tokens, struct pt_error *error)
{
    char index[PATH_MAX];
    if (pt_file_open(path, O_RDONLY, &tokens->file, error))
        return -1;
    if (!pt_ends_with(path, ".bin"))
        return 0;
    if (pt_tokens_beside(path, ".idx", index, error))
        return -1;
    return pt_path_exists(index) ? pt_file_open(index, O_RDONLY, &tokens->index.file, error) : 0;
}

/* If the index's record says that these are conversations, sets the format and opens the mask. */
static int describe_conversations(struct pt_tokens *tokens, const char *record,
                                  struct pt_error *error)
{
    json_t *json = json_loads(record, 0, NULL);
    bool conversations = json_is_true(json_object_get(json, "conversations"));
    json_decref(json);
    if (!conversations)
        return 0;
    tokens->array.format = PT_TOKENS_CONVERSATIONS;
    char mask[PATH_MAX];
    if (pt_tokens_beside(tokens->file.path, ".mask", mask, error))
        return -1;
    if (!pt_path_exists(mask))
        return pt_refuse(error,
                         "%s has conversations, but %s, which says what is trained, is missing; "
                         "copy it too, or tokenize the data again",
                         tokens->file.path, mask);
    if (pt_file_open(mask, O_RDONLY, &tokens->mask, error))
        return -1;
    if (tokens->mask.size != pt_ceil_div(tokens->array.count, 8))
        return pt_refuse(error,
                         "%s has %" PRId64 " bytes, which is not a bit for each of %" PRId64
                         " tokens; copy or tokenize the data again",
                         mask, tokens->mask.size, tokens->array.count);
    return 0;
}

static int describe(struct pt_tokens *tokens, const struct pt_token_survey *survey,
                    struct pt_error *error)
{
    const struct pt_file *file = &tokens->file, *index = &tokens->index.file;
    struct pt_vocabulary *meanings = survey ? survey->meanings : NULL;
    if (!index->path && !pt_text_format(file->path))
        return describe_unindexed(tokens, survey ? survey->width : 0, error);
    char *record = NULL;
    bool failed = index->path ? pt_megatron_describe(index, file, &tokens->array, error) ||
                                    pt_megatron_read_record(index, &record, error)
                              : describe_text(tokens, error);
    failed = failed ||
             (meanings && (record || !index->path) &&
              pt_vocabulary_admit(meanings, file->path, record, error)) ||
             (record && describe_conversations(tokens, record, error));
    free(record);
    return failed ? -1 : 0;
}

static int take_fingerprints(const struct pt_tokens *tokens, const struct pt_token_survey *survey,
                             struct pt_error *error)
{
    if (take_fingerprint(&tokens->file, survey->budget, &survey->fingerprints[0], error))
        return -1;
    if (!survey->documents || !tokens->index.file.path)
        return 0;
    return take_fingerprint(&tokens->index.file, survey->budget, &survey->fingerprints[1], error);
}

int pt_tokens_describe(const char *path, const struct pt_token_survey *survey,
                       struct pt_token_array *array, struct pt_error *error)
{
    struct pt_tokens tokens = {0};
    bool failed = open_files(path, &tokens, error) ||
                  (survey && take_fingerprints(&tokens, survey, error)) ||
                  describe(&tokens, survey, error) ||
                  (survey && tokens.mask.path &&
                   take_fingerprint(&tokens.mask, survey->budget, &survey->fingerprints[1], error));
    *array = tokens.array;
    pt_tokens_close(&tokens);
    return failed ? -1 : 0;
}

static int reopen(const char *path, const struct pt_fingerprint *fingerprint, struct pt_file *file,
                  struct pt_error *error)
{
    if (!pt_file_open(path, O_RDONLY, file, error))
        return check_size(file->path, file->size, fingerprint, error);
    if (pt_path_exists(path))
        return -1;
    if (!fingerprint->foreign)
        return refuse_change(path, "deleted", error);
    return pt_refuse(error,
                     "%s was deleted during the run, or only rank 0's node has it; give every "
                     "node the same data, and let nothing write there",
                     path);
}

static int open_index(struct pt_tokens *tokens, const struct pt_fingerprint *fingerprint,
                      struct pt_error *error)
{
    const char *path = tokens->file.path;
    enum pt_token_format format = tokens->array.format;
    if (format == PT_TOKENS_PIECE)
        return pt_refuse(
            error,
            "%s is one piece of a Megatron .bin, and --document-mask needs the whole; "
            "join the pieces in order with cat, into a new .bin that is named like their .idx",
            path);
    if (format != PT_TOKENS_MEGATRON)
        return pt_refuse(error,
                         "%s is %s, which has no document bounds for --document-mask; run "
                         "pentad-tokenize on the documents, or give --document-mask=default",
                         path,
                         format == PT_TOKENS_TEXT   ? "text"
                         : format == PT_TOKENS_LLMC ? "an llm.c shard"
                                                    : "an array of tokens");
    char index[PATH_MAX];
    if (pt_tokens_beside(path, ".idx", index, error) ||
        reopen(index, fingerprint, &tokens->index.file, error))
        return -1;
    return pt_megatron_check_documents(tokens, error);
}

static int open_mask(struct pt_tokens *tokens, const struct pt_fingerprint *fingerprint,
                     struct pt_error *error)
{
    char mask[PATH_MAX];
    if (pt_tokens_beside(tokens->file.path, ".mask", mask, error))
        return -1;
    return reopen(mask, fingerprint, &tokens->mask, error);
}

int pt_tokens_open(const char *path, const struct pt_token_array *array,
                   const struct pt_fingerprint *fingerprints, bool documents,
                   struct pt_tokens *tokens, struct pt_error *error)
{
    tokens->array = *array;
    if (reopen(path, &fingerprints[0], &tokens->file, error) ||
        (array->format == PT_TOKENS_CONVERSATIONS
             ? open_mask(tokens, &fingerprints[1], error)
             : documents && open_index(tokens, &fingerprints[1], error))) {
        pt_tokens_close(tokens);
        return -1;
    }
    return 0;
}

void pt_tokens_close(struct pt_tokens *tokens)
{
    pt_file_close(&tokens->file);
    pt_file_close(&tokens->index.file);
    pt_file_close(&tokens->mask);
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
    return pt_refuse(
        error,
        "%s: the %s at position %" PRId64 " is %s%" PRIu64
        ", outside the model's vocabulary of %d; %s",
        tokens->file.path, text ? "byte" : "token", position, negative ? "-" : "",
        negative ? sign - (bits - sign) : bits, vocabulary,
        text ? "with no tokenizer.json text is read as bytes, so run pentad-tokenize "
               "on it with this model's tokenizer"
        : tokens->array.format == PT_TOKENS_BARE
            ? "check --token-type, and that the data was made with this model's tokenizer"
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
