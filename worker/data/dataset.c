#include "worker/data/dataset.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

enum { MOST_ANCHORS = 32, RANDOM_DOCUMENTS = 4 /* in a random sample, on average */ };

/* Checkpoints store the digest, so these two never change. */
enum { PROBES = 16, PROBE_TOKENS = 64 };

struct pt_dataset {
    atomic_int references;
    struct pt_dataset_info info;
    struct chain *chains;
    int64_t *bounds;                       /* the running sums of the weights, from 0 */
    int64_t unverified;                    /* what is left of verified_bytes */
    struct pt_conversation *conversations; /* of all chains in turn, or NULL */
    int vocabulary;
    bool shuffle;
    uint64_t seed;

    /* The open files of all chains. Shard number n can only be in slot n % PT_OPEN_SHARDS. */
    int64_t numbered; /* shards so far */
    int anchors;      /* directories that the chains hold open */
    int64_t began;    /* by pt_file_clock() */
    struct {
        struct pt_tokens tokens;
        int64_t shard;
    } slots[PT_OPEN_SHARDS];
};

/* The files of one source, end to end, as one stream of tokens. */
struct chain {
    struct pt_source source;
    struct pt_dataset *dataset;
    bool documents;                      /* every file must have their bounds */
    int64_t first_shard;                 /* its number among those */
    struct pt_token_array *arrays;       /* one for each file */
    struct pt_fingerprint *fingerprints; /* PT_FINGERPRINTS for each file */
    int64_t *starts;                     /* each file's first token, and then the end */
    int64_t tokens;
    uint64_t digest;           /* of its length and some tokens; not of how they are stored */
    bool anchored;             /* then the files are found even after their directory has moved */
    int anchor;                /* that directory's descriptor */
    size_t shared;             /* the bytes of each path that name it */
    struct pt_packing packing; /* of its conversations, if it has any */
};

enum chain_values {
    TOKENS,    /* as pt_tokens_read() */
    POSITIONS, /* as pt_megatron_read_positions(); each file starts a document */
    MASK,      /* as pt_conversations_read_mask() */
};

static struct pt_fingerprint *fingerprints_of(const struct chain *chain, int index)
{
    return chain->fingerprints + (ptrdiff_t)index * PT_FINGERPRINTS;
}

/* Holds the deepest directory that has all the files. */
static void hold_directory(struct chain *chain)
{
    char *const *paths = chain->source.paths;
    char directory[PATH_MAX];
    size_t shared = strlen(paths[0]);
    for (int i = 0; i < chain->source.count; i++)
        while (shared > 0 &&
               (paths[0][shared - 1] != '/' || strncmp(paths[i], paths[0], shared) != 0))
            shared--;
    if (shared == 0 || chain->dataset->anchors == MOST_ANCHORS)
        return;
    snprintf(directory, sizeof directory, "%.*s", (int)shared, paths[0]);
    chain->shared = shared;
    chain->anchor = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    chain->anchored = chain->anchor >= 0;
    chain->dataset->anchors += chain->anchored;
}

/* False unless the file's directory has moved, with the file in it. */
static bool follow_move(const struct chain *chain, int index, char path[PATH_MAX])
{
    char link[64], directory[PATH_MAX] = "";
    const char *old = chain->source.paths[index];
    struct pt_error too_long;
    snprintf(link, sizeof link, "/proc/self/fd/%d", chain->anchor);
    return chain->anchored && !pt_path_exists(old) &&
           readlink(link, directory, sizeof directory - 1) > 0 &&
           !pt_path_format(path, &too_long, "%s/%s", directory, old + chain->shared) &&
           pt_path_exists(path);
}

