#include "worker/data/chain.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/arithmetic.h"
#include "common/store/store.h"

/* Checkpoints store the digest, so these two never change. */
enum { PROBES = 16, PROBE_TOKENS = 64 };

/* Shuffled, a shard is as unlikely to be needed next as any other, so any may make way. */
static const struct pt_tokens *open_shard(const struct pt_chain *chain, int index,
                                          struct pt_error *error)
{
    int64_t shard = chain->first_shard + index;
    struct pt_tokens *tokens = &chain->open->slots[shard % PT_OPEN_SHARDS].tokens;
    int64_t *held = &chain->open->slots[shard % PT_OPEN_SHARDS].shard;
    if (tokens->file.path && *held == shard)
        return tokens;
    pt_tokens_close(tokens);
    *held = shard;
    if (pt_tokens_open(chain->source.paths[index], &chain->arrays[index], chain->documents, tokens,
                       error))
        return NULL;
    return tokens;
}

void pt_open_shards_close(struct pt_open_shards *open)
{
    for (int i = 0; i < PT_OPEN_SHARDS; i++)
        pt_tokens_close(&open->slots[i].tokens);
}

/* The last file that starts at or before the token, which is never an empty one. */
static int shard_of(const struct pt_chain *chain, int64_t token)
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

int pt_chain_read(const struct pt_chain *chain, int64_t first, int64_t count, int vocabulary,
                  int32_t *values, struct pt_error *error)
{
    for (int64_t at = first, end = first + count; at < end;) {
        int index = shard_of(chain, at);
        int64_t length = pt_min(end, chain->starts[index + 1]) - at;
        const struct pt_tokens *tokens = open_shard(chain, index, error);
        if (!tokens || pt_tokens_read(tokens, at - chain->starts[index], length, vocabulary,
                                      values + (at - first), error))
            return -1;
        at += length;
    }
    return 0;
}

int pt_chain_read_positions(const struct pt_chain *chain, int64_t first, int64_t count,
                            int32_t *positions, struct pt_error *error)
{
    for (int64_t at = first, end = first + count; at < end;) {
        int index = shard_of(chain, at);
        int64_t length = pt_min(end, chain->starts[index + 1]) - at;
        const struct pt_tokens *tokens = open_shard(chain, index, error);
        if (!tokens || pt_megatron_read_positions(tokens, at - chain->starts[index], length,
                                                  positions + (at - first), error))
            return -1;
        at += length;
    }
    return 0;
}

static int join_files(struct pt_chain *chain, struct pt_error *error)
{
    char *const *paths = chain->source.paths;
    bool text = chain->arrays[0].format == PT_TOKENS_TEXT;
    for (int i = 0; i < chain->source.count; i++) {
        if ((chain->arrays[i].format == PT_TOKENS_TEXT) != text)
            return pt_refuse(error, "%s is text, but %s is tokenised; leave one kind out",
                             paths[text ? 0 : i], paths[text ? i : 0]);
        if (chain->arrays[i].count > INT64_MAX / PT_MAX_SOURCES - chain->tokens)
            return pt_refuse(error, "%s takes the data past 2^53 tokens; use less", paths[i]);
        chain->tokens += chain->arrays[i].count;
        chain->starts[i + 1] = chain->tokens;
    }
    return 0;
}

/* The probes are evenly spread, from the first token to the last. */
static int take_digest(struct pt_chain *chain, struct pt_error *error)
{
    int64_t length = pt_min(PROBE_TOKENS, chain->tokens);
    chain->digest = pt_mix64((uint64_t)chain->tokens);
    for (int probe = 0; probe < PROBES; probe++) {
        int32_t values[PROBE_TOKENS] = {0};
        int64_t first = (chain->tokens - length) * probe / (PROBES - 1);
        if (pt_chain_read(chain, first, length, 0, values, error))
            return -1;
        for (int i = 0; i < length; i++)
            chain->digest = pt_mix64(chain->digest ^ (uint32_t)values[i]);
    }
    return 0;
}

static int inspect_files(struct pt_chain *chain, struct pt_error *error)
{
    for (int i = 0; i < chain->source.count; i++)
        if (pt_tokens_describe(chain->source.paths[i], &chain->arrays[i], error) ||
            (chain->documents && !open_shard(chain, i, error)))
            return -1;
    return join_files(chain, error) || take_digest(chain, error) ? -1 : 0;
}

/* From rank 0 to the others, in pieces that the store takes. */
static int spread(const struct pt_rendezvous *peers, const char *key, const char *what, void *data,
                  int64_t size, struct pt_error *error)
{
    for (int64_t done = 0; done < size; done += PT_STORE_MAX_VALUE) {
        char name[PT_STORE_MAX_KEY], *piece = (char *)data + done;
        size_t length = (size_t)pt_min(size - done, PT_STORE_MAX_VALUE);
        snprintf(name, sizeof name, "%s/%s/%" PRId64, key, what, done);
        if (peers->rank == 0 ? peers->put(peers->store, name, piece, length, error)
                             : peers->get(peers->store, name, piece, length, error))
            return -1;
    }
    return 0;
}

/* The paths stay each rank's own, so the nodes may keep their copies in different places. */
static int share(struct pt_chain *chain, const struct pt_rendezvous *peers, const char *key,
                 struct pt_error *error)
{
    const struct pt_source *source = &chain->source;
    struct {
        int64_t files;
        uint64_t digest;
    } summary = {source->count, chain->digest};
    if (spread(peers, key, "summary", &summary, sizeof summary, error))
        return -1;
    if (summary.files != source->count)
        return pt_refuse(error,
                         "%s has %d files for rank %d, but %" PRId64
                         " for rank 0; give every node the same data, and let nothing write there",
                         source->name, source->count, peers->rank, summary.files);
    chain->digest = summary.digest;
    return spread(peers, key, "files", chain->arrays,
                  summary.files * (int64_t)sizeof *chain->arrays, error);
}

int pt_chain_survey(struct pt_chain *chain, const struct pt_rendezvous *peers, const char *key,
                    struct pt_error *error)
{
    int files = chain->source.count;
    chain->first_shard = chain->open->numbered;
    chain->open->numbered += files;
    chain->arrays = calloc(files, sizeof *chain->arrays);
    chain->starts = calloc(files + 1, sizeof *chain->starts);
    if (!chain->arrays || !chain->starts)
        return pt_out_of_memory(error);
    if (!peers)
        return inspect_files(chain, error);
    if (peers->rank == 0)
        return inspect_files(chain, error) || share(chain, peers, key, error) ? -1 : 0;
    if (share(chain, peers, key, error) || join_files(chain, error))
        return -1;
    /* One file shows at once whether this node sees the data at all. */
    return open_shard(chain, peers->rank % files, error) ? 0 : -1;
}

void pt_chain_free(struct pt_chain *chain)
{
    pt_source_free(&chain->source);
    free(chain->arrays);
    free(chain->starts);
}
