#include "worker/data/batch.h"

#include <stdlib.h>
#include <string.h>

#include "model/memory.h"
#include "worker/parallel/ring_attention.h"

/* All that the prefetcher's thread touches, since it may outlive the batcher. */
struct reader {
    struct pt_shard shard;
    struct pt_dataset *dataset;
    int32_t *host, *sample, *sorting;
    int *documents; /* in each micro-batch of `host` */
    int64_t end;    /* the step's samples from this number on are padding */
    bool blank;     /* the data set is not asked */
};

/* Two digits cover a vocabulary of 262,144. */
enum { DIGIT_BITS = 9, DIGITS = 1 << DIGIT_BITS };

/* One stable pass of a radix sort: orders the rows in `from` by one digit of their ids. */
static void sort_by_digit(int32_t *to, const int32_t *from, const int32_t *ids, int count,
                          int shift)
{
    int next[DIGITS + 1] = {0};
    for (int i = 0; i < count; i++)
        next[(ids[i] >> shift & (DIGITS - 1)) + 1]++;
    for (int digit = 1; digit < DIGITS; digit++)
        next[digit] += next[digit - 1];
    for (int i = 0; i < count; i++)
        to[next[ids[from[i]] >> shift & (DIGITS - 1)]++] = from[i];
}

/* Not qsort(), which is slower, need not be stable, and allocates. */
static void sort_rows(const struct reader *reader, int32_t *order, const int32_t *ids, int count,
                      int64_t largest)
{
    for (int i = 0; i < count; i++)
        order[i] = i;
    for (int shift = 0; largest >> shift; shift += 2 * DIGIT_BITS) {
        sort_by_digit(reader->sorting, order, ids, count, shift);
        sort_by_digit(order, reader->sorting, ids, count, shift + DIGIT_BITS);
    }
}

/* A rank's part of a sequence is two runs of tokens, which touch unless cp is above 1. */
static void take_part(const struct pt_shard *shard, int32_t *part, const int32_t *sequence)
{
    int half = shard->length / 2;
    memcpy(part, sequence + pt_context_position(shard, 0), half * sizeof *part);
    memcpy(part + half, sequence + pt_context_position(shard, half),
           (shard->length - half) * sizeof *part);
}

/* Of the sample that has just been read. */
static int mask_targets(const struct reader *reader, int64_t number, struct pt_error *error)
{
    if (reader->blank || !reader->shard.last_stage)
        return 0;
    if (number < reader->end)
        return pt_dataset_mask_targets(reader->dataset, number, reader->sample + 1, error);
    for (int i = 1; i <= reader->shard.job.seq; i++)
        reader->sample[i] = PT_IGNORED_TARGET;
    return 0;
}

static int read_tokens(const struct reader *reader, int64_t first_sample, int32_t *rows,
                       struct pt_error *error)
{
    const struct pt_shard *shard = &reader->shard;
    int64_t tokens = shard->tokens;
    int32_t *ids = rows + PT_BATCH_IDS * tokens, *targets = rows + PT_BATCH_TARGETS * tokens;
    for (int64_t sequence = 0; sequence < shard->job.mbs; sequence++) {
        if (!reader->blank &&
            pt_dataset_read(reader->dataset, first_sample + sequence, reader->sample, error))
            return -1;
        take_part(shard, ids + sequence * shard->length, reader->sample);
        if (mask_targets(reader, first_sample + sequence, error))
            return -1;
        take_part(shard, targets + sequence * shard->length, reader->sample + 1);
    }
    if (shard->first_stage)
        sort_rows(reader, rows + PT_BATCH_ORDER * tokens, ids, shard->tokens,
                  shard->job.model.vocabulary - 1);
    return 0;
}

static int read_positions(const struct reader *reader, int64_t first_sample, int32_t *rows,
                          int *documents, struct pt_error *error)
{
    const struct pt_shard *shard = &reader->shard;
    int64_t tokens = shard->tokens;
    int32_t *positions = rows + PT_BATCH_POSITIONS * tokens;
    *documents = shard->job.mbs;
    for (int64_t sequence = 0; sequence < shard->job.mbs; sequence++) {
        int32_t *part = positions + sequence * shard->length;
        if (!reader->blank && pt_dataset_read_positions(reader->dataset, first_sample + sequence,
                                                        reader->sample, error))
            return -1;
        take_part(shard, part, reader->sample);
        for (int i = 1; i < shard->length; i++)
            *documents += part[i] == 0;
    }
    if (shard->first_stage && shard->job.model.learned_positions)
        sort_rows(reader, rows + PT_BATCH_POSITION_ORDER * tokens,
                  positions + shard->own_tokens.first, shard->own_tokens.count, shard->job.seq - 1);
    return 0;
}

