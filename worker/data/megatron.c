/*
 * Megatron's indexed data sets. The .bin is all sequences end to end. The .idx is a header, the
 * sequences' lengths (i32) and byte offsets (i64), and the documents' bounds (i64). A bound is the
 * number of a document's first sequence, and one more follows the last document. An index may hold
 * gigabytes, so it is only searched, and each entry is checked when it is used.
 */
#include "worker/data/tokens.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"

#define MAKE_AGAIN "copy or tokenize the data again"

#define RECORD_MAGIC "PENTADTK"

enum { BLOCK_ENTRIES = 256, MOST_RECORD_BYTES = 1 << 20 };

struct __attribute__((packed)) header {
    char magic[9];
    uint64_t version;
    uint8_t type;
    uint64_t sequences, bounds;
};

struct sequence {
    int64_t offset; /* bytes */
    int32_t length; /* tokens */
};

/*
 * Megatron and DeepSpeed agree up to code 5. Megatron's 6 and 7 are floats, which no tokenizer
 * writes, but 8 has two meanings that only the size of the .bin tells apart.
 */
static const struct token_type {
    int code, width;
    bool is_signed;
} token_types[] = {
    {1, 1, false}, {2, 1, true},  {3, 2, true},  {4, 4, true}, {5, 8, true}, /* both */
    {8, 2, false},                                                           /* Megatron */
    {6, 2, false}, {7, 4, false}, {8, 8, false},                             /* DeepSpeed */
};

static int read_header(const struct pt_file *index, struct header *header, struct pt_error *error)
{
    if (index->size < (int64_t)sizeof *header)
        return pt_refuse(error, "%s is truncated: it has only %" PRId64 " bytes; " MAKE_AGAIN,
                         index->path, index->size);
    if (pt_file_read(index, 0, header, sizeof *header, error))
        return -1;
    if (memcmp(header->magic, "MMIDIDX\0", sizeof header->magic) != 0)
        return pt_refuse(error,
                         "%s is not a Megatron index of the mmap kind; write it with Megatron's "
                         "preprocess_data.py",
                         index->path);
    if (header->version != 1)
        return pt_refuse(error, "%s has version %" PRIu64 ", and not 1; " MAKE_AGAIN, index->path,
                         header->version);
    uint64_t room = (uint64_t)index->size - sizeof *header;
    if (header->sequences > room / 12 || header->bounds > (room - 12 * header->sequences) / 8)
        return pt_refuse(error,
                         "%s is truncated: %" PRId64 " bytes cannot describe its %" PRIu64
                         " sequences; " MAKE_AGAIN,
                         index->path, index->size, header->sequences);
    return 0;
}

static int read_last_sequence(const struct pt_file *index, int64_t count, struct sequence *last,
                              struct pt_error *error)
{
    *last = (struct sequence){0};
    if (count == 0)
        return 0;
    int64_t lengths = sizeof(struct header), offsets = lengths + 4 * count;
    if (pt_file_read(index, lengths + 4 * (count - 1), &last->length, 4, error) ||
        pt_file_read(index, offsets + 8 * (count - 1), &last->offset, 8, error))
        return -1;
    if (last->length < 0 || last->offset < 0 || last->offset > INT64_MAX / 2)
        return pt_refuse(error,
                         "%s is damaged: its last sequence has %" PRId32 " tokens at byte %" PRId64
                         "; " MAKE_AGAIN,
                         index->path, last->length, last->offset);
    return 0;
}

static int choose_type(const struct pt_file *index, int code, const struct sequence *last,
                       const struct pt_file *data, struct pt_token_array *array,
                       struct pt_error *error)
{
    int64_t size = data->size, expected = -1;
    for (int i = 0; i < PT_COUNT(token_types); i++) {
        if (token_types[i].code != code)
            continue;
        int64_t end = last->offset + (int64_t)last->length * token_types[i].width;
        if (end == size && size % token_types[i].width == 0) {
            *array = (struct pt_token_array){.format = PT_TOKENS_MEGATRON,
                                             .count = size / token_types[i].width,
                                             .width = (int16_t)token_types[i].width,
                                             .is_signed = token_types[i].is_signed};
            return 0;
        }
        if (expected < 0)
            expected = end;
    }
    if (expected < 0)
        return pt_refuse(error, "%s has the unknown token type %d; " MAKE_AGAIN, index->path, code);
    return pt_refuse(
        error, "%s is %s: it has %" PRId64 " bytes, and %s describes %" PRId64 "; " MAKE_AGAIN,
        data->path, size < expected ? "truncated" : "not the one indexed", size, index->path,
        expected);
}

int pt_megatron_describe(const struct pt_file *index, const struct pt_file *data,
                         struct pt_token_array *array, struct pt_error *error)
{
    struct header header;
    struct sequence last;
    if (read_header(index, &header, error) ||
        read_last_sequence(index, (int64_t)header.sequences, &last, error))
        return -1;
    return choose_type(index, header.type, &last, data, array, error);
}

int pt_megatron_read_lengths(const struct pt_file *index, int32_t **lengths, int64_t *count,
                             struct pt_error *error)
{
    struct header header;
    *lengths = NULL;
    if (read_header(index, &header, error))
        return -1;
    if (header.bounds != header.sequences + 1)
        return pt_refuse(error,
                         "%s is damaged: its documents are not one sequence each; " MAKE_AGAIN,
                         index->path);
    *count = (int64_t)header.sequences;
    if (!(*lengths = calloc(*count + 1, sizeof **lengths)))
        return pt_out_of_memory(error);
    return pt_file_read(index, sizeof header, *lengths, 4 * *count, error);
}

