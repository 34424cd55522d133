#include "worker/checkpoint/lookup.h"

#include <fcntl.h>
#include <stdlib.h>

#include "common/arithmetic.h"
#include "common/disk.h"

enum {
    PAGE = 4 << 10,
    SMALL_INDEX = 64 << 10, /* as quick to read whole */
    LEVEL_BITS = 6,         /* each level of the tree has every 64th entry of the one below */
    PIECE = sizeof(struct pt_index_piece),
};

/* Far beyond any model, and small enough that no sum or product of them overflows. */
static const int64_t max_count = INT32_MAX, max_elements = INT64_C(1) << 48;

static int64_t count_pages(const struct pt_index *index)
{
    return pt_ceil_div(pt_index_size(index), PAGE);
}

/* Where a level starts in the lookup file. Level 0 would be the pieces themselves. */
static int64_t level_offset(const struct pt_index *index, int level)
{
    int64_t offset = count_pages(index) * (int64_t)sizeof(uint64_t);
    for (int below = 1; below < level; below++)
        offset += (index->piece_count >> below * LEVEL_BITS) * PIECE;
    return offset;
}

int64_t pt_lookup_size(const struct pt_index *index)
{
    int levels = 1;
    while (index->piece_count >> levels * LEVEL_BITS)
        levels++;
    return pt_index_size(index) > SMALL_INDEX ? level_offset(index, levels) : 0;
}

static uint64_t page_checksum(const struct pt_index *index, uint64_t checksum, int64_t page)
{
    return pt_checksum((char *)index->bytes + page * PAGE,
                       pt_min(PAGE, pt_index_size(index) - page * PAGE), checksum + (uint64_t)page);
}

int pt_lookup_write(const struct pt_index *index, uint64_t checksum, const char *directory,
                    struct pt_error *error)
{
    int64_t size = pt_lookup_size(index);
    if (pt_disk_write(directory, PT_INDEX_FILE, index->bytes, pt_index_size(index), error))
        return -1;
    if (!size)
        return 0;
    uint64_t *checksums = malloc(size);
    if (!checksums)
        return pt_out_of_memory(error);
    for (int64_t page = 0; page < count_pages(index); page++)
        checksums[page] = page_checksum(index, checksum, page);
    struct pt_index_piece *next = (struct pt_index_piece *)(checksums + count_pages(index));
    for (int64_t step = 1 << LEVEL_BITS; step <= index->piece_count; step <<= LEVEL_BITS)
        for (int64_t i = step - 1; i < index->piece_count; i += step)
            *next++ = pt_index_pieces(index)[i];
    int status = pt_disk_write(directory, PT_LOOKUP_FILE, checksums, size, error);
    free(checksums);
    return status;
}

static bool within(int64_t value, int64_t low, int64_t high)
{
    return value >= low && value <= high;
}

/* A checksum shows that nothing has changed, not that whoever wrote it was right. */
static bool is_sound_region(const struct pt_index_region *region)
{
    return within(region->file, 0, max_count) && within(region->offset, 0, max_elements) &&
           within(region->elements, 0, max_elements);
}

static bool has_region(const struct pt_index *index, const struct pt_index_piece *piece)
{
    return within(piece->region, 0, index->region_count - 1);
}

static bool is_sound_piece(const struct pt_index *index, const struct pt_index_piece *piece)
{
    if (!has_region(index, piece))
        return false;
    const struct pt_index_region *region = &pt_index_regions(index)[piece->region];
    return is_sound_region(region) && piece->first_row >= 0 && piece->first_col >= 0 &&
           piece->rows >= 1 && within(piece->cols, 1, piece->stride) &&
           within(piece->offset, 0,
                  region->elements - (int64_t)(piece->rows - 1) * piece->stride - piece->cols);
}

static int refuse_unsound(struct pt_error *error)
{
    return pt_refuse(error, PT_INDEX_FILE " points outside the data");
}

