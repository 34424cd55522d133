#include "worker/data/dataset.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "common/arithmetic.h"
#include "kernels/compute.h"
#include "worker/data/conversations.h"
#include "worker/parallel/agreement.h"

/* A multiple of 1 to 16 and of a million, so that thirds and decimals are both exact. */
static const double whole = 720720e5;

/* The whole weight of a source that has this share, from 0 to 1, of a mixture. */
static int64_t mixture_weight(double share)
{
    return pt_max((int64_t)(share * whole + 0.5), 1);
}

enum { RANDOM_DOCUMENTS = 4 /* in a random sample, on average */ };

struct pt_dataset {
    atomic_int references;
    struct pt_dataset_info info;
    struct pt_chain *chains;
    int64_t *bounds;                       /* the running sums of the weights, from 0 */
    int64_t unverified;                    /* what is left of verified_bytes */
    struct pt_conversation *conversations; /* of all chains in turn, or NULL */
    int vocabulary;
    bool shuffle;
    uint64_t seed;
    struct pt_open_files files;
};

static int64_t samples_of(const struct pt_dataset *dataset, int source)
{
    const struct pt_chain *chain = &dataset->chains[source];
    return dataset->conversations ? chain->packing.samples
                                  : (chain->tokens - 1) / dataset->info.seq;
}

static bool has_conversations(const struct pt_chain *chain, int file)
{
    return chain->arrays[file].format == PT_TOKENS_CONVERSATIONS;
}

/* A tokenized source's file is in the cache, where it means nothing to the user. */
static const char *name_of(const struct pt_chain *chain, int file)
{
    return chain->source.tokenized ? chain->source.name : chain->source.paths[file];
}

static int open_source(struct pt_dataset *dataset, const struct pt_dataset_options *options,
                       int index, struct pt_error *error)
{
    struct pt_chain *chain = &dataset->chains[index];
    struct pt_store_key key = pt_numbered_key(options->peers ? options->key : "", index);
    chain->files = &dataset->files;
    chain->documents = options->documents;
    struct pt_source *source = &chain->source, *listed = &options->listing->sources[index];
    *source = *listed;
    *listed = (struct pt_source){0};
    struct pt_token_survey survey = {.meanings = options->meanings,
                                     .budget = &dataset->unverified,
                                     .width = options->token_width};
    if (pt_chain_survey(chain, survey, options->peers, key.text, error))
        return -1;
    const struct pt_chain *first = dataset->chains;
    bool chat = has_conversations(first, 0);
    for (int i = 0; i < source->count; i++) {
        dataset->info.bare |= chain->arrays[i].format == PT_TOKENS_BARE ||
                              chain->arrays[i].format == PT_TOKENS_DATATROVE;
        if (has_conversations(chain, i) != chat)
            return pt_refuse(error,
                             "%s has conversations and %s has not, and the two kinds cannot be "
                             "mixed; train on one and then on the other",
                             chat ? name_of(first, 0) : name_of(chain, i),
                             chat ? name_of(chain, i) : name_of(first, 0));
    }
    if (!chat && chain->tokens <= options->seq)
        return pt_refuse(error,
                         "%s has %" PRId64 " tokens, and one sample of seq=%d takes %" PRId64
                         "; use more data%s",
                         source->name, chain->tokens, options->seq, (int64_t)options->seq + 1,
                         chain->tokens > 1 ? " or a shorter seq" : "");
    dataset->info.tokens += chain->tokens;
    return 0;
}

/* Appends the chain's conversations to the data set's, and counts them in its packing. */
static int list_conversations(struct pt_dataset *dataset, struct pt_chain *chain, int64_t *count,
                              struct pt_error *error)
{
    int64_t before = *count;
    for (int i = 0; i < chain->source.count; i++)
        if (pt_conversations_list(chain->source.paths[i], chain->arrays[i].count,
                                  &dataset->conversations, count, error))
            return -1;
    chain->packing.count = (int32_t)(*count - before);
    return 0;
}

/* On rank 0: the length of each conversation, then the seq, and then what is trained within it. */
static int survey_conversations(struct pt_dataset *dataset, int most_seq, struct pt_error *error)
{
    struct pt_dataset_info *info = &dataset->info;
    int64_t count = 0;
    for (int i = 0; i < info->sources; i++)
        if (list_conversations(dataset, &dataset->chains[i], &count, error))
            return -1;
    struct pt_conversation *next = dataset->conversations;
    if (most_seq && pt_packing_choose_seq(next, (int32_t)count, most_seq, &info->seq, error))
        return -1;
    for (const struct pt_chain *chain = dataset->chains; chain < dataset->chains + info->sources;
         chain++)
        for (int i = 0; i < chain->source.count; i++) {
            const struct pt_tokens *tokens = pt_chain_open_shard(chain, i, error);
            if (!tokens || pt_conversations_count_trained(tokens, info->seq, &next, error))
                return -1;
        }
    return 0;
}

