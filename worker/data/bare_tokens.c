/*
 * Arrays of tokens with no index of their own. Their type comes from a NumPy header, from the files
 * that datatrove or Pythia publish beside them, or else from --token-type. It is never guessed.
 */
#include "worker/data/tokens.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/arithmetic.h"
#include "common/text.h"

#define NUMPY_MAGIC "\x93NUMPY"

enum { HEAD_BYTES = 4096, FEWEST_TO_JUDGE = 64 };

union head {
    char text[HEAD_BYTES + 1];
    uint8_t u8[HEAD_BYTES];
    uint16_t u16[HEAD_BYTES / 2];
    uint32_t u32[HEAD_BYTES / 4];
};

/* What follows a key of the header, which is a Python dictionary; or "". */
static const char *numpy_value(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), ": ") : "";
}

/* The product of a tuple such as "(4, 1000)", or -1. */
static int64_t numpy_count(const char *shape)
{
    int64_t count = 1;
    if (*shape++ != '(')
        return -1;
    for (char *end; *(shape += strspn(shape, ", L")) != ')'; shape = end) {
        long long size = strtoll(shape, &end, 10);
        if (end == shape || size < 0 || __builtin_mul_overflow(count, size, &count))
            return -1;
    }
    return count;
}

static int describe_numpy(struct pt_tokens *tokens, union head *head, struct pt_error *error)
{
    const struct pt_file *file = &tokens->file;
    bool first_version = head->u8[strlen(NUMPY_MAGIC)] == 1;
    int start = first_version ? 10 : 12;
    int64_t offset = start + (int64_t)(first_version ? head->u16[4] : head->u32[2]);
    head->text[pt_min(offset, HEAD_BYTES)] = '\0';
    const char *header = head->text + start, *type = numpy_value(header, "'descr'");
    int64_t count = numpy_count(numpy_value(header, "'shape'"));
    char kind[2], digit[2], quote = 0;
    if (sscanf(type, "'%*1[<|]%1[iu]%1[1248]%c", kind, digit, &quote) != 3 || quote != '\'' ||
        *numpy_value(header, "'fortran_order'") != 'F')
        return pt_refuse(error,
                         "%s is not an array of little-endian integers in C order; save the tokens "
                         "as numpy.ascontiguousarray(tokens, dtype='<u4')",
                         file->path);
    int width = *digit - '0';
    if (offset > pt_min(HEAD_BYTES, file->size) || (file->size - offset) % width ||
        (file->size - offset) / width != count)
        return pt_refuse(error,
                         "%s is truncated or damaged: its %" PRId64
                         " bytes do not match its NumPy header; copy or tokenize it again",
                         file->path, file->size);
    tokens->array = (struct pt_token_array){.format = PT_TOKENS_NUMPY,
                                            .offset = (int32_t)offset,
                                            .count = count,
                                            .width = (int16_t)width,
                                            .is_signed = *kind == 'i'};
    return 0;
}

static int set_array(struct pt_tokens *tokens, enum pt_token_format format, int width,
                     struct pt_error *error)
{
    const struct pt_file *file = &tokens->file;
    if (file->size % width)
        return pt_refuse(
            error, "%s has %" PRId64 " bytes, which is no whole number of %d-byte tokens; %s",
            file->path, file->size, width,
            format == PT_TOKENS_PIECE
                ? "join the pieces in order with cat, into a new .bin that is named like their .idx"
            : format == PT_TOKENS_BARE ? "check --token-type, or copy it again"
                                       : "copy it again");
    tokens->array.format = format;
    tokens->array.width = (int16_t)width;
    tokens->array.count = file->size / width;
    return 0;
}

/* Moves back over digits and, before them, the separator. */
static bool drop_number(const char *path, size_t *length, const char *separator)
{
    size_t end = *length, size = strlen(separator);
    while (*length > 0 && path[*length - 1] >= '0' && path[*length - 1] <= '9')
        --*length;
    if (*length == end || *length < size)
        return false;
    *length -= size;
    return !strncmp(path + *length, separator, size);
}

bool pt_piece_of(const char *path, char *whole)
{
    size_t length = strlen(path) - strlen(".bin");
    if (!pt_ends_with(path, ".bin") || !drop_number(path, &length, "-of-") ||
        !drop_number(path, &length, "-"))
        return false;
    snprintf(whole, PATH_MAX, "%.*s.bin", (int)length, path);
    return true;
}

void pt_pieces_find(const char *whole, glob_t *pieces)
{
    char pattern[2 * PATH_MAX + 32] = "";
    for (size_t i = 0, length = 0; i + strlen(".bin") < strlen(whole); i++) {
        if (strchr("*?[\\", whole[i]))
            pattern[length++] = '\\';
        pattern[length++] = whole[i];
    }
    pt_append(pattern, sizeof pattern, "-[0-9]*-of-[0-9]*.bin");
    *pieces = (glob_t){0};
    glob(pattern, GLOB_NOSORT, NULL, pieces);
}