static int read_whole(struct pt_lookup *lookup, struct pt_error *error)
{
    const struct pt_index *index = &lookup->index;
    if (pt_file_read(&lookup->pages.file, 0, index->bytes, pt_index_size(index), error))
        return -1;
    if (pt_checksum(index->bytes, pt_index_size(index), 0) != lookup->checksum)
        return pt_refuse(error, PT_INDEX_FILE " fails its checksum");
    for (int64_t i = 0; i < index->region_count; i++)
        if (!is_sound_region(&pt_index_regions(index)[i]))
            return refuse_unsound(error);
    for (int64_t i = 0; i < index->piece_count; i++)
        if (!is_sound_piece(index, &pt_index_pieces(index)[i]))
            return refuse_unsound(error);
    lookup->whole = true;
    return 0;
}

/* False if the bytes cannot be read, or are the index's and fail their checksum. */
static bool fetch(struct pt_lookup *lookup, struct pt_paged_file *from, int64_t offset,
                  int64_t size)
{
    struct pt_error ignored;
    for (int64_t page = offset / PAGE; page * PAGE < offset + size; page++) {
        uint64_t checksum;
        if (from->present[page])
            continue;
        if (pt_file_read(&from->file, page * PAGE, from->bytes + page * PAGE,
                         pt_min(PAGE, from->file.size - page * PAGE), &ignored))
            return false;
        if (from == &lookup->pages &&
            (pt_file_read(&lookup->shortcuts.file, page * (int64_t)sizeof checksum, &checksum,
                          sizeof checksum, &ignored) ||
             checksum != page_checksum(&lookup->index, lookup->checksum, page)))
            return false;
        from->present[page] = true;
    }
    return true;
}

/* Makes these bytes of the index valid. */
static int require(struct pt_lookup *lookup, const void *bytes, int64_t size,
                   struct pt_error *error)
{
    int64_t offset = (const unsigned char *)bytes - lookup->pages.bytes;
    if (lookup->whole || fetch(lookup, &lookup->pages, offset, size))
        return 0;
    return read_whole(lookup, error);
}

/* The system backs only the pages that are written to. */
static bool allocate(struct pt_paged_file *paged)
{
    paged->bytes = malloc(paged->file.size);
    paged->present = calloc(pt_ceil_div(paged->file.size, PAGE), sizeof *paged->present);
    return paged->bytes && paged->present;
}

static bool open_shortcuts(struct pt_lookup *lookup, const char *directory)
{
    char path[PATH_MAX];
    struct pt_error ignored;
    int64_t size = pt_lookup_size(&lookup->index);
    return size && !pt_path_format(path, &ignored, "%s/" PT_LOOKUP_FILE, directory) &&
           !pt_file_open(path, O_RDONLY, &lookup->shortcuts.file, &ignored) &&
           lookup->shortcuts.file.size == size && allocate(&lookup->shortcuts);
}

int pt_lookup_open(struct pt_lookup *lookup, const char *directory,
                   const struct pt_manifest *manifest, bool *damaged, struct pt_error *error)
{
    char path[PATH_MAX];
    struct pt_index *index = &lookup->index;
    const struct pt_file *file = &lookup->pages.file;
    *lookup = (struct pt_lookup){.index = {NULL, manifest->regions, manifest->pieces, 0},
                                 .checksum = manifest->index_checksum};
    if (pt_path_format(path, error, "%s/" PT_INDEX_FILE, directory) ||
        pt_file_open(path, O_RDONLY, &lookup->pages.file, error))
        return -1;
    if (!within(index->region_count, 1, PT_MAX_WORLD) ||
        !within(index->piece_count, 1, PT_MAX_PIECES))
        return pt_refuse(error, PT_INDEX_FILE " must have 1 to %d regions and 1 to %d pieces",
                         PT_MAX_WORLD, PT_MAX_PIECES);
    if (manifest->format > 1)
        index->name_count = (file->size - pt_index_size(index)) / PT_INDEX_NAME_SIZE;
    if (!within(index->name_count, 0, PT_MAX_NAMES) || pt_index_size(index) != file->size)
        return pt_refuse(error, PT_INDEX_FILE " has the wrong size");
    if (!allocate(&lookup->pages)) {
        *damaged = false;
        return pt_out_of_memory(error);
    }
    index->bytes = lookup->pages.bytes;
    if (!open_shortcuts(lookup, directory))
        return read_whole(lookup, error);
    /* Else the kernel would read ahead of each page, many times what is asked for. */
    posix_fadvise(file->descriptor, 0, 0, POSIX_FADV_RANDOM);
    posix_fadvise(lookup->shortcuts.file.descriptor, 0, 0, POSIX_FADV_RANDOM);
    return require(lookup, pt_index_name(index, 0), index->name_count * PT_INDEX_NAME_SIZE, error);
}