int pt_megatron_read_record(const struct pt_file *index, char **record, struct pt_error *error)
{
    struct header header;
    char magic[sizeof RECORD_MAGIC] = "";
    *record = NULL;
    if (read_header(index, &header, error))
        return -1;
    int64_t end = (int64_t)(sizeof header + 12 * header.sequences + 8 * header.bounds);
    int64_t start = end + (int64_t)strlen(RECORD_MAGIC);
    if (start <= index->size && pt_file_read(index, end, magic, start - end, error))
        return -1;
    if (strcmp(magic, RECORD_MAGIC) != 0)
        return 0;
    int64_t size = pt_min(index->size - start, MOST_RECORD_BYTES);
    if (!(*record = calloc(size + 1, 1)))
        return pt_out_of_memory(error);
    return pt_file_read(index, start, *record, size, error);
}

/* One of the index's arrays of i64, with the entries around the last one read. */
struct array {
    const struct pt_file *file;
    int64_t offset, count;
    int64_t first, held;
    int64_t entries[BLOCK_ENTRIES];
};

static int read_entry(struct array *array, int64_t number, int64_t *entry, struct pt_error *error)
{
    if (number < array->first || number >= array->first + array->held) {
        array->first = number - number % BLOCK_ENTRIES;
        array->held = pt_min(BLOCK_ENTRIES, array->count - array->first);
        if (pt_file_read(array->file, array->offset + 8 * array->first, array->entries,
                         8 * array->held, error))
            return -1;
    }
    *entry = array->entries[number - array->first];
    return 0;
}

struct document_search {
    const struct pt_tokens *tokens;
    struct array offsets, bounds;
};

static struct document_search search_in(const struct pt_tokens *tokens)
{
    const struct pt_megatron_index *index = &tokens->index;
    int64_t offsets = (int64_t)sizeof(struct header) + 4 * index->sequences;
    return (struct document_search){
        .tokens = tokens,
        .offsets = {&index->file, .offset = offsets, .count = index->sequences},
        .bounds = {&index->file, .offset = offsets + 8 * index->sequences,
                   .count = index->documents + 1},
    };
}

int pt_megatron_check_documents(struct pt_tokens *tokens, struct pt_error *error)
{
    struct pt_megatron_index *index = &tokens->index;
    struct header header;
    if (read_header(&index->file, &header, error))
        return -1;
    index->sequences = (int64_t)header.sequences;
    index->documents = (int64_t)header.bounds - 1;
    if (tokens->array.count == 0)
        return 0;
    if (index->documents < 1)
        return pt_refuse(error,
                         "%s lists no document bounds for --document-mask; run pentad-tokenize on "
                         "the documents, or give --document-mask=default",
                         index->file.path);
    struct document_search search = search_in(tokens);
    int64_t first, last;
    if (read_entry(&search.bounds, 0, &first, error) ||
        read_entry(&search.bounds, index->documents, &last, error))
        return -1;
    if (first != 0 || last != index->sequences)
        return pt_refuse(error,
                         "%s is damaged: its documents run from sequence %" PRId64 " to %" PRId64
                         ", and not from 0 to %" PRId64 "; " MAKE_AGAIN,
                         index->file.path, first, last, index->sequences);
    return 0;
}

struct document {
    int64_t number, start; /* its first token */
};

/* Refuses a start outside those of an earlier and a later document, which are known. */
static int find_start(struct document_search *search, struct document *document,
                      struct document earlier, struct document later, struct pt_error *error)
{
    const struct pt_tokens *tokens = search->tokens;
    int64_t sequence, offset = tokens->file.size, width = tokens->array.width;
    if (read_entry(&search->bounds, document->number, &sequence, error))
        return -1;
    bool listed = sequence >= 0 && sequence < tokens->index.sequences;
    if (listed && read_entry(&search->offsets, sequence, &offset, error))
        return -1;
    document->start = offset / width;
    if ((!listed && sequence != tokens->index.sequences) || offset % width ||
        document->start < earlier.start || document->start > later.start)
        return pt_refuse(error,
                         "%s is damaged: document %" PRId64
                         " does not start between its neighbours; " MAKE_AGAIN,
                         tokens->index.file.path, document->number);
    return 0;
}

/*
 * Moves `next`, which starts at or before the token, to the first document that starts after it.
 * The search looks `stride` documents ahead, then twice as far each time, and then bisects.
 */
static int find_next(struct document_search *search, int64_t token, int64_t stride,
                     struct document *next, struct pt_error *error)
{
    struct document low = *next;
    struct document high = {search->tokens->index.documents, search->tokens->array.count};
    while (high.number - low.number > 1) {
        stride = pt_min(stride, (high.number - low.number) / 2);
        struct document probe = {.number = low.number + stride};
        if (find_start(search, &probe, low, high, error))
            return -1;
        *(probe.start <= token ? &low : &high) = probe;
        stride *= 2;
    }
    *next = high;
    return 0;
}

int pt_megatron_read_positions(const struct pt_tokens *tokens, int64_t first, int64_t count,
                               int32_t *positions, struct pt_error *error)
{
    struct document_search search = search_in(tokens);
    struct document next = {0};
    for (int64_t at = first, end = first + count; at < end;) {
        /* Each later document is the very next, unless empty ones come between. */
        if (find_next(&search, at, at == first ? tokens->index.documents : 1, &next, error))
            return -1;
        for (int32_t position = 0; at < pt_min(next.start, end); at++)
            positions[at - first] = position++;
    }
    return 0;
}