/* The index is checked against all the pieces together, so that none can be missing. */
static int describe_piece(struct pt_tokens *tokens, const char *whole, const char *index_path,
                          struct pt_error *error)
{
    char name[PATH_MAX + 32], other[PATH_MAX];
    struct pt_file joined = {.path = name};
    glob_t pieces;
    pt_pieces_find(whole, &pieces);
    snprintf(name, sizeof name, "%s, in %zu pieces,", whole, pieces.gl_pathc);
    for (size_t i = 0; i < pieces.gl_pathc; i++) {
        struct stat status;
        if (pt_piece_of(pieces.gl_pathv[i], other) && !strcmp(other, whole) &&
            !stat(pieces.gl_pathv[i], &status))
            joined.size += status.st_size;
    }
    globfree(&pieces);
    struct pt_file *index = &tokens->index.file;
    if (pt_file_open(index_path, O_RDONLY, index, error) ||
        pt_megatron_describe(index, &joined, &tokens->array, error))
        return -1;
    return set_array(tokens, PT_TOKENS_PIECE, tokens->array.width, error);
}

/* Its .metadata begins "TOKENIZER|WIDTH", and then a line with the count. 0 if that is not there.
 */
static int datatrove_width(const char *path, int64_t *count)
{
    char name[PATH_MAX + 16], text[HEAD_BYTES];
    snprintf(name, sizeof name, "%s.metadata", path);
    pt_file_peek(name, text, sizeof text);
    const char *end = strchr(text, '\n');
    if (!end || end - text < 2 || end[-2] != '|' || !strchr("24", end[-1]))
        return 0;
    *count = strtoll(end, NULL, 10);
    return end[-1] - '0';
}

/* Its .index has the end of each document, in tokens. 0 if that does not tell. */
static int datatrove_width_by_index(const struct pt_file *file)
{
    char name[PATH_MAX + 16];
    struct pt_file index;
    struct pt_error ignored;
    int64_t count = 0;
    snprintf(name, sizeof name, "%s.index", file->path);
    bool failed = pt_file_open(name, O_RDONLY, &index, &ignored) || index.size < 8 ||
                  pt_file_read(&index, index.size - 8, &count, 8, &ignored);
    pt_file_close(&index);
    for (int width = 2; !failed && width <= 4; width += 2)
        if (file->size % width == 0 && file->size / width == count)
            return width;
    return 0;
}

/* Read as uint16, every other token of a uint32 file is 0, or in a large vocabulary up to 3. */
static bool looks_wider(const union head *head, int64_t size)
{
    int64_t count = pt_min(size, HEAD_BYTES) / 4, larger = 0;
    for (int64_t i = 0; i < count; i++) {
        if (head->u16[2 * i + 1] > 3)
            return false;
        larger += head->u16[2 * i] > 3;
    }
    return size % 4 == 0 && larger >= FEWEST_TO_JUDGE;
}

static int describe_datatrove(struct pt_tokens *tokens, int own, int64_t count, int width,
                              struct pt_error *error)
{
    const struct pt_file *file = &tokens->file;
    if (width && width != own)
        return pt_refuse(error,
                         "%s has uint%d tokens, as the files beside it say; leave --token-type out",
                         file->path, 8 * own);
    if (count > 0 && count != file->size / own)
        return pt_refuse(
            error, "%s has %" PRId64 " tokens, and its .metadata says %" PRId64 "; copy it again",
            file->path, file->size / own, count);
    return set_array(tokens, PT_TOKENS_DATATROVE, own, error);
}

int pt_bare_describe(struct pt_tokens *tokens, int width, struct pt_error *error)
{
    const struct pt_file *file = &tokens->file;
    union head head = {0};
    if (pt_file_read(file, 0, &head, pt_min(file->size, HEAD_BYTES), error))
        return -1;
    if (!strncmp(head.text, NUMPY_MAGIC, strlen(NUMPY_MAGIC)))
        return describe_numpy(tokens, &head, error);

    char whole[PATH_MAX], index[PATH_MAX];
    bool piece = pt_piece_of(file->path, whole) && !pt_tokens_beside(whole, ".idx", index, error);
    if (piece && pt_path_exists(index))
        return describe_piece(tokens, whole, index, error);

    if (pt_ends_with(file->path, ".ds")) {
        int64_t count = 0;
        int own = datatrove_width(file->path, &count);
        own = own ? own : datatrove_width_by_index(file);
        if (own)
            return describe_datatrove(tokens, own, count, width, error);
    }
    if (!width)
        return pt_refuse(error,
                         "%s has neither an llm.c header nor a Megatron .idx beside it, so what it "
                         "holds is unknown; restore %s "
                         "if it had one, or "
                         "for bare tokens give --token-type uint16 or uint32, as they were "
                         "written, or run pentad-tokenize on the original text",
                         file->path,
                         piece                             ? index
                         : pt_ends_with(file->path, ".ds") ? "its .metadata"
                                                           : "its .idx");
    if (width == 2 && looks_wider(&head, file->size))
        return pt_refuse(error,
                         "as uint16, every other token at the start of %s is 0 or nearly so; give "
                         "--token-type uint32",
                         file->path);
    return set_array(tokens, PT_TOKENS_BARE, width, error);
}
