/*
 * What one rank of a large job reads to resume, without the job.
 *
 *   resume-bytes save DIRECTORY MODEL LAYOUT RANK SAVED_LAYOUT
 *       Writes the index of a checkpoint of SAVED_LAYOUT, and the regions that RANK of LAYOUT
 * needs. resume-bytes load DIRECTORY MODEL LAYOUT RANK Reads that rank's state as the worker does,
 * checks each value, and prints the bytes that the kernel says were read, and those of the state.
 *
 * Both layouts need dp=.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/disk.h"
#include "common/text.h"
#include "topology/layout/grid.h"
#include "worker/checkpoint/reader.h"

static struct pt_error error;

static void require(bool fine)
{
    if (fine)
        return;
    fprintf(stderr, "resume-bytes: %s\n", error.message);
    exit(EXIT_FAILURE);
}

static void *allocate(int64_t count, size_t size)
{
    void *memory = calloc(count, size);
    require(memory || !pt_out_of_memory(&error));
    return memory;
}

struct job {
    struct pt_spec spec;
    struct pt_workload workload;
};

static void read_job(struct job *job, const char *model, const char *layout)
{
    struct pt_spec *spec = &job->spec;
    require(!pt_spec_parse(layout, spec, &error) &&
            !pt_spec_resolve(spec, pt_world_size(&spec->degrees), &error));
    job->workload = (struct pt_workload){.degrees = spec->degrees,
                                         .seq = 2 * spec->degrees.tp * spec->degrees.cp,
                                         .batch = spec->degrees.dp,
                                         .mbs = 1,
                                         .shard = spec->shard,
                                         .dtype = PT_BF16};
    require(!pt_model_read(model, &job->workload.model, &error));
}

static int member_number(const struct job *job, enum pt_replica_group group, int rank)
{
    struct pt_degrees own = pt_grid_coordinates(&job->spec, rank);
    int member = 0;
    for (int other = 0; other < rank; other++) {
        struct pt_degrees at = pt_grid_coordinates(&job->spec, other);
        member += pt_replica_group_number(&job->workload, group, &at) ==
                  pt_replica_group_number(&job->workload, group, &own);
    }
    return member;
}

/* The pieces that the rank owns, in the order in which it restores them. */
static struct pt_segment *list_owned(const struct job *job, int rank, int *count)
{
    struct pt_degrees at = pt_grid_coordinates(&job->spec, rank);
    struct pt_shard shard;
    struct pt_parameters all;
    require(!pt_shard_init(&shard, &job->workload, &at, &error) &&
            !pt_parameters_describe(&all, &shard, &error));
    struct pt_segment *pieces = allocate(all.segment_count, 3 * sizeof *pieces);
    *count = 0;
    for (int i = 0; i < all.bucket_count; i++) {
        const struct pt_bucket *bucket = &all.buckets[i];
        struct pt_extent owned = pt_bucket_part(bucket, member_number(job, bucket->group, rank));
        for (int j = 0; j < bucket->segments.count; j++)
            *count +=
                pt_segment_clip(&all.segments[bucket->segments.first + j], owned, pieces + *count);
    }
    pt_parameters_free(&all);
    return pieces;
}

static float value_at(const struct pt_index_piece *tensor, int state, int64_t row, int64_t col)
{
    int64_t key =
        ((tensor->name * 4 + tensor->part) * 1024 + tensor->layer) * PT_STATE_COUNT + state;
    return (float)(pt_mix64(key << 44 ^ (int64_t)tensor->expert << 36 ^ row << 18 ^ col) >> 40);
}

static void write_region(const char *directory, const struct pt_index *index, int32_t number)
{
    static unsigned char block[PT_BLOCK_SIZE];
    struct pt_index_region place = pt_index_regions(index)[number];
    float *values = allocate(PT_STATE_COUNT * place.elements, sizeof *values);
    for (int64_t i = 0; i < index->piece_count; i++) {
        const struct pt_index_piece *piece = &pt_index_pieces(index)[i];
        for (int state = 0; state < PT_STATE_COUNT && piece->region == number; state++)
            for (int64_t row = 0; row < piece->rows; row++)
                for (int64_t col = 0; col < piece->cols; col++)
                    values[state * place.elements + piece->offset + row * piece->stride + col] =
                        value_at(piece, state, piece->first_row + row, piece->first_col + col);
    }
    char path[PATH_MAX];
    struct pt_file file;
    struct pt_region region = {&file, place.offset, pt_index_payload(place),
                               pt_manifest_seed(&(struct pt_manifest){0}, number)};
    require(!pt_path_format(path, &error, "%s/" PT_DATA_FILE, directory, (long long)place.file) &&
            !pt_file_open(path, O_WRONLY | O_CREAT, &file, &error) &&
            !pt_region_write(&region, values, block, &error));
    pt_file_close(&file);
    free(values);
}

