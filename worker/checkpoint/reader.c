#include "worker/checkpoint/reader.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "model/lora.h"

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

int pt_checkpoint_open(struct pt_checkpoint *checkpoint, const char *path, struct pt_error *error)
{
    if (pt_checkpoint_inspect(checkpoint, path, error))
        return -1;
    checkpoint->damaged = true;
    if (pt_lookup_open(&checkpoint->lookup, path, &checkpoint->manifest, &checkpoint->damaged,
                       error))
        return -1;
    checkpoint->damaged = false;
    return 0;
}

void pt_checkpoint_close(struct pt_checkpoint *checkpoint)
{
    pt_lookup_close(&checkpoint->lookup);
    pt_file_close(&checkpoint->file);
    for (int i = 0; i < PT_COUNT(checkpoint->caches); i++)
        free(checkpoint->caches[i].last.block);
}

/* The region's own, or else the one that has gone unused the longest. */
static struct pt_block_cache *cache_for(struct pt_checkpoint *checkpoint, int32_t region)
{
    struct pt_region_cache *chosen = checkpoint->caches;
    for (int i = 0; i < PT_COUNT(checkpoint->caches); i++) {
        struct pt_region_cache *cache = &checkpoint->caches[i];
        if (cache->used && cache->region == region) {
            chosen = cache;
            break;
        }
        chosen = cache->used < chosen->used ? cache : chosen;
    }
    chosen->region = region;
    chosen->used = ++checkpoint->reads;
    return &chosen->last;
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

struct rectangle {
    int64_t top, bottom, left, right;
};

static struct rectangle overlap_of(const struct pt_index_piece *stored,
                                   const struct pt_segment *wanted)
{
    struct rectangle both = {
        pt_max(stored->first_row, wanted->first_row),
        pt_min((int64_t)stored->first_row + stored->rows, wanted->first_row + wanted->rows),
        pt_max(stored->first_col, wanted->first_col),
        pt_min((int64_t)stored->first_col + stored->cols, wanted->first_col + wanted->cols),
    };
    return both.top < both.bottom && both.left < both.right ? both : (struct rectangle){0};
}

/* Reads what `stored` has of `wanted`. */
static int read_overlap(struct pt_checkpoint *checkpoint, const struct pt_index_piece *stored,
                        const struct pt_segment *wanted, float *values, struct pt_error *error)
{
    struct rectangle both = overlap_of(stored, wanted);
    if (both.top == both.bottom)
        return 0;
    struct pt_block_cache *cache = cache_for(checkpoint, stored->region);
    if (!cache->block && !(cache->block = malloc(PT_BLOCK_SIZE))) {
        checkpoint->damaged = false;
        return pt_out_of_memory(error);
    }
    struct pt_index_region place = pt_index_regions(&checkpoint->lookup.index)[stored->region];
    if (open_data(checkpoint, place.file, error))
        return -1;

    struct pt_region region = {&checkpoint->file, place.offset, pt_index_payload(place),
                               pt_manifest_seed(&checkpoint->manifest, stored->region)};
    if (checkpoint->file.size < region.offset + pt_region_size(region.bytes))
        return pt_refuse(error, "%s is cut short at byte %lld", checkpoint->file.path,
                         (long long)checkpoint->file.size);
    int64_t start =
        checkpoint->reading * place.elements + stored->offset + both.left - stored->first_col;
    const int64_t size = sizeof(float);
    for (int64_t row = both.top; row < both.bottom; row++) {
        float *to =
            values + (row - wanted->first_row) * wanted->cols + (both.left - wanted->first_col);
        int64_t from = start + (row - stored->first_row) * stored->stride;
        if (pt_region_read(&region, cache, from * size, to, (both.right - both.left) * size, error))
            return -1;
    }
    return 0;
}

static int refuse_cover(struct pt_canonical tensor, struct pt_error *error)
{
    return pt_refuse(error, PT_INDEX_FILE " does not cover a tensor of layer %d exactly once",
                     tensor.layer);
}

static bool of_one_tensor(const struct pt_index_piece *a, const struct pt_index_piece *b)
{
    return a->name == b->name && a->part == b->part && a->layer == b->layer &&
           a->expert == b->expert;
}

/* The pieces that cover `wanted`: those that start in its rows, and as few before as will do. */
static int find_cover(struct pt_lookup *lookup, const struct pt_segment *wanted,
                      struct pt_extent *pieces, struct pt_error *error)
{
    int64_t top = wanted->first_row, bottom = top + wanted->rows, end;
    struct pt_index_piece key = pt_index_key(&lookup->index, wanted->tensor, bottom);
    if (pt_lookup_seek(lookup, &key, &end, error))
        return -1;
    uint64_t missing =
        scrambled_area(top, bottom, wanted->first_col, wanted->first_col + wanted->cols);
    for (*pieces = (struct pt_extent){end, 0}; pieces->first > 0;
         pieces->first--, pieces->count++) {
        const struct pt_index_piece *stored = pt_lookup_piece(lookup, pieces->first - 1, error);
        if (!stored)
            return -1;
        if (!of_one_tensor(stored, &key) ||
            (!missing && (int64_t)stored->first_row + stored->rows <= top))
            break;
        struct rectangle both = overlap_of(stored, wanted);
        missing -= scrambled_area(both.top, both.bottom, both.left, both.right);
    }
    return missing || key.name < 0 ? refuse_cover(wanted->tensor, error) : 0;
}

int pt_checkpoint_read(void *context, const struct pt_segment *piece, float *values,
                       struct pt_error *error)
{
    struct pt_checkpoint *checkpoint = context;
    struct pt_extent cover;
    checkpoint->damaged = true;
    if (find_cover(&checkpoint->lookup, piece, &cover, error))
        return -1;
    const struct pt_index_piece *stored = pt_index_pieces(&checkpoint->lookup.index) + cover.first;
    for (int64_t i = 0; i < cover.count; i++)
        if (read_overlap(checkpoint, &stored[i], piece, values, error))
            return -1;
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
    struct pt_lookup *lookup;
    struct start *starts; /* NULL while they are counted */
    size_t count;
};

static int add_start(void *context, struct pt_canonical tensor, struct pt_error *error)
{
    struct tour *tour = context;
    struct pt_extent cover;
    if (find_cover(tour->lookup, &(struct pt_segment){tensor, .rows = 1, .cols = 1}, &cover, error))
        return -1;
    const struct pt_index_piece *first = pt_index_pieces(&tour->lookup->index) + cover.first;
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
    struct tour tour = {.lookup = &checkpoint->lookup};
    checkpoint->damaged = pt_changing_each(&checkpoint->model, add_start, &tour, error) != 0;
    if (checkpoint->damaged)
        return -1;
    tour = (struct tour){tour.lookup, .starts = calloc(tour.count, sizeof *tour.starts)};
    if (!tour.starts)
        return pt_out_of_memory(error);
    int status = pt_changing_each(&checkpoint->model, add_start, &tour, error);
    qsort(tour.starts, tour.count, sizeof *tour.starts, compare_starts);
    for (size_t i = 0; i < tour.count && !status; i++)
        status = visit(context, tour.starts[i].tensor, error);
    free(tour.starts);
    return status;
}