/* Shuffled, a shard is as unlikely to be needed next as any other, so any may make way. */
static const struct pt_tokens *open_shard(const struct chain *chain, int index,
                                          struct pt_error *error)
{
    int64_t shard = chain->first_shard + index;
    struct pt_tokens *tokens = &chain->dataset->slots[shard % PT_OPEN_SHARDS].tokens;
    int64_t *held = &chain->dataset->slots[shard % PT_OPEN_SHARDS].shard;
    if (tokens->file.path && *held == shard)
        return tokens;
    pt_tokens_close(tokens);
    *held = shard;
    const struct pt_token_array *array = &chain->arrays[index];
    const struct pt_fingerprint *fingerprints = fingerprints_of(chain, index);
    char moved[PATH_MAX];
    if (pt_tokens_open(chain->source.paths[index], array, fingerprints, chain->documents, tokens,
                       error) &&
        (!follow_move(chain, index, moved) ||
         pt_tokens_open(moved, array, fingerprints, chain->documents, tokens, error)))
        return NULL;
    return tokens;
}

/* The last file that starts at or before the token, which is never an empty one. */
static int shard_of(const struct chain *chain, int64_t token)
{
    int low = 0;
    for (int high = chain->source.count; high - low > 1;) {
        int middle = low + (high - low) / 2;
        if (chain->starts[middle] <= token)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* Refuses a file that has changed since the survey. */
static int read_chain(const struct chain *chain, enum chain_values what, int64_t first,
                      int64_t count, int vocabulary, int32_t *values, struct pt_error *error)
{
    for (int64_t at = first, end = first + count; at < end;) {
        int index = shard_of(chain, at);
        int64_t start = at - chain->starts[index];
        int64_t length = pt_min(end, chain->starts[index + 1]) - at;
        int32_t *to = values + (at - first);
        const struct pt_tokens *tokens = open_shard(chain, index, error);
        if (!tokens)
            return -1;
        const struct pt_file *files[] = {
            [TOKENS] = &tokens->file, [POSITIONS] = &tokens->index.file, [MASK] = &tokens->mask};
        int status = what == TOKENS ? pt_tokens_read(tokens, start, length, vocabulary, to, error)
                     : what == MASK ? pt_conversations_read_mask(tokens, start, length, to, error)
                                    : pt_megatron_read_positions(tokens, start, length, to, error);
        /* After a failure too, of which a change is the better explanation. */
        if (pt_fingerprint_check(files[what], fingerprints_of(chain, index) + (what != TOKENS),
                                 chain->dataset->began, error) ||
            status)
            return -1;
        at += length;
    }
    return 0;
}

static int join_files(struct chain *chain, struct pt_error *error)
{
    char *const *paths = chain->source.paths;
    for (int i = 0; i < chain->source.count; i++) {
        if (chain->arrays[i].count > INT64_MAX / PT_MAX_SOURCES - chain->tokens)
            return pt_refuse(error, "%s takes the data past 2^53 tokens; use less", paths[i]);
        chain->tokens += chain->arrays[i].count;
        chain->starts[i + 1] = chain->tokens;
    }
    return 0;
}

/* The probes are evenly spread, from the first token to the last. */
static int take_digest(struct chain *chain, struct pt_error *error)
{
    int64_t length = pt_min(PROBE_TOKENS, chain->tokens);
    chain->digest = pt_mix64((uint64_t)chain->tokens);
    for (int probe = 0; probe < PROBES; probe++) {
        int32_t values[PROBE_TOKENS] = {0};
        int64_t first = (chain->tokens - length) * probe / (PROBES - 1);
        if (read_chain(chain, TOKENS, first, length, 0, values, error))
            return -1;
        for (int i = 0; i < length; i++)
            chain->digest = pt_mix64(chain->digest ^ (uint32_t)values[i]);
    }
    return 0;
}

static int inspect_files(struct chain *chain, struct pt_token_survey survey, struct pt_error *error)
{
    survey.documents = chain->documents;
    for (int i = 0; i < chain->source.count; i++) {
        survey.fingerprints = fingerprints_of(chain, i);
        if (pt_tokens_describe(chain->source.paths[i], &survey, &chain->arrays[i], error) ||
            (chain->documents && !open_shard(chain, i, error)))
            return -1;
    }
    return join_files(chain, error) || take_digest(chain, error) ? -1 : 0;
}

/* The paths stay each rank's own, so the nodes may keep their copies in different places. */
static int share(struct chain *chain, const struct pt_rendezvous *peers, const char *key,
                 struct pt_error *error)
{
    int64_t files = chain->source.count, fingerprints = files * PT_FINGERPRINTS;
    if (pt_agree_on_files(peers, key, chain->source.name, files, error) ||
        pt_broadcast(peers, key, "digest", &chain->digest, sizeof chain->digest, error) ||
        pt_broadcast(peers, key, "files", chain->arrays, files * (int64_t)sizeof *chain->arrays,
                     error) ||
        pt_broadcast(peers, key, "fingerprints", chain->fingerprints,
                     fingerprints * (int64_t)sizeof *chain->fingerprints, error))
        return -1;
    for (int64_t i = 0; i < fingerprints; i++)
        chain->fingerprints[i].foreign = !pt_is_root(peers);
    return 0;
}

/* With `peers`, only rank 0 opens the files, and the others wait to find what it saw under `key`.
 */
static int survey_chain(struct chain *chain, struct pt_token_survey survey,
                        const struct pt_rendezvous *peers, const char *key, struct pt_error *error)
{
    int files = chain->source.count;
    chain->first_shard = chain->dataset->numbered;
    chain->dataset->numbered += files;
    chain->arrays = calloc(files, sizeof *chain->arrays);
    chain->fingerprints = calloc(files, PT_FINGERPRINTS * sizeof *chain->fingerprints);
    chain->starts = calloc(files + 1, sizeof *chain->starts);
    if (!chain->arrays || !chain->fingerprints || !chain->starts)
        return pt_out_of_memory(error);
    hold_directory(chain);
    if (pt_is_root(peers))
        return inspect_files(chain, survey, error) || share(chain, peers, key, error) ? -1 : 0;
    if (share(chain, peers, key, error) || join_files(chain, error))
        return -1;
    /* One file shows at once whether this node sees the data at all. */
    return open_shard(chain, peers->rank % files, error) ? 0 : -1;
}

static void free_chain(struct chain *chain)
{
    if (chain->anchored)
        close(chain->anchor);
    pt_source_free(&chain->source);
    pt_packing_free(&chain->packing);
    free(chain->arrays);
    free(chain->fingerprints);
    free(chain->starts);
}

static int64_t samples_of(const struct pt_dataset *dataset, int source)
{
    const struct chain *chain = &dataset->chains[source];
    return dataset->conversations ? chain->packing.samples
                                  : (chain->tokens - 1) / dataset->info.seq;
}

static bool has_conversations(const struct chain *chain, int file)
{
    return chain->arrays[file].format == PT_TOKENS_CONVERSATIONS;
}

/* A tokenized source's file is in the cache, where it means nothing to the user. */
static const char *name_of(const struct chain *chain, int file)
{
    return chain->source.tokenized ? chain->source.name : chain->source.paths[file];
}

static int open_source(struct pt_dataset *dataset, const struct pt_dataset_options *options,
                       int index, struct pt_error *error)
{
    struct chain *chain = &dataset->chains[index];
    struct pt_store_key key = pt_numbered_key(options->peers ? options->key : "", index);
    chain->dataset = dataset;
    chain->documents = options->documents;
    struct pt_source *source = &chain->source, *listed = &options->listing->sources[index];
    *source = *listed;
    *listed = (struct pt_source){0};
    struct pt_token_survey survey = {.meanings = options->meanings,
                                     .budget = &dataset->unverified,
                                     .width = options->token_width};
    if (survey_chain(chain, survey, options->peers, key.text, error))
        return -1;
    const struct chain *first = dataset->chains;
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
static int list_conversations(struct chain *chain, int64_t *count, struct pt_error *error)
{
    int64_t before = *count;
    for (int i = 0; i < chain->source.count; i++)
        if (pt_conversations_list(chain->source.paths[i], chain->arrays[i].count,
                                  &chain->dataset->conversations, count, error))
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
        if (list_conversations(&dataset->chains[i], &count, error))
            return -1;
    struct pt_conversation *next = dataset->conversations;
    if (most_seq && pt_packing_choose_seq(next, (int32_t)count, most_seq, &info->seq, error))
        return -1;
    for (const struct chain *chain = dataset->chains; chain < dataset->chains + info->sources;
         chain++)
        for (int i = 0; i < chain->source.count; i++) {
            const struct pt_tokens *tokens = open_shard(chain, i, error);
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
    for (struct chain *chain = dataset->chains; chain < dataset->chains + info->sources; chain++) {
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
        const struct chain *chain = &dataset->chains[i];
        /* The identity takes 0 where the weight is moot or follows from the size and seq. */
        bool weighted = sum > 0 && dataset->info.sources > 1;
        int64_t weight = weighted ? mixture_weight(chain->source.weight / sum) : 0;
        dataset->bounds[i + 1] = dataset->bounds[i] + (weighted ? weight : samples_of(dataset, i));
        dataset->info.samples += samples_of(dataset, i);
        dataset->info.identity =
            pt_mix64(pt_mix64(dataset->info.identity ^ chain->digest) ^ (uint64_t)weight);
        for (int j = 0; j < chain->source.count; j++) {
            const struct pt_fingerprint *fingerprint = fingerprints_of(chain, j);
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
                                    .began = pt_file_clock(),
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
        pt_tokens_close(&dataset->slots[i].tokens);
    for (int i = 0; i < dataset->info.sources; i++)
        free_chain(&dataset->chains[i]);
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
    const struct chain *chain = &dataset->chains[index];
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
    const struct chain *chain;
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
static int read_packed(struct sample sample, enum chain_values what, int64_t count, int32_t *values,
                       struct pt_error *error)
{
    const struct chain *chain = sample.chain;
    int64_t used = 0;
    struct pt_packed one;
    for (int i = 0; pt_packing_get(&chain->packing, sample.index, i, sample.key, &one); i++) {
        int32_t *to = values + used;
        if (what == POSITIONS)
            for (int32_t position = 0; position < one.length; position++)
                to[position] = position;
        else if (read_chain(chain, what, one.start + (what == MASK), one.length - (what == MASK),
                            chain->dataset->vocabulary, to, error))
            return -1;
        /* A last token's target would be the next conversation's first. */
        if (what == MASK)
            to[one.length - 1] = PT_IGNORED_TARGET;
        used += one.length;
    }
    for (int64_t i = used; i < count; i++)
        values[i] = what == MASK ? PT_IGNORED_TARGET : values[i - used];
    return 0;
}

/* A sample has one token more than positions: the last target. */
static int read_sample(const struct pt_dataset *dataset, enum chain_values what, int64_t number,
                       int32_t *values, struct pt_error *error)
{
    struct sample sample = find_sample(dataset, number);
    int64_t seq = dataset->info.seq, count = seq + (what == TOKENS);
    if (dataset->conversations)
        return read_packed(sample, what, count, values, error);
    return read_chain(sample.chain, what, sample.index * seq, count, dataset->vocabulary, values,
                      error);
}

int pt_dataset_read(struct pt_dataset *dataset, int64_t number, int32_t *tokens,
                    struct pt_error *error)
{
    if (dataset->info.sources > 0)
        return read_sample(dataset, TOKENS, number, tokens, error);
    uint64_t key = key_of(dataset, (uint64_t)number);
    for (int i = 0; i <= dataset->info.seq; i++)
        tokens[i] = (int32_t)(pt_mix64(key + i) % dataset->vocabulary);
    return 0;
}

int pt_dataset_read_positions(struct pt_dataset *dataset, int64_t number, int32_t *positions,
                              struct pt_error *error)
{
    if (dataset->info.sources > 0)
        return read_sample(dataset, POSITIONS, number, positions, error);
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
    return dataset->conversations ? read_sample(dataset, MASK, number, targets, error) : 0;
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
