#include "worker/checkpoint/reader.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "model/lora.h"

/* Far beyond any model, and small enough that no sum or product of them overflows. */
static const int64_t max_count = INT32_MAX, max_elements = INT64_C(1) << 48;

int pt_checkpoint_inspect(struct pt_checkpoint *checkpoint, const char *path,
                          struct pt_error *error)
{
    *checkpoint = (struct pt_checkpoint){.damaged = true};
    char file[PATH_MAX], *config = NULL;
    bool newer = false;
    bool failed = pt_path_format(checkpoint->path, error, "%s", path) ||
                  pt_manifest_read(path, &checkpoint->manifest, &newer, error) ||
                  pt_path_format(file, error, "%s/" PT_CONFIG_FILE, path) ||
                  pt_model_read_text(file, &config, error);
    if (!failed &&
        pt_checksum(config, (int64_t)strlen(config), 0) != checkpoint->manifest.config_checksum)
        failed = pt_refuse(error, PT_CONFIG_FILE " fails its checksum");
    free(config);
    checkpoint->damaged = failed && !newer;
    if (failed || pt_model_read(path, &checkpoint->model, error))
        return -1;
    const struct pt_manifest *manifest = &checkpoint->manifest;
    struct pt_lora lora = {(int)pt_min(manifest->lora_rank, PT_MAX_LORA_RANK),
                           strtod(manifest->lora_alpha, NULL),
                           .targets = (uint32_t)manifest->lora_targets};
    return pt_model_adapt(&checkpoint->model, lora, error);
}

static bool within(int64_t value, int64_t low, int64_t high)
{
    return value >= low && value <= high;
}

/* A checksum shows that nothing has changed, not that whoever wrote it was right. */
static bool is_sound(const struct pt_index *index)
{
    const struct pt_index_region *regions = pt_index_regions(index);
    for (int64_t i = 0; i < index->region_count; i++)
        if (!within(regions[i].file, 0, max_count) || !within(regions[i].offset, 0, max_elements) ||
            !within(regions[i].elements, 0, max_elements))
            return false;
    for (int64_t i = 0; i < index->piece_count; i++) {
        const struct pt_index_piece *piece = &pt_index_pieces(index)[i];
        if (!within(piece->region, 0, index->region_count - 1) || piece->first_row < 0 ||
            piece->first_col < 0 || piece->rows < 1 || !within(piece->cols, 1, piece->stride) ||
            !within(piece->offset, 0,
                    regions[piece->region].elements - (int64_t)(piece->rows - 1) * piece->stride -
                        piece->cols))
            return false;
    }
    return true;
}

static int read_index(struct pt_checkpoint *checkpoint, const struct pt_file *file,
                      struct pt_error *error)
{
    const struct pt_manifest *manifest = &checkpoint->manifest;
    struct pt_index *index = &checkpoint->index;
    *index = (struct pt_index){NULL, manifest->regions, manifest->pieces, 0};
    if (!within(index->region_count, 1, PT_MAX_WORLD) ||
        !within(index->piece_count, 1, PT_MAX_PIECES))
        return pt_refuse(error, PT_INDEX_FILE " must have 1 to %d regions and 1 to %d pieces",
                         PT_MAX_WORLD, PT_MAX_PIECES);
    if (manifest->format > 1)
        index->name_count = (file->size - pt_index_size(index)) / PT_INDEX_NAME_SIZE;
    if (!within(index->name_count, 0, PT_MAX_NAMES) || pt_index_size(index) != file->size)
        return pt_refuse(error, PT_INDEX_FILE " has the wrong size");
    index->bytes = malloc(file->size);
    if (!index->bytes) {
        checkpoint->damaged = false;
        return pt_out_of_memory(error);
    }
    if (pt_file_read(file, 0, index->bytes, file->size, error))
        return -1;
    if (pt_checksum(index->bytes, file->size, 0) != manifest->index_checksum)
        return pt_refuse(error, PT_INDEX_FILE " fails its checksum");
    return is_sound(index) ? 0 : pt_refuse(error, PT_INDEX_FILE " points outside the data");
}

int pt_checkpoint_open(struct pt_checkpoint *checkpoint, const char *path, struct pt_error *error)
{
    char index_path[PATH_MAX];
    struct pt_file file = {0};
    if (pt_checkpoint_inspect(checkpoint, path, error))
        return -1;
    checkpoint->damaged = true;
    bool failed = pt_path_format(index_path, error, "%s/" PT_INDEX_FILE, path) ||
                  pt_file_open(index_path, O_RDONLY, &file, error) ||
                  read_index(checkpoint, &file, error);
    pt_file_close(&file);
    checkpoint->damaged &= failed;
    return failed ? -1 : 0;
}

void pt_checkpoint_close(struct pt_checkpoint *checkpoint)
{
    free(checkpoint->index.bytes);
    pt_file_close(&checkpoint->file);
    for (int i = 0; i < PT_COUNT(checkpoint->caches); i++)
        free(checkpoint->caches[i].block);
}

static int open_data(struct pt_checkpoint *checkpoint, int64_t number, struct pt_error *error)
{
    char path[PATH_MAX];
    if (checkpoint->file.path && checkpoint->file_number == number)
        return 0;
    pt_file_close(&checkpoint->file);
    checkpoint->file_number = number;
    if (pt_path_format(path, error, "%s/" PT_DATA_FILE, checkpoint->path, (long long)number))
        return -1;
    return pt_file_open(path, O_RDONLY, &checkpoint->file, error);
}

