#include "worker/data/chain.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "worker/data/conversations.h"
#include "worker/parallel/agreement.h"

enum { MOST_ANCHORS = 32 };

/* Checkpoints store the digest, so these two never change. */
enum { PROBES = 16, PROBE_TOKENS = 64 };

struct pt_fingerprint *pt_chain_fingerprints(const struct pt_chain *chain, int index)
{
    return chain->fingerprints + (ptrdiff_t)index * PT_FINGERPRINTS;
}

/* Holds the deepest directory that has all the files. */
static void hold_directory(struct pt_chain *chain)
{
    char *const *paths = chain->source.paths;
    char directory[PATH_MAX];
    size_t shared = strlen(paths[0]);
    for (int i = 0; i < chain->source.count; i++)
        while (shared > 0 &&
               (paths[0][shared - 1] != '/' || strncmp(paths[i], paths[0], shared) != 0))
            shared--;
    if (shared == 0 || chain->files->anchors == MOST_ANCHORS)
        return;
    snprintf(directory, sizeof directory, "%.*s", (int)shared, paths[0]);
    chain->shared = shared;
    chain->anchor = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    chain->anchored = chain->anchor >= 0;
    chain->files->anchors += chain->anchored;
}

/* False unless the file's directory has moved, with the file in it. */
static bool follow_move(const struct pt_chain *chain, int index, char path[PATH_MAX])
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
const struct pt_tokens *pt_chain_open_shard(const struct pt_chain *chain, int index,
                                            struct pt_error *error)
{
    int64_t shard = chain->first_shard + index;
    struct pt_tokens *tokens = &chain->files->slots[shard % PT_OPEN_SHARDS].tokens;
    int64_t *held = &chain->files->slots[shard % PT_OPEN_SHARDS].shard;
    if (tokens->file.path && *held == shard)
        return tokens;
    pt_tokens_close(tokens);
    *held = shard;
    const struct pt_token_array *array = &chain->arrays[index];
    const struct pt_fingerprint *fingerprints = pt_chain_fingerprints(chain, index);
    char moved[PATH_MAX];
    if (pt_tokens_open(chain->source.paths[index], array, fingerprints, chain->documents, tokens,
                       error) &&
        (!follow_move(chain, index, moved) ||
         pt_tokens_open(moved, array, fingerprints, chain->documents, tokens, error)))
        return NULL;
    return tokens;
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

int pt_chain_read(const struct pt_chain *chain, enum pt_chain_values what, int64_t first,
                  int64_t count, int vocabulary, int32_t *values, struct pt_error *error)
{
    for (int64_t at = first, end = first + count; at < end;) {
        int index = shard_of(chain, at);
        int64_t start = at - chain->starts[index];
        int64_t length = pt_min(end, chain->starts[index + 1]) - at;
        int32_t *to = values + (at - first);
        const struct pt_tokens *tokens = pt_chain_open_shard(chain, index, error);
        if (!tokens)
            return -1;
        const struct pt_file *files[] = {[PT_CHAIN_TOKENS] = &tokens->file,
                                         [PT_CHAIN_POSITIONS] = &tokens->index.file,
                                         [PT_CHAIN_MASK] = &tokens->mask};
        int status =
            what == PT_CHAIN_TOKENS ? pt_tokens_read(tokens, start, length, vocabulary, to, error)
            : what == PT_CHAIN_MASK ? pt_conversations_read_mask(tokens, start, length, to, error)
                                    : pt_megatron_read_positions(tokens, start, length, to, error);
        /* After a failure too, of which a change is the better explanation. */
        if (pt_fingerprint_check(files[what],
                                 pt_chain_fingerprints(chain, index) + (what != PT_CHAIN_TOKENS),
                                 chain->files->began, error) ||
            status)
            return -1;
        at += length;
    }
    return 0;
}

static int join_files(struct pt_chain *chain, struct pt_error *error)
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
static int take_digest(struct pt_chain *chain, struct pt_error *error)
{
    int64_t length = pt_min(PROBE_TOKENS, chain->tokens);
    chain->digest = pt_mix64((uint64_t)chain->tokens);
    for (int probe = 0; probe < PROBES; probe++) {
        int32_t values[PROBE_TOKENS] = {0};
        int64_t first = (chain->tokens - length) * probe / (PROBES - 1);
        if (pt_chain_read(chain, PT_CHAIN_TOKENS, first, length, 0, values, error))
            return -1;
        for (int i = 0; i < length; i++)
            chain->digest = pt_mix64(chain->digest ^ (uint32_t)values[i]);
    }
    return 0;
}

static int inspect_files(struct pt_chain *chain, struct pt_token_survey survey,
                         struct pt_error *error)
{
    survey.documents = chain->documents;
    for (int i = 0; i < chain->source.count; i++) {
        survey.fingerprints = pt_chain_fingerprints(chain, i);
        if (pt_tokens_describe(chain->source.paths[i], &survey, &chain->arrays[i], error) ||
            (chain->documents && !pt_chain_open_shard(chain, i, error)))
            return -1;
    }
    return join_files(chain, error) || take_digest(chain, error) ? -1 : 0;
}

/* The paths stay each rank's own, so the nodes may keep their copies in different places. */
static int share(struct pt_chain *chain, const struct pt_rendezvous *peers, const char *key,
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

int pt_chain_survey(struct pt_chain *chain, struct pt_token_survey survey,
                    const struct pt_rendezvous *peers, const char *key, struct pt_error *error)
{
    int files = chain->source.count;
    chain->first_shard = chain->files->numbered;
    chain->files->numbered += files;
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
    return pt_chain_open_shard(chain, peers->rank % files, error) ? 0 : -1;
}

void pt_chain_free(struct pt_chain *chain)
{
    if (chain->anchored)
        close(chain->anchor);
    pt_source_free(&chain->source);
    pt_packing_free(&chain->packing);
    free(chain->arrays);
    free(chain->fingerprints);
    free(chain->starts);
}
