/*
 * A checkpoint's data. A region is the bytes that one rank contributes to a data file. It is stored
 * as blocks that each end with their checksum, so a reader verifies just what it reads. The index
 * says where each piece of each canonical tensor lies, and is stored as it is.
 */
#ifndef PENTAD_WORKER_CHECKPOINT_INDEX_H
#define PENTAD_WORKER_CHECKPOINT_INDEX_H

#include "common/file.h"
#include "model/parameters.h"
#include "topology/layout/spec.h"

enum {
    PT_BLOCK_SIZE = 4 << 20,
    PT_BLOCK_ALIGNMENT = 64 << 10, /* so that no two ranks write to one page, on Arm either */
    PT_BLOCK_PAYLOAD = PT_BLOCK_SIZE - sizeof(uint64_t),
};

struct pt_region {
    const struct pt_file *file;
    int64_t offset; /* in the file */
    int64_t bytes;  /* of payload */
    uint64_t seed;  /* differs between all regions ever written, so none can pass for another */
};

uint64_t pt_checksum(const void *data, int64_t bytes, uint64_t seed);

/* What a payload takes in the file. */
int64_t pt_region_size(int64_t bytes);

/* `block` is PT_BLOCK_SIZE bytes to work in. */
int pt_region_write(const struct pt_region *region, const void *payload, void *block,
                    struct pt_error *error);

/* The last block that was read. Zeroed, with PT_BLOCK_SIZE bytes at `block`, it holds none. */
struct pt_block_cache {
    unsigned char *block;
    uint64_t seed;
    bool full;
};

/* `first` counts bytes of the payload. */
int pt_region_read(const struct pt_region *region, struct pt_block_cache *cache, int64_t first,
                   void *data, int64_t bytes, struct pt_error *error);

enum {
    PT_RANKS_PER_FILE = 16,
    PT_MAX_PIECES = 1 << 26,
    PT_MAX_NAMES = 256,
    PT_INDEX_NAME_SIZE = 48
};

/* A rank's payload is the PT_STATE_COUNT arrays, one after another, of `elements` floats each. */
struct pt_index_region {
    int64_t file, offset, elements;
};

struct pt_index_piece {
    int32_t name; /* its place among the index's names */
    int32_t part; /* 0 the weight, 1 the bias, 2 and 3 LoRA's A and B */
    int32_t layer, expert;
    int32_t first_row, rows, first_col, cols;
    int32_t region, stride;
    int64_t offset; /* of its first element, within each array */
};

struct pt_index {
    void *bytes; /* the regions; the pieces, sorted by their first seven fields; and the names */
    int64_t region_count, piece_count;
    int64_t name_count; /* 0 in format 1, whose pieces have a pt_tensor_number() instead */
};

static inline struct pt_index_region *pt_index_regions(const struct pt_index *index)
{
    return index->bytes;
}

static inline struct pt_index_piece *pt_index_pieces(const struct pt_index *index)
{
    return (struct pt_index_piece *)(pt_index_regions(index) + index->region_count);
}

/* It is padded with zeros. */
static inline char *pt_index_name(const struct pt_index *index, int64_t number)
{
    return (char *)(pt_index_pieces(index) + index->piece_count) + number * PT_INDEX_NAME_SIZE;
}

static inline int64_t pt_index_size(const struct pt_index *index)
{
    return index->region_count * (int64_t)sizeof(struct pt_index_region) +
           index->piece_count * (int64_t)sizeof(struct pt_index_piece) +
           index->name_count * PT_INDEX_NAME_SIZE;
}

/* The bytes of a region's payload. */
int64_t pt_index_payload(struct pt_index_region region);

/* These two need no word from the other ranks: what each holds follows from the layout. */
int pt_index_find_region(const struct pt_workload *job, const struct pt_spec *spec, int rank,
                         struct pt_index_region *region, struct pt_error *error);
/* Free `bytes` even if this fails. */
int pt_index_build(const struct pt_workload *job, const struct pt_spec *spec,
                   struct pt_index *index, struct pt_error *error);

/* The order of the pieces. */
int pt_index_compare(const struct pt_index_piece *a, const struct pt_index_piece *b);

/* What sorts just before a tensor's pieces that start at `row` or later. No piece has name -1. */
struct pt_index_piece pt_index_key(const struct pt_index *index, struct pt_canonical tensor,
                                   int64_t row);

#endif