/* By a search of its own, which takes each of the tensor's pieces in turn. */
static void mark_regions(const struct pt_index *index, const struct pt_segment *wanted,
                         bool *needed)
{
    const struct pt_index_piece *piece = pt_index_pieces(index), *end = piece + index->piece_count;
    struct pt_index_piece first = pt_index_key(index, wanted->tensor, 0);
    struct pt_index_piece last =
        pt_index_key(index, wanted->tensor, wanted->first_row + wanted->rows);
    while (end - piece > 1024 && pt_index_compare(piece + 1024, &first) < 0)
        piece += 1024;
    for (; piece < end && pt_index_compare(piece, &last) < 0; piece++)
        needed[piece->region] |= pt_index_compare(piece, &first) > 0 &&
                                 piece->first_row + piece->rows > wanted->first_row &&
                                 piece->first_col < wanted->first_col + wanted->cols &&
                                 piece->first_col + piece->cols > wanted->first_col;
}

static void save(const char *directory, const struct job *job, const struct pt_segment *wanted,
                 int count)
{
    static struct pt_manifest manifest = {.format = PT_CHECKPOINT_FORMAT};
    struct pt_index index;
    require(!pt_index_build(&job->workload, &job->spec, &index, &error));
    manifest.regions = index.region_count;
    manifest.pieces = index.piece_count;
    manifest.index_checksum = pt_checksum(index.bytes, pt_index_size(&index), 0);
    require(!pt_lookup_write(&index, manifest.index_checksum, directory, &error) &&
            !pt_disk_write(directory, "manifest.bin", &manifest, sizeof manifest, &error));
    bool *needed = allocate(index.region_count, sizeof *needed);
    for (int i = 0; i < count; i++)
        mark_regions(&index, &wanted[i], needed);
    for (int32_t region = 0; region < index.region_count; region++)
        if (needed[region])
            write_region(directory, &index, region);
    free(needed);
    free(index.bytes);
}

static long long bytes_read(void)
{
    char text[64];
    pt_file_peek("/proc/self/io", text, sizeof text);
    pt_error_set(&error, PT_FAILED, "this kernel keeps no /proc/self/io");
    require(!strncmp(text, "rchar:", strlen("rchar:")));
    return strtoll(text + strlen("rchar:"), NULL, 10);
}

static void load_piece(struct pt_checkpoint *checkpoint, const struct pt_segment *piece)
{
    float *values = allocate(piece->rows * piece->cols, sizeof *values);
    struct pt_index_piece tensor = pt_index_key(&checkpoint->lookup.index, piece->tensor, 0);
    require(!pt_checkpoint_read(checkpoint, piece, values, &error));
    pt_error_set(&error, PT_FAILED, "a value of %s is wrong", piece->tensor.name);
    for (int64_t row = 0; row < piece->rows; row++)
        for (int64_t col = 0; col < piece->cols; col++)
            require(values[row * piece->cols + col] == value_at(&tensor, checkpoint->reading,
                                                                piece->first_row + row,
                                                                piece->first_col + col));
    free(values);
}

static void load(const char *directory, const struct pt_segment *wanted, int count)
{
    static struct pt_checkpoint checkpoint;
    char path[PATH_MAX];
    struct pt_file file;
    require(!pt_path_format(checkpoint.path, &error, "%s", directory) &&
            !pt_path_format(path, &error, "%s/manifest.bin", directory) &&
            !pt_file_open(path, O_RDONLY, &file, &error) &&
            !pt_file_read(&file, 0, &checkpoint.manifest, sizeof checkpoint.manifest, &error));
    pt_file_close(&file);
    long long before = bytes_read(), state = 0;
    require(!pt_lookup_open(&checkpoint.lookup, directory, &checkpoint.manifest,
                            &checkpoint.damaged, &error));
    for (; checkpoint.reading < PT_STATE_COUNT; checkpoint.reading++) {
        for (int i = 0; i < count; i++) {
            load_piece(&checkpoint, &wanted[i]);
            state += wanted[i].rows * wanted[i].cols * (int64_t)sizeof(float);
        }
    }
    printf("{\"read\": %lld, \"state\": %lld, \"index\": %lld}\n", bytes_read() - before, state,
           (long long)pt_index_size(&checkpoint.lookup.index));
    pt_checkpoint_close(&checkpoint);
}

int main(int argc, char **argv)
{
    static struct job resumed, saved;
    bool saves = argc == 7 && !strcmp(argv[1], "save");
    pt_error_set(&error, PT_BAD_INPUT,
                 "usage: save|load DIRECTORY MODEL LAYOUT RANK [SAVED_LAYOUT]");
    require(saves || (argc == 6 && !strcmp(argv[1], "load")));
    int64_t rank;
    int count;
    read_job(&resumed, argv[3], argv[4]);
    require(pt_parse_integer(argv[5], 0, resumed.spec.world - 1, &rank));
    struct pt_segment *wanted = list_owned(&resumed, (int)rank, &count);
    if (saves) {
        read_job(&saved, argv[3], argv[6]);
        save(argv[2], &saved, wanted, count);
    } else {
        load(argv[2], wanted, count);
    }
    free(wanted);
    return 0;
}
