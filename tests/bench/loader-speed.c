/*
 * The data loader's start-up time, speed and memory, on files that it writes in DIRECTORY and
 * removes. It goes through the batcher of a first pipeline stage, so the speed includes sorting the
 * tokens.
 */
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/clock.h"
#include "common/file.h"
#include "model/memory.h"
#include "tests/worker/host_engine.h"
#include "worker/data/batch.h"

enum { SEQ = 2048, BATCH = 32, VOCABULARY = 50257, STEPS = 1000, HEADER_BYTES = 1024 };

static const struct corpus {
    const char *name;
    int files;
    uint32_t tokens; /* in each */
    bool sparse;
} corpora[] = {
    {"128 MB, 1 file", 1, 64000000, false},
    {"128 MB, 2,000 files", 2000, 32000, false},
    {"1 GB sparse, 20 files", 20, 25000000, true},
    {"100 GB sparse, 20 files", 20, 2500000000, true},
    {"100 GB sparse, 2,000 files", 2000, 25000000, true},
};

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static int write_tokens(const struct pt_file *file, const struct corpus *corpus,
                        struct pt_error *error)
{
    static uint16_t block[32000];
    uint32_t header[HEADER_BYTES / 4] = {20240520, 1, corpus->tokens};
    int64_t size = HEADER_BYTES + (int64_t)corpus->tokens * 2;
    if (pt_file_write(file, 0, header, sizeof header, error))
        return -1;
    if (corpus->sparse)
        return pt_file_write(file, size - 1, "", 1, error);
    for (int64_t at = HEADER_BYTES; at < size; at += sizeof block) {
        for (int i = 0; i < PT_COUNT(block); i++)
            block[i] = pt_mix64(at + i) % VOCABULARY;
        if (pt_file_write(file, at, block, sizeof block, error))
            return -1;
    }
    return 0;
}

static const char *file_name(int index)
{
    static char name[32];
    snprintf(name, sizeof name, "%d.bin", index);
    return name;
}

static int write_files(const struct corpus *corpus, struct pt_error *error)
{
    int status = 0;
    for (int i = 0; i < corpus->files && !status; i++) {
        struct pt_file file;
        status = pt_file_open(file_name(i), O_WRONLY | O_CREAT, &file, error) ||
                 write_tokens(&file, corpus, error);
        pt_file_close(&file);
    }
    return status;
}

/* The loader maps no file, so its private memory is its heap. */
static double heap_kib(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd) / 1024;
}

static int measure(const struct corpus *corpus, struct pt_error *error)
{
    static int32_t rows[BATCH * PT_BATCH_ROWS][SEQ];
    static const struct pt_sources sources = {.count = 1, .words = {{.first = "."}}};
    const struct pt_shard shard = {.job = {.model = {.vocabulary = VOCABULARY},
                                           .seq = SEQ,
                                           .batch = BATCH,
                                           .mbs = 1,
                                           .degrees = {.cp = 1}},
                                   .first_stage = true,
                                   .micro_batches = BATCH,
                                   .length = SEQ,
                                   .tokens = SEQ};
    struct pt_listing listing;
    const struct pt_dataset_options options = {.listing = &listing,
                                               .verified_bytes = PT_VERIFIED_BYTES,
                                               .seq = SEQ,
                                               .vocabulary = VOCABULARY,
                                               .shuffle = true};

    struct pt_dataset *dataset;
    struct pt_batcher batcher;
    double heap = heap_kib(), start = pt_now();
    bool failed = pt_listing_make(&sources, false, &listing, error) ||
                  pt_dataset_open(&options, &dataset, error);
    pt_listing_free(&listing);
    if (failed)
        return -1;
    int status = pt_batcher_open(&batcher, &shard, dataset,
                                 pt_tensor_at(rows, PT_INT32, PT_COUNT(rows), SEQ), error) ||
                 pt_batcher_load(&batcher, host_engine(), 0, error);
    double first_batch = pt_now() - start, cpu = cpu_seconds();
    for (int64_t step = 1; step <= STEPS && !status; step++)
        status = pt_batcher_load(&batcher, host_engine(), step * BATCH, error);
    if (!status)
        printf("%-28s %14.1f %16.0f %9.0f\n", corpus->name, 1e3 * first_batch,
               1e-6 * STEPS * BATCH * SEQ / (cpu_seconds() - cpu), heap_kib() - heap);
    pt_batcher_close(&batcher);
    pt_dataset_close(dataset);
    return status;
}

int main(int argc, char **argv)
{
    char directory[] = "loader-speed.XXXXXX";
    if (argc != 2 || chdir(argv[1]) || !mkdtemp(directory) || chdir(directory)) {
        fputs("usage: loader-speed DIRECTORY, which must be writable\n", stderr);
        return PT_BAD_INPUT;
    }
    printf("%-28s %14s %16s %9s\n", "Data", "First batch ms", "M tokens / CPU s", "Heap KiB");
    struct pt_error error;
    int status = 0;
    for (int i = 0; i < PT_COUNT(corpora) && !status; i++) {
        status = write_files(&corpora[i], &error) || measure(&corpora[i], &error);
        for (int j = 0; j < corpora[i].files; j++)
            unlink(file_name(j));
    }
    if (status)
        fprintf(stderr, "loader-speed: %s\n", error.message);
    return chdir("..") || rmdir(directory) || status;
}
