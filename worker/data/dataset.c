#include "worker/data/dataset.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/arithmetic.h"
#include "worker/data/chain.h"
#include "worker/data/mixture.h"
#include "worker/data/shuffle.h"

enum { RANDOM_DOCUMENTS = 4 }; /* in a random sample, on average */

struct pt_dataset {
    atomic_int holders;
    struct pt_dataset_info info;
    struct pt_chain *chains;
    int64_t *bounds; /* the running sums of the weights, from 0 */
    struct pt_open_shards open;
    int64_t unverified; /* what is left of verified_bytes */
    int seq, vocabulary;
    bool shuffle;
    uint64_t seed;
};

static int64_t samples_of(const struct pt_dataset *dataset, int source)
{
    return (dataset->chains[source].tokens - 1) / dataset->seq;
}

static int open_source(struct pt_dataset *dataset, const struct pt_dataset_options *options,
                       int index, struct pt_error *error)
{
    struct pt_chain *chain = &dataset->chains[index];
    char key[64];
    snprintf(key, sizeof key, "%s/%d", options->peers ? options->key : "", index);
    chain->open = &dataset->open;
    chain->documents = options->documents;
    struct pt_source *source = &chain->source, *listed = &options->listing->sources[index];
    *source = *listed;
    *listed = (struct pt_source){0};
    struct pt_token_survey survey = {.meanings = options->meanings, .budget = &dataset->unverified};
    if (pt_chain_survey(chain, survey, options->peers, key, error))
        return -1;
    if (chain->tokens <= options->seq)
        return pt_refuse(error,
                         "%s has %" PRId64 " tokens, and one sample of seq=%d takes %" PRId64
                         "; use more data%s",
                         source->name, chain->tokens, options->seq, (int64_t)options->seq + 1,
                         chain->tokens > 1 ? " or a shorter seq" : "");
    dataset->info.tokens += chain->tokens;
    dataset->info.samples += samples_of(dataset, index);
    return 0;
}

static void mix(struct pt_dataset *dataset)
{
    double sum = 0;
    for (int i = 0; i < dataset->info.sources; i++)
        sum += dataset->chains[i].source.weight;
    for (int i = 0; i < dataset->info.sources; i++) {
        const struct pt_chain *chain = &dataset->chains[i];
        /* The identity takes 0 where the weight is moot or follows from the size and seq. */
        bool weighted = sum > 0 && dataset->info.sources > 1;
        int64_t weight = weighted ? pt_mixture_weight(chain->source.weight / sum) : 0;
        dataset->bounds[i + 1] = dataset->bounds[i] + (weighted ? weight : samples_of(dataset, i));
        dataset->info.identity =
            pt_mix64(pt_mix64(dataset->info.identity ^ chain->digest) ^ (uint64_t)weight);
        for (int j = 0; j < chain->source.count; j++) {
            const struct pt_stamp *stamp = &chain->stamps[(ptrdiff_t)j * (1 + chain->documents)];
            dataset->info.sizes =
                pt_mix64(dataset->info.sizes ^ ((uint64_t)stamp->size << 1 | stamp->whole));
            dataset->info.contents = pt_mix64(dataset->info.contents ^ stamp->digest);
        }
    }
}

static int load(const struct pt_dataset_options *options, struct pt_dataset *dataset,
                struct pt_error *error)
{
    if (options->seq < 1)
        return pt_refuse(error, "seq is %d; use at least 1", options->seq);
    int count = options->listing ? options->listing->count : 0;
    if (count == 0) {
        dataset->info.samples = INT32_MAX;
        dataset->info.tokens = dataset->info.samples * options->seq + 1;
        return 0;
    }
    dataset->chains = calloc(count, sizeof *dataset->chains);
    dataset->bounds = calloc(count + 1, sizeof *dataset->bounds);
    if (!dataset->chains || !dataset->bounds)
        return pt_out_of_memory(error);
    dataset->info.sources = count;
    for (int i = 0; i < count; i++)
        if (open_source(dataset, options, i, error))
            return -1;
    mix(dataset);
    return 0;
}

