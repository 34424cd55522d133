/* Text: which names stand for it, and which files may be read as one token to a byte. */
#include "worker/data/tokens.h"

#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"

enum {
    LOOK_BYTES = 4096, /* at each end */
    TAR_MAGIC_OFFSET = 257,
};

static bool drop_suffix(const char *path, size_t *length, const char *suffix)
{
    size_t size = strlen(suffix);
    bool has = *length >= size && !strncasecmp(path + *length - size, suffix, size);
    *length -= has ? size : 0;
    return has;
}

enum pt_text_kind pt_text_kind(const char *path)
{
    static const char *const packings[] = {".gz", ".zst", ".xz", ".bz2"};
    size_t length = strlen(path);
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

int pt_text_describe(struct pt_tokens *tokens, struct pt_error *error)
{
    const struct pt_file *file = &tokens->file;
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
    if (pt_text_kind(file->path) >= PT_TEXT_JSON_LINES || is_json_lines(head))
        return pt_refuse(error,
                         "%s is JSON Lines, and the model has no tokenizer.json; run "
                         "pentad-tokenize on it or, to train on bytes, take its text out with "
                         "`jq -r .text`",
                         file->path);
    tokens->array =
        (struct pt_token_array){.format = PT_TOKENS_TEXT, .count = file->size, .width = 1};
    return 0;
}
