#include "worker/data/text_key.h"

#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "common/arithmetic.h"
#include "worker/data/tokenize.h"
#include "worker/data/tokens.h"

enum { BLOCK_BYTES = 1 << 20, MOST_TOKENIZER_BYTES = 256 << 20 };

struct hasher {
    XXH3_state_t *state;
    char *block;
    uint64_t dates;
};

static void add_number(struct hasher *hasher, int64_t number)
{
    XXH3_128bits_update(hasher->state, &number, sizeof number);
}

static int add_file(struct hasher *hasher, const char *path, int64_t limit, struct pt_error *error)
{
    struct pt_file file;
    struct stat dated = {0};
    if (pt_file_open(path, O_RDONLY, &file, error))
        return -1;
    fstat(file.descriptor, &dated);
    hasher->dates = XXH3_64bits_withSeed(&dated.st_mtim, sizeof dated.st_mtim, hasher->dates);
    add_number(hasher, file.size);
    int status = 0;
    if (file.size > limit)
        status = pt_refuse(error, "%s has over %" PRId64 " bytes; fetch the model's own again",
                           path, limit);
    for (int64_t done = 0; !status && done < file.size; done += BLOCK_BYTES) {
        int64_t length = pt_min(BLOCK_BYTES, file.size - done);
        if (!(status = pt_file_read(&file, done, hasher->block, length, error)))
            XXH3_128bits_update(hasher->state, hasher->block, (size_t)length);
    }
    pt_file_close(&file);
    return status;
}

/* Only the ids that the tool reads, so that models of any shape share their tokens. */
static int add_config(struct hasher *hasher, const char *path, struct pt_error *error)
{
    char *text;
    if (pt_file_read_text(path, BLOCK_BYTES << 2, &text, error))
        return -1;
    json_t *config = json_loads(text, 0, NULL);
    json_t *ids = json_pack("[O?O?]", json_object_get(config, "bos_token_id"),
                            json_object_get(config, "eos_token_id"));
    char *part = config ? json_dumps(ids, 0) : NULL;
    XXH3_128bits_update(hasher->state, part ? part : text, strlen(part ? part : text) + 1);
    free(part);
    json_decref(ids);
    json_decref(config);
    free(text);
    return 0;
}

static int add_all(struct hasher *hasher, const struct pt_source *source, const char *model,
                   struct pt_error *error)
{
    /* MODEL_FILES of pentad_tokenize.py. */
    static const struct {
        const char *name;
        bool config;
    } files[] = {
        {"tokenizer.json", false},
        {"tokenizer_config.json", false},
        {"special_tokens_map.json", false},
        {"chat_template.jinja", false},
        {"config.json", true},
        {"generation_config.json", true},
    };
    char path[PATH_MAX];
    if (pt_tokenize_find_tool(path, error) || add_file(hasher, path, INT64_MAX, error))
        return -1;
    for (int i = 0; i < PT_COUNT(files); i++) {
        add_number(hasher, -1 - i);
        if (pt_path_format(path, error, "%s/%s", model, files[i].name))
            return -1;
        if (pt_path_exists(path) &&
            (files[i].config ? add_config(hasher, path, error)
                             : add_file(hasher, path, MOST_TOKENIZER_BYTES, error)))
            return -1;
    }
    for (int i = 0; i < source->count; i++) {
        add_number(hasher, pt_text_kind(source->paths[i]));
        if (add_file(hasher, source->paths[i], INT64_MAX, error))
            return -1;
    }
    return 0;
}

int pt_text_key_take(const struct pt_source *source, const char *model, struct pt_text_key *key,
                     struct pt_error *error)
{
    struct hasher hasher = {.state = XXH3_createState(), .block = malloc(BLOCK_BYTES)};
    int status = hasher.state && hasher.block && XXH3_128bits_reset(hasher.state) == XXH_OK
                     ? add_all(&hasher, source, model, error)
                     : pt_out_of_memory(error);
    if (!status) {
        XXH128_hash_t hash = XXH3_128bits_digest(hasher.state);
        snprintf(key->name, sizeof key->name, "%016" PRIx64 "%016" PRIx64, (uint64_t)hash.high64,
                 (uint64_t)hash.low64);
        key->dates = hasher.dates;
    }
    XXH3_freeState(hasher.state);
    free(hasher.block);
    return status;
}