int pt_dataset_open(const struct pt_dataset_options *options, struct pt_dataset **dataset,
                    struct pt_error *error)
{
    *dataset = malloc(sizeof **dataset);
    if (!*dataset)
        return pt_out_of_memory(error);
    **dataset = (struct pt_dataset){.holders = 1,
                                    .open.began = pt_stamp_now(),
                                    .unverified = options->verified_bytes,
                                    .seq = options->seq,
                                    .vocabulary = options->vocabulary,
                                    .shuffle = options->shuffle,
                                    .seed = options->seed};
    if (load(options, *dataset, error)) {
        pt_dataset_close(*dataset);
        *dataset = NULL;
        return -1;
    }
    return 0;
}

struct pt_dataset *pt_dataset_retain(struct pt_dataset *dataset)
{
    dataset->holders++;
    return dataset;
}

void pt_dataset_close(struct pt_dataset *dataset)
{
    if (!dataset || --dataset->holders > 0)
        return;
    pt_open_shards_close(&dataset->open);
    for (int i = 0; i < dataset->info.sources; i++)
        pt_chain_free(&dataset->chains[i]);
    free(dataset->chains);
    free(dataset->bounds);
    free(dataset);
}

struct pt_dataset_info pt_dataset_describe(const struct pt_dataset *dataset)
{
    return dataset->info;
}

struct pt_source_info pt_dataset_describe_source(const struct pt_dataset *dataset, int index)
{
    static const char *const formats[] = {
        [PT_TOKENS_MEGATRON] = "Megatron", [PT_TOKENS_LLMC] = "llm.c", [PT_TOKENS_TEXT] = "text"};
    const struct pt_chain *chain = &dataset->chains[index];
    const int64_t *bounds = dataset->bounds;
    return (struct pt_source_info){
        .name = chain->source.name,
        .format = chain->source.tokenized ? "tokenized text" : formats[chain->arrays[0].format],
        .bytes = chain->arrays[0].format == PT_TOKENS_TEXT,
        .files = chain->source.count,
        .tokens = chain->tokens,
        .samples = samples_of(dataset, index),
        .share =
            (double)(bounds[index + 1] - bounds[index]) / (double)bounds[dataset->info.sources],
    };
}

/* Mixed before anything is added, or seed 1 would be seed 0 with its first epoch skipped. */
static uint64_t key_of(const struct pt_dataset *dataset, uint64_t number)
{
    return pt_mix64(pt_mix64(dataset->seed) + number);
}

struct sample {
    const struct pt_chain *chain;
    int64_t first; /* token */
};

static struct sample find_sample(const struct pt_dataset *dataset, int64_t number)
{
    struct pt_draw draw = pt_mixture_draw(dataset->bounds, dataset->info.sources, number);
    int64_t samples = samples_of(dataset, draw.source);
    int64_t epoch = draw.number / samples, sample = draw.number % samples;
    if (dataset->shuffle)
        sample = pt_shuffle(sample, samples,
                            key_of(dataset, ((uint64_t)draw.source << 48) + (uint64_t)epoch));
    return (struct sample){&dataset->chains[draw.source], sample * dataset->seq};
}

int pt_dataset_read(struct pt_dataset *dataset, int64_t number, int32_t *tokens,
                    struct pt_error *error)
{
    if (dataset->info.sources == 0) {
        uint64_t key = key_of(dataset, (uint64_t)number);
        for (int i = 0; i <= dataset->seq; i++)
            tokens[i] = (int32_t)(pt_mix64(key + i) % dataset->vocabulary);
        return 0;
    }
    struct sample sample = find_sample(dataset, number);
    return pt_chain_read(sample.chain, sample.first, (int64_t)dataset->seq + 1, dataset->vocabulary,
                         tokens, error);
}

int pt_dataset_read_positions(struct pt_dataset *dataset, int64_t number, int32_t *positions,
                              struct pt_error *error)
{
    if (dataset->info.sources == 0) {
        uint64_t key = ~key_of(dataset, (uint64_t)number);
        for (int i = 0; i < dataset->seq; i++) {
            bool starts = i == 0 || pt_mix64(key + i) % (dataset->seq - 1) < RANDOM_DOCUMENTS - 1;
            positions[i] = starts ? 0 : positions[i - 1] + 1;
        }
        return 0;
    }
    struct sample sample = find_sample(dataset, number);
    return pt_chain_read_positions(sample.chain, sample.first, dataset->seq, positions, error);
}