/* Every rank has all the lengths and counts, so that it knows each step's without asking. */
static int share_conversations(struct pt_dataset *dataset, const struct pt_rendezvous *peers,
                               const char *key, struct pt_error *error)
{
    int64_t count = 0;
    for (int i = 0; i < dataset->info.sources; i++) {
        int32_t *own = &dataset->chains[i].packing.count;
        if (pt_broadcast(peers, pt_numbered_key(key, i).text, "conversations", own, sizeof *own,
                         error))
            return -1;
        count += *own;
    }
    if (!dataset->conversations &&
        !(dataset->conversations = calloc(count + 1, sizeof *dataset->conversations)))
        return pt_out_of_memory(error);
    if (pt_broadcast(peers, key, "seq", &dataset->info.seq, sizeof dataset->info.seq, error))
        return -1;
    return pt_broadcast(peers, key, "lengths", dataset->conversations,
                        count * (int64_t)sizeof *dataset->conversations, error);
}

static int pack(struct pt_dataset *dataset, const struct pt_dataset_options *options,
                struct pt_error *error)
{
    struct pt_dataset_info *info = &dataset->info;
    if ((pt_is_root(options->peers) && survey_conversations(dataset, options->most_seq, error)) ||
        share_conversations(dataset, options->peers, options->peers ? options->key : "", error))
        return -1;
    const struct pt_conversation *next = dataset->conversations;
    for (struct pt_chain *chain = dataset->chains; chain < dataset->chains + info->sources;
         chain++) {
        if (pt_packing_make(&chain->packing, next, chain->packing.count, info->seq, error))
            return -1;
        pt_packing_summarize(&chain->packing, &info->packed);
        if (chain->packing.samples == 0)
            return pt_refuse(error,
                             "no token of %s would be trained, since no assistant turn begins "
                             "within seq=%d tokens; --seq %" PRId64 " holds every conversation",
                             chain->source.name, info->seq,
                             pt_round_up(info->packed.longest, PT_SEQ_MULTIPLE));
        for (int32_t i = 0; i < chain->packing.count; i++)
            chain->digest = pt_mix64(chain->digest ^ (uint64_t)next++->length);
    }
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
        int64_t weight = weighted ? mixture_weight(chain->source.weight / sum) : 0;
        dataset->bounds[i + 1] = dataset->bounds[i] + (weighted ? weight : samples_of(dataset, i));
        dataset->info.samples += samples_of(dataset, i);
        dataset->info.identity =
            pt_mix64(pt_mix64(dataset->info.identity ^ chain->digest) ^ (uint64_t)weight);
        for (int j = 0; j < chain->source.count; j++) {
            const struct pt_fingerprint *fingerprint = pt_chain_fingerprints(chain, j);
            dataset->info.sizes = pt_mix64(dataset->info.sizes ^
                                           ((uint64_t)fingerprint->size << 1 | fingerprint->whole));
            dataset->info.contents = pt_mix64(dataset->info.contents ^ fingerprint->digest);
            if (dataset->conversations)
                dataset->info.contents = pt_mix64(dataset->info.contents ^ fingerprint[1].digest);
        }
    }
}