static void close_paged(struct pt_paged_file *paged)
{
    pt_file_close(&paged->file);
    free(paged->bytes);
    free(paged->present);
}

void pt_lookup_close(struct pt_lookup *lookup)
{
    close_paged(&lookup->pages);
    close_paged(&lookup->shortcuts);
}

/* Whether the last of the first `count` pieces sorts before `key`, as a level of the tree has it.
 */
static int probe(struct pt_lookup *lookup, int64_t count, int level,
                 const struct pt_index_piece *key, bool *before, struct pt_error *error)
{
    const struct pt_index_piece *piece = &pt_index_pieces(&lookup->index)[count - 1];
    int64_t offset =
        level_offset(&lookup->index, level) + ((count >> level * LEVEL_BITS) - 1) * PIECE;
    if (level && !lookup->whole && fetch(lookup, &lookup->shortcuts, offset, PIECE))
        piece = (const struct pt_index_piece *)(lookup->shortcuts.bytes + offset);
    else if (require(lookup, piece, PIECE, error))
        return -1;
    *before = pt_index_compare(piece, key) < 0;
    return 0;
}

/* A binary search by falling powers of two, whose every probe is thus an entry of some level. */
static int descend(struct pt_lookup *lookup, const struct pt_index_piece *key, int64_t *before,
                   struct pt_error *error)
{
    *before = 0;
    for (int bit = __builtin_ctz(PT_MAX_PIECES); bit >= 0; bit--) {
        int64_t count = *before + (INT64_C(1) << bit);
        bool further = false;
        if (count <= lookup->index.piece_count &&
            probe(lookup, count, bit / LEVEL_BITS, key, &further, error))
            return -1;
        *before = further ? count : *before;
    }
    return 0;
}

int pt_lookup_seek(struct pt_lookup *lookup, const struct pt_index_piece *key, int64_t *before,
                   struct pt_error *error)
{
    if (descend(lookup, key, before, error))
        return -1;
    /* The tree has no checksums, so the pieces on either side must bear its answer out. */
    bool last = true, next = false;
    if ((*before > 0 && probe(lookup, *before, 0, key, &last, error)) ||
        (*before < lookup->index.piece_count && probe(lookup, *before + 1, 0, key, &next, error)))
        return -1;
    if (last && !next)
        return 0;
    return !lookup->whole && read_whole(lookup, error) ? -1 : descend(lookup, key, before, error);
}

const struct pt_index_piece *pt_lookup_piece(struct pt_lookup *lookup, int64_t number,
                                             struct pt_error *error)
{
    const struct pt_index *index = &lookup->index;
    const struct pt_index_piece *piece = &pt_index_pieces(index)[number];
    if (require(lookup, piece, PIECE, error) ||
        (has_region(index, piece) && require(lookup, &pt_index_regions(index)[piece->region],
                                             sizeof(struct pt_index_region), error)))
        return NULL;
    if (is_sound_piece(index, piece))
        return piece;
    refuse_unsound(error);
    return NULL;
}
