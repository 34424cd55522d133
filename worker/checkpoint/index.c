#include "worker/checkpoint/index.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "common/arithmetic.h"
#include "topology/layout/grid.h"
#include "worker/optim/adamw.h"

struct block {
    int64_t offset, size; /* in the file, with the padding and the checksum */
    int64_t payload;
    uint64_t seed;
};

uint64_t pt_checksum(const void *data, int64_t bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(data, (size_t)bytes, seed);
}

static int64_t block_size(int64_t payload)
{
    return payload ? pt_round_up(payload + (int64_t)sizeof(uint64_t), PT_BLOCK_ALIGNMENT) : 0;
}

int64_t pt_region_size(int64_t bytes)
{
    return bytes / PT_BLOCK_PAYLOAD * PT_BLOCK_SIZE + block_size(bytes % PT_BLOCK_PAYLOAD);
}

static struct block block_of(const struct pt_region *region, int64_t number)
{
    int64_t payload = pt_min(region->bytes - number * PT_BLOCK_PAYLOAD, PT_BLOCK_PAYLOAD);
    return (struct block){.offset = region->offset + number * PT_BLOCK_SIZE,
                          .size = block_size(payload),
                          .payload = payload,
                          .seed = region->seed + (uint64_t)number};
}

int pt_region_write(const struct pt_region *region, const void *payload, void *block,
                    struct pt_error *error)
{
    unsigned char *bytes = block;
    for (int64_t number = 0; number * PT_BLOCK_PAYLOAD < region->bytes; number++) {
        struct block place = block_of(region, number);
        int64_t end = place.size - (int64_t)sizeof(uint64_t);
        memcpy(bytes, (const char *)payload + number * PT_BLOCK_PAYLOAD, place.payload);
        memset(bytes + place.payload, 0, end - place.payload);
        uint64_t checksum = pt_checksum(bytes, end, place.seed);
        memcpy(bytes + end, &checksum, sizeof checksum);
        if (pt_file_write(region->file, place.offset, bytes, place.size, error))
            return -1;
    }
    return 0;
}

static int fetch(const struct pt_file *file, struct block place, struct pt_block_cache *cache,
                 struct pt_error *error)
{
    if (cache->full && cache->seed == place.seed)
        return 0;
    cache->full = false;
    if (pt_file_read(file, place.offset, cache->block, place.size, error))
        return -1;
    int64_t end = place.size - (int64_t)sizeof(uint64_t);
    uint64_t checksum = pt_checksum(cache->block, end, place.seed);
    if (memcmp(cache->block + end, &checksum, sizeof checksum) != 0)
        return pt_refuse(error, "%s fails its checksum in the block at byte %lld", file->path,
                         (long long)place.offset);
    cache->full = true;
    cache->seed = place.seed;
    return 0;
}

int pt_region_read(const struct pt_region *region, struct pt_block_cache *cache, int64_t first,
                   void *data, int64_t bytes, struct pt_error *error)
{
    for (int64_t done = 0; done < bytes;) {
        struct block place = block_of(region, (first + done) / PT_BLOCK_PAYLOAD);
        if (fetch(region->file, place, cache, error))
            return -1;
        int64_t start = (first + done) % PT_BLOCK_PAYLOAD;
        int64_t count = pt_min(bytes - done, place.payload - start);
        memcpy((char *)data + done, cache->block + start, count);
        done += count;
    }
    return 0;
}

_Static_assert(sizeof(struct pt_index_region) == 24 && sizeof(struct pt_index_piece) == 48,
               "these are the format");

/* A walk over ranks in ascending order. */
struct walk {
    const struct pt_workload *job;
    const struct pt_spec *spec;
    struct pt_index_region region; /* the last rank's */
    struct pt_index *index;        /* NULL if only regions are wanted */
    int64_t capacity;              /* of pieces */
    int *seen;                     /* [world, PT_REPLICA_COUNT]: each group's members so far */
    const char *names[PT_MAX_NAMES];
    int name_count;
};

int64_t pt_index_payload(struct pt_index_region region)
{
    return PT_STATE_COUNT * region.elements * (int64_t)sizeof(float);
}

static int32_t number_name(struct walk *walk, const char *name)
{
    int32_t number = 0;
    while (number < walk->name_count && strcmp(walk->names[number], name) != 0)
        number++;
    if (number == walk->name_count)
        walk->names[walk->name_count++] = name;
    return number;
}

static int32_t part_number(struct pt_canonical tensor)
{
    return tensor.factor ? 1 + (int32_t)tensor.factor : tensor.bias;
}

static int add_piece(struct walk *walk, int rank, const struct pt_segment *piece, int64_t offset,
                     struct pt_error *error)
{
    struct pt_index *index = walk->index;
    if (index->piece_count == PT_MAX_PIECES)
        return pt_refuse(error,
                         "this layout would cut a checkpoint into over %d pieces; raise pp, or use "
                         "fewer ranks",
                         PT_MAX_PIECES);
    if (index->piece_count == walk->capacity) {
        struct pt_index larger = {NULL, index->region_count, 2 * walk->capacity + 64, PT_MAX_NAMES};
        larger.bytes = realloc(index->bytes, pt_index_size(&larger));
        if (!larger.bytes)
            return pt_out_of_memory(error);
        index->bytes = larger.bytes;
        walk->capacity = larger.piece_count;
    }
    pt_index_pieces(index)[index->piece_count++] = (struct pt_index_piece){
        .name = number_name(walk, piece->tensor.name),
        .part = part_number(piece->tensor),
        .layer = piece->tensor.layer,
        .expert = piece->tensor.expert,
        .first_row = (int32_t)piece->first_row,
        .rows = (int32_t)piece->rows,
        .first_col = (int32_t)piece->first_col,
        .cols = (int32_t)piece->cols,
        .region = rank,
        .stride = (int32_t)piece->stride,
        .offset = offset,
    };
    return 0;
}