static void mark_padding(const struct reader *reader, int64_t first_sample, int32_t *marks)
{
    const struct pt_shard *shard = &reader->shard;
    for (int64_t sequence = 0; sequence < shard->job.mbs; sequence++) {
        int64_t number = first_sample + sequence;
        int64_t real =
            number < reader->end ? pt_dataset_count(reader->dataset, number, 1).tokens : 0;
        for (int i = 0; i < shard->length; i++)
            *marks++ = pt_context_position(shard, i) >= real;
    }
}

static int fill_batch(const struct reader *reader, int64_t first, const atomic_bool *unwanted,
                      struct pt_error *error)
{
    const struct pt_shard *shard = &reader->shard;
    int64_t earlier = shard->first_micro_batch; /* of the other replicas */
    for (int64_t i = 0; i < shard->micro_batches && !*unwanted; i++) {
        int64_t first_sample = first + (earlier + i) * shard->job.mbs;
        int32_t *rows = reader->host + i * pt_batch_rows(&shard->job) * shard->tokens;
        if ((shard->first_stage || shard->last_stage) &&
            read_tokens(reader, first_sample, rows, error))
            return -1;
        if (shard->job.document_mask &&
            read_positions(reader, first_sample, rows, &reader->documents[i], error))
            return -1;
        if (pt_batch_marks_padding(&shard->job))
            mark_padding(reader, first_sample,
                         rows + (int64_t)(pt_batch_rows(&shard->job) - 1) * shard->tokens);
    }
    return 0;
}

static int read_batch(void *context, int64_t first, const atomic_bool *unwanted,
                      struct pt_error *error)
{
    struct reader reader = *(const struct reader *)context;
    reader.end = pt_dataset_advance(reader.dataset, first, reader.shard.job.batch, 1);
    if (!fill_batch(&reader, first, unwanted, error))
        return 0;
    /* Token 0 and position 0 are valid in every model. */
    memset(reader.sample, 0, (reader.shard.job.seq + 1) * sizeof *reader.sample);
    reader.blank = true;
    fill_batch(&reader, first, unwanted, error);
    return -1;
}

static void release_reader(void *context)
{
    struct reader *reader = context;
    pt_dataset_close(reader->dataset);
    free(reader->host);
    free(reader->sample);
    free(reader->sorting);
    free(reader->documents);
    free(reader);
}

int pt_batcher_open(struct pt_batcher *batcher, const struct pt_shard *shard,
                    struct pt_dataset *dataset, struct pt_tensor device, struct pt_error *error)
{
    *batcher = (struct pt_batcher){.device = device,
                                   .dataset = dataset,
                                   .batch = shard->job.batch,
                                   .micro_batches = shard->micro_batches};
    if (device.rows == 0)
        return 0;
    struct reader *reader = malloc(sizeof *reader);
    if (!reader)
        return pt_out_of_memory(error);
    *reader = (struct reader){
        .shard = *shard,
        .dataset = pt_dataset_retain(dataset),
        .host = calloc(pt_tensor_count(device), sizeof(int32_t)),
        .sample = calloc(shard->job.seq + 1, sizeof(int32_t)),
        .sorting = calloc(shard->tokens, sizeof(int32_t)),
        .documents = calloc(shard->micro_batches, sizeof(int)),
    };
    batcher->documents = calloc(shard->micro_batches, sizeof(int));
    if (!reader->host || !reader->sample || !reader->sorting || !reader->documents ||
        !batcher->documents) {
        release_reader(reader);
        return pt_out_of_memory(error);
    }
    batcher->host = reader->host;
    batcher->counted = reader->documents;
    struct pt_prefetch_task task = {read_batch, release_reader, reader};
    return pt_prefetch_open(task, &batcher->prefetcher, error);
}

void pt_batcher_close(struct pt_batcher *batcher)
{
    pt_prefetch_close(batcher->prefetcher);
    free(batcher->documents);
}

int pt_batcher_load(struct pt_batcher *batcher, const struct pt_engine *engine, int64_t first,
                    struct pt_error *error)
{
    if (batcher->device.rows == 0)
        return 0;
    int status = pt_prefetch_get(batcher->prefetcher, first, error);
    pt_engine_upload(engine, batcher->device, batcher->host);
    memcpy(batcher->documents, batcher->counted, batcher->micro_batches * sizeof(int));
    if (status || ++batcher->loads == 1)
        return status;
    return pt_prefetch_ask(batcher->prefetcher,
                           pt_dataset_advance(batcher->dataset, first, batcher->batch, 1), error);
}