static int load(const struct pt_dataset_options *options, struct pt_dataset *dataset,
                struct pt_error *error)
{
    if (options->seq < 1)
        return pt_refuse(error, "seq is %d; use at least 1", options->seq);
    int count = options->listing ? options->listing->count : 0;
    if (count < 1) {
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
    if (has_conversations(dataset->chains, 0) && pack(dataset, options, error))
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
    **dataset = (struct pt_dataset){.references = 1,
                                    .files.began = pt_file_clock(),
                                    .unverified = options->verified_bytes,
                                    .info.seq = options->seq,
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
    dataset->references++;
    return dataset;
}

void pt_dataset_close(struct pt_dataset *dataset)
{
    if (!dataset || --dataset->references > 0)
        return;
    for (int i = 0; i < PT_OPEN_SHARDS; i++)
        pt_tokens_close(&dataset->files.slots[i].tokens);
    for (int i = 0; i < dataset->info.sources; i++)
        pt_chain_free(&dataset->chains[i]);
    free(dataset->chains);
    free(dataset->bounds);
    free(dataset->conversations);
    free(dataset);
}

struct pt_dataset_info pt_dataset_describe(const struct pt_dataset *dataset)
{
    return dataset->info;
}

struct pt_source_info pt_dataset_describe_source(const struct pt_dataset *dataset, int index)
{
    const struct pt_chain *chain = &dataset->chains[index];
    const int64_t *bounds = dataset->bounds;
    return (struct pt_source_info){
        .name = chain->source.name,
        .format = chain->source.tokenized && !dataset->conversations
                      ? "tokenized text"
                      : pt_token_format_name(chain->arrays[0].format),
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
    int64_t index; /* among the chain's */
    uint64_t key;  /* of the epoch, or 0 for no shuffle */
};

static struct sample find_sample(const struct pt_dataset *dataset, int64_t number)
{
    struct pt_draw draw = pt_mixture_draw(dataset->bounds, dataset->info.sources, number);
    int64_t samples = samples_of(dataset, draw.source);
    struct sample sample = {&dataset->chains[draw.source], .index = draw.number % samples};
    if (dataset->shuffle) {
        sample.key =
            key_of(dataset, ((uint64_t)draw.source << 48) + (uint64_t)(draw.number / samples));
        sample.index = pt_shuffle(sample.index, samples, sample.key);
    }
    return sample;
}

/* Fills `count` values, in which padding is never trained and otherwise repeats the sample. */
static int read_packed(struct sample sample, enum pt_chain_values what, int64_t count,
                       int vocabulary, int32_t *values, struct pt_error *error)
{
    const struct pt_chain *chain = sample.chain;
    int64_t used = 0;
    struct pt_packed one;
    for (int i = 0; pt_packing_get(&chain->packing, sample.index, i, sample.key, &one); i++) {
        int32_t *to = values + used;
        if (what == PT_CHAIN_POSITIONS)
            for (int32_t position = 0; position < one.length; position++)
                to[position] = position;
        else if (pt_chain_read(chain, what, one.start + (what == PT_CHAIN_MASK),
                               one.length - (what == PT_CHAIN_MASK), vocabulary, to, error))
            return -1;
        /* A last token's target would be the next conversation's first. */
        if (what == PT_CHAIN_MASK)
            to[one.length - 1] = PT_IGNORED_TARGET;
        used += one.length;
    }
    for (int64_t i = used; i < count; i++)
        values[i] = what == PT_CHAIN_MASK ? PT_IGNORED_TARGET : values[i - used];
    return 0;
}

/* A sample has one token more than positions: the last target. */
static int read_sample(const struct pt_dataset *dataset, enum pt_chain_values what, int64_t number,
                       int32_t *values, struct pt_error *error)
{
    struct sample sample = find_sample(dataset, number);
    int64_t seq = dataset->info.seq, count = seq + (what == PT_CHAIN_TOKENS);
    if (dataset->conversations)
        return read_packed(sample, what, count, dataset->vocabulary, values, error);
    return pt_chain_read(sample.chain, what, sample.index * seq, count, dataset->vocabulary, values,
                         error);
}

int pt_dataset_read(struct pt_dataset *dataset, int64_t number, int32_t *tokens,
                    struct pt_error *error)
{
    if (dataset->info.sources > 0)
        return read_sample(dataset, PT_CHAIN_TOKENS, number, tokens, error);
    uint64_t key = key_of(dataset, (uint64_t)number);
    for (int i = 0; i <= dataset->info.seq; i++)
        tokens[i] = (int32_t)(pt_mix64(key + i) % dataset->vocabulary);
    return 0;
}

int pt_dataset_read_positions(struct pt_dataset *dataset, int64_t number, int32_t *positions,
                              struct pt_error *error)
{
    if (dataset->info.sources > 0)
        return read_sample(dataset, PT_CHAIN_POSITIONS, number, positions, error);
    uint64_t key = ~key_of(dataset, (uint64_t)number);
    for (int i = 0; i < dataset->info.seq; i++) {
        bool starts = i == 0 || pt_mix64(key + i) % (dataset->info.seq - 1) < RANDOM_DOCUMENTS - 1;
        positions[i] = starts ? 0 : positions[i - 1] + 1;
    }
    return 0;
}

int pt_dataset_mask_targets(struct pt_dataset *dataset, int64_t number, int32_t *targets,
                            struct pt_error *error)
{
    return dataset->conversations ? read_sample(dataset, PT_CHAIN_MASK, number, targets, error) : 0;
}

int64_t pt_dataset_advance(const struct pt_dataset *dataset, int64_t first, int batch,
                           int64_t steps)
{
    int64_t samples = dataset->info.samples, each = pt_ceil_div(samples, batch);
    int64_t later = steps - pt_ceil_div(samples - first % samples, batch); /* than this epoch */
    if (!dataset->conversations || later < 0)
        return first + steps * batch;
    return (first / samples + 1 + later / each) * samples + later % each * batch;
}

int64_t pt_dataset_steps(const struct pt_dataset *dataset, int64_t first, int batch, int64_t end)
{
    int64_t samples = dataset->info.samples, left = pt_max(end - first, 0);
    if (!dataset->conversations)
        return left / batch;
    return left / samples * pt_ceil_div(samples, batch) + pt_ceil_div(left % samples, batch);
}

struct pt_token_counts pt_dataset_count(const struct pt_dataset *dataset, int64_t first, int batch)
{
    int64_t all = (int64_t)batch * dataset->info.seq;
    if (!dataset->conversations)
        return (struct pt_token_counts){all, all};
    struct pt_token_counts counts = {0};
    for (int64_t end = pt_dataset_advance(dataset, first, batch, 1); first < end; first++) {
        struct sample sample = find_sample(dataset, first);
        struct pt_packed one;
        for (int i = 0; pt_packing_get(&sample.chain->packing, sample.index, i, sample.key, &one);
             i++) {
            counts.tokens += one.length;
            counts.trained += one.trained;
        }
    }
    return counts;
}