/* The pieces of `part`, which comes next in the rank's arrays. */
static int add_pieces(struct walk *walk, int rank, const struct pt_parameters *all,
                      const struct pt_bucket *bucket, struct pt_extent part, struct pt_error *error)
{
    for (int i = 0; i < bucket->segments.count; i++) {
        struct pt_segment pieces[3];
        int count = pt_segment_clip(&all->segments[bucket->segments.first + i], part, pieces);
        for (const struct pt_segment *piece = pieces; piece < pieces + count; piece++)
            if (add_piece(walk, rank, piece, walk->region.elements + piece->offset - part.first,
                          error))
                return -1;
    }
    return 0;
}

/* The rank's number in each of its groups. */
static void enter_groups(struct walk *walk, const struct pt_shard *shard,
                         int member[PT_REPLICA_COUNT])
{
    for (enum pt_replica_group kind = 0; kind < PT_REPLICA_COUNT; kind++) {
        int group = pt_replica_group_number(&shard->job, kind, &shard->at);
        member[kind] = walk->seen && group >= 0 ? walk->seen[group * PT_REPLICA_COUNT + kind]++ : 0;
    }
}

static int visit(struct walk *walk, int rank, struct pt_error *error)
{
    struct pt_degrees at = pt_grid_coordinates(walk->spec, rank);
    struct pt_shard shard;
    if (pt_shard_init(&shard, walk->job, &at, error))
        return -1;
    int64_t end = walk->region.offset + pt_region_size(pt_index_payload(walk->region));
    walk->region = (struct pt_index_region){.file = rank / PT_RANKS_PER_FILE,
                                            .offset = rank % PT_RANKS_PER_FILE ? end : 0};
    int member[PT_REPLICA_COUNT];
    enter_groups(walk, &shard, member);

    struct pt_parameters all;
    int status = pt_parameters_describe(&all, &shard, error);
    for (int i = 0; i < all.bucket_count && !status; i++) {
        const struct pt_bucket *bucket = &all.buckets[i];
        if (bucket->update == PT_FROZEN)
            continue;
        struct pt_extent part = pt_bucket_part(bucket, member[bucket->group]);
        if (walk->index)
            status = add_pieces(walk, rank, &all, bucket, part, error);
        walk->region.elements += part.count;
    }
    pt_parameters_free(&all);
    return status;
}

int pt_index_find_region(const struct pt_workload *job, const struct pt_spec *spec, int rank,
                         struct pt_index_region *region, struct pt_error *error)
{
    struct walk walk = {.job = job, .spec = spec};
    for (int earlier = rank - rank % PT_RANKS_PER_FILE; earlier <= rank; earlier++)
        if (visit(&walk, earlier, error))
            return -1;
    *region = walk.region;
    return 0;
}

int pt_index_compare(const struct pt_index_piece *a, const struct pt_index_piece *b)
{
    const int32_t keys[][2] = {
        {a->name, b->name},           {a->part, b->part},           {a->layer, b->layer},
        {a->expert, b->expert},       {a->first_row, b->first_row}, {a->rows, b->rows},
        {a->first_col, b->first_col},
    };
    for (int i = 0; i < PT_COUNT(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

static int compare_pieces(const void *left, const void *right)
{
    return pt_index_compare(left, right);
}

int pt_index_build(const struct pt_workload *job, const struct pt_spec *spec,
                   struct pt_index *index, struct pt_error *error)
{
    *index = (struct pt_index){.bytes = calloc(spec->world, sizeof(struct pt_index_region)),
                               .region_count = spec->world};
    struct walk walk = {.job = job,
                        .spec = spec,
                        .index = index,
                        .seen = calloc(spec->world, sizeof(int[PT_REPLICA_COUNT]))};
    int status = index->bytes && walk.seen ? 0 : pt_out_of_memory(error);
    for (int rank = 0; rank < spec->world && !status; rank++) {
        status = visit(&walk, rank, error);
        pt_index_regions(index)[rank] = walk.region;
    }
    free(walk.seen);
    if (status)
        return -1;
    qsort(pt_index_pieces(index), index->piece_count, sizeof(struct pt_index_piece),
          compare_pieces);
    index->name_count = walk.name_count;
    memset(pt_index_name(index, 0), 0, index->name_count * PT_INDEX_NAME_SIZE);
    for (int i = 0; i < walk.name_count; i++)
        snprintf(pt_index_name(index, i), PT_INDEX_NAME_SIZE, "%s", walk.names[i]);
    return 0;
}

/* -1 if the index has no such name. */
static int32_t find_name(const struct pt_index *index, const char *name)
{
    if (!index->name_count)
        return pt_tensor_number(name) < PT_NUMBERED_NAMES ? (int32_t)pt_tensor_number(name) : -1;
    for (int32_t i = 0; i < index->name_count; i++)
        if (!strncmp(pt_index_name(index, i), name, PT_INDEX_NAME_SIZE))
            return i;
    return -1;
}

struct pt_index_piece pt_index_key(const struct pt_index *index, struct pt_canonical tensor,
                                   int64_t row)
{
    return (struct pt_index_piece){find_name(index, tensor.name), part_number(tensor), tensor.layer,
                                   tensor.expert, .first_row = (int32_t)row};
}
