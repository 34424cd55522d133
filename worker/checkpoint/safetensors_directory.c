/* Finds the weights in a Hugging Face directory. */
#include "worker/checkpoint/safetensors.h"

#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/json_size.h"

#define SINGLE_NAME "model.safetensors"
#define INDEX_NAME "model.safetensors.index.json"

/* One line of the index: `tensor` is in the file `shard`. `loaded` has a key for each so far. */
static int load_mapping(struct pt_safetensors *files, json_t *loaded, const char *directory,
                        const char *tensor, const char *shard, struct pt_error *error)
{
    /* A shard may still be a symbolic link, as in Hugging Face's cache. */
    if (!shard || !*shard || strchr(shard, '/') || !strcmp(shard, ".."))
        return pt_refuse(error,
                         "%s/" INDEX_NAME " puts tensor %s in \"%s\"; it must name a file in the "
                         "same directory",
                         directory, tensor, shard ? shard : "");
    char path[PATH_MAX];
    if (pt_path_format(path, error, "%s/%s", directory, shard))
        return -1;
    if (!json_object_get(loaded, shard)) {
        if (!pt_path_exists(path))
            return pt_refuse(error,
                             "%s lacks the shard %s, which its index lists; finish the download",
                             directory, shard);
        if (pt_safetensors_load_shard(files, path, error))
            return -1;
        if (json_object_set_new(loaded, shard, json_true()))
            return pt_out_of_memory(error);
    }
    if (pt_safetensors_find(files, tensor) < 0)
        return pt_refuse(error,
                         "%s lacks tensor %s, which the index puts there; download the index and "
                         "the shards from one revision",
                         path, tensor);
    return 0;
}

static int load_index(struct pt_safetensors *files, const char *directory, const char *path,
                      struct pt_error *error)
{
    char *text;
    if (pt_json_read_text(path, PT_SAFETENSORS_MAX_HEADER, PT_SAFETENSORS_MAX_VALUES, &text, error))
        return -1;
    json_error_t problem;
    json_t *index = json_loads(text, 0, &problem);
    free(text);
    if (!index)
        return pt_refuse(error, "%s: line %d: %s; download or copy it again", path, problem.line,
                         problem.text);
    json_t *map = json_object_get(index, "weight_map"), *loaded = json_object();
    int result = 0;
    if (!json_object_size(map))
        result = pt_refuse(error, "%s has no weight_map; download or copy it again", path);
    for (void *i = json_object_iter(map); i && !result; i = json_object_iter_next(map, i))
        result = load_mapping(files, loaded, directory, json_object_iter_key(i),
                              json_string_value(json_object_iter_value(i)), error);
    json_decref(loaded);
    json_decref(index);
    return result;
}

static int explain_absence(const char *directory, struct pt_error *error)
{
    static const char *const others[] = {"pytorch_model.bin", "pytorch_model.bin.index.json",
                                         "tf_model.h5", "flax_model.msgpack"};
    char path[PATH_MAX];
    for (int i = 0; i < PT_COUNT(others); i++) {
        if (pt_path_format(path, error, "%s/%s", directory, others[i]))
            return -1;
        if (pt_path_exists(path))
            return pt_refuse(error,
                             "%s has %s but no safetensors weights; load it in transformers and "
                             "call save_pretrained with a new directory",
                             directory, others[i]);
    }
    return pt_refuse(error,
                     "%s has neither " SINGLE_NAME " nor " INDEX_NAME "; download the weights, or "
                     "name its config.json to start from scratch, with random weights",
                     directory);
}

static int load_directory(struct pt_safetensors *files, const char *directory,
                          struct pt_error *error)
{
    char single[PATH_MAX], index[PATH_MAX];
    if (pt_path_format(single, error, "%s/" SINGLE_NAME, directory) ||
        pt_path_format(index, error, "%s/" INDEX_NAME, directory))
        return -1;
    if (pt_path_exists(single))
        return pt_safetensors_load_shard(files, single, error);
    if (pt_path_exists(index))
        return load_index(files, directory, index, error);
    return explain_absence(directory, error);
}

int pt_safetensors_open(const char *path, struct pt_safetensors **files, struct pt_error *error)
{
    *files = pt_safetensors_new();
    if (!*files)
        return pt_out_of_memory(error);
    int result = pt_path_is_directory(path) ? load_directory(*files, path, error)
                                            : pt_safetensors_load_shard(*files, path, error);
    if (!result)
        result = pt_safetensors_unwrap_names(*files, error);
    if (result) {
        pt_safetensors_close(*files, error);
        *files = NULL;
    }
    return result;
}