/*
 * A rectangle's area, with its rows and columns scrambled to uneven widths. Parts that tile a
 * rectangle add up to it; unlike with plain areas, an overlap does not make up for a gap.
 */
static uint64_t scrambled_area(int64_t top, int64_t bottom, int64_t left, int64_t right)
{
    return (pt_mix64((uint64_t)bottom) - pt_mix64((uint64_t)top)) *
           (pt_mix64(~(uint64_t)right) - pt_mix64(~(uint64_t)left));
}

/* Reads what `stored` has of `wanted`, and adds its scrambled area to `found`. */
static int read_overlap(struct pt_checkpoint *checkpoint, const struct pt_index_piece *stored,
                        const struct pt_segment *wanted, float *values, uint64_t *found,
                        struct pt_error *error)
{
    int64_t top = pt_max(stored->first_row, wanted->first_row);
    int64_t left = pt_max(stored->first_col, wanted->first_col);
    int64_t bottom =
        pt_min((int64_t)stored->first_row + stored->rows, wanted->first_row + wanted->rows);
    int64_t right =
        pt_min((int64_t)stored->first_col + stored->cols, wanted->first_col + wanted->cols);
    if (top >= bottom || left >= right)
        return 0;
    struct pt_block_cache *cache = &checkpoint->caches[stored->region % PT_RANKS_PER_FILE];
    if (!cache->block && !(cache->block = malloc(PT_BLOCK_SIZE))) {
        checkpoint->damaged = false;
        return pt_out_of_memory(error);
    }
    struct pt_index_region place = pt_index_regions(&checkpoint->index)[stored->region];
    if (open_data(checkpoint, place.file, error))
        return -1;

    struct pt_region region = {&checkpoint->file, place.offset, pt_index_payload(place),
                               pt_manifest_seed(&checkpoint->manifest, stored->region)};
    if (checkpoint->file.size < region.offset + pt_region_size(region.bytes))
        return pt_refuse(error, "%s is cut short at byte %lld", checkpoint->file.path,
                         (long long)checkpoint->file.size);
    int64_t start =
        checkpoint->reading * place.elements + stored->offset + left - stored->first_col;
    const int64_t size = sizeof(float);
    for (int64_t row = top; row < bottom; row++) {
        float *to = values + (row - wanted->first_row) * wanted->cols + (left - wanted->first_col);
        int64_t from = start + (row - stored->first_row) * stored->stride;
        if (pt_region_read(&region, cache, from * size, to, (right - left) * size, error))
            return -1;
    }
    *found += scrambled_area(top, bottom, left, right);
    return 0;
}

static int refuse_cover(struct pt_canonical tensor, struct pt_error *error)
{
    return pt_refuse(error, PT_INDEX_FILE " does not cover a tensor of layer %d exactly once",
                     tensor.layer);
}

int pt_checkpoint_read(void *context, const struct pt_segment *piece, float *values,
                       struct pt_error *error)
{
    struct pt_checkpoint *checkpoint = context;
    int64_t count;
    const struct pt_index_piece *stored = pt_index_seek(&checkpoint->index, piece->tensor, &count);
    uint64_t found = 0;
    checkpoint->damaged = true;
    for (int64_t i = 0; i < count; i++)
        if (read_overlap(checkpoint, &stored[i], piece, values, &found, error))
            return -1;
    if (found != scrambled_area(piece->first_row, piece->first_row + piece->rows, piece->first_col,
                                piece->first_col + piece->cols))
        return refuse_cover(piece->tensor, error);
    checkpoint->damaged = false;
    return 0;
}

/* Where a tensor's first piece lies. */
struct start {
    struct pt_canonical tensor;
    int32_t region;
    int64_t offset;
};

struct tour {
    const struct pt_index *index;
    struct start *starts; /* NULL while they are counted */
    size_t count;
};

static int add_start(void *context, struct pt_canonical tensor, struct pt_error *error)
{
    struct tour *tour = context;
    int64_t count;
    const struct pt_index_piece *first = pt_index_seek(tour->index, tensor, &count);
    if (!count)
        return refuse_cover(tensor, error);
    if (tour->starts)
        tour->starts[tour->count] = (struct start){tensor, first->region, first->offset};
    tour->count++;
    return 0;
}

static int compare_starts(const void *left, const void *right)
{
    const struct start *a = left, *b = right;
    if (a->region != b->region)
        return a->region < b->region ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

int pt_checkpoint_each(struct pt_checkpoint *checkpoint,
                       int (*visit)(void *context, struct pt_canonical, struct pt_error *),
                       void *context, struct pt_error *error)
{
    struct tour tour = {.index = &checkpoint->index};
    checkpoint->damaged = pt_changing_each(&checkpoint->model, add_start, &tour, error) != 0;
    if (checkpoint->damaged)
        return -1;
    tour = (struct tour){tour.index, .starts = calloc(tour.count, sizeof *tour.starts)};
    if (!tour.starts)
        return pt_out_of_memory(error);
    int status = pt_changing_each(&checkpoint->model, add_start, &tour, error);
    qsort(tour.starts, tour.count, sizeof *tour.starts, compare_starts);
    for (size_t i = 0; i < tour.count && !status; i++)
        status = visit(context, tour.starts[i].tensor, error);
    free(tour.starts);
    return status;
}
