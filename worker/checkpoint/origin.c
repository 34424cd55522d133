#include "worker/checkpoint/origin.h"

#include <fcntl.h>
#include <libgen.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/disk.h"
#include "common/json.h"
#include "model/hf_names.h"
#include "model/portable.h"
#include "worker/parallel/agreement.h"

#define TOKENIZER_CONFIG "tokenizer_config.json"

enum { MAX_COMPANION_BYTES = 256 << 20 };

/* By name, since a model's directory may also hold older weights in any format. */
static const char *const names[] = {
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "generation_config.json",
    "merges.txt",
    "special_tokens_map.json",
    "tekken.json",
    "tiktoken.model",
    "tokenization_kimi.py",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer.model.v1",
    "tokenizer.model.v3",
    "tokenizer.model.v7",
    "tokenizer_config.json",
    "vocab.json",
    "vocab.txt",
};
_Static_assert(PT_COUNT(names) <= PT_MOST_COMPANIONS, "each name has a place");

static void add(struct pt_companions *companions, int index, void *bytes, int64_t size)
{
    uint64_t seed = pt_checksum(names[index], (int64_t)strlen(names[index]), 0);
    companions->files[index].bytes = bytes;
    companions->files[index].size = size;
    companions->checksum += pt_checksum(bytes, size, seed);
    companions->size += size;
}

static int read_companion(struct pt_companions *companions, int index, const char *path,
                          struct pt_error *error)
{
    struct pt_file file;
    void *bytes = NULL;
    bool failed = pt_file_open(path, O_RDONLY, &file, error) ||
                  pt_file_read_all(&file, MAX_COMPANION_BYTES, &bytes, error);
    if (failed)
        free(bytes);
    else
        add(companions, index, bytes, file.size);
    pt_file_close(&file);
    return failed ? -1 : 0;
}

int pt_companions_read(struct pt_companions *companions, const char *directory,
                       struct pt_error *error)
{
    pt_companions_free(companions);
    for (int i = 0; i < PT_COUNT(names) && *directory; i++) {
        char path[PATH_MAX];
        if (pt_path_format(path, error, "%s/%s", directory, names[i]) ||
            (pt_path_exists(path) && read_companion(companions, i, path, error)))
            return -1;
    }
    return 0;
}

int pt_companions_write(const struct pt_companions *companions, const char *directory,
                        struct pt_error *error)
{
    for (int i = 0; i < PT_COUNT(names); i++) {
        const void *bytes = companions->files[i].bytes;
        if (bytes && pt_disk_write(directory, names[i], bytes, companions->files[i].size, error))
            return -1;
    }
    return 0;
}

void pt_companions_fill(struct pt_companions *companions, struct pt_companions *others)
{
    for (int i = 0; i < PT_COUNT(names); i++) {
        if (companions->files[i].bytes || !others->files[i].bytes)
            continue;
        add(companions, i, others->files[i].bytes, others->files[i].size);
        others->files[i].bytes = NULL;
    }
    pt_companions_free(others);
}

void pt_companions_free(struct pt_companions *companions)
{
    for (int i = 0; i < PT_COUNT(names); i++)
        free(companions->files[i].bytes);
    *companions = (struct pt_companions){0};
}

void pt_origin_find_directory(const char *model, char directory[PATH_MAX])
{
    char copy[PATH_MAX];
    const char *slash = strrchr(model, '/');
    bool is_config = !strcmp(slash ? slash + 1 : model, PT_CONFIG_FILE);
    snprintf(copy, sizeof copy, "%s", model);
    snprintf(directory, PATH_MAX, "%s",
             pt_path_is_directory(model) ? model
             : is_config                 ? dirname(copy)
                                         : "");
}

int pt_origin_read(struct pt_origin *origin, const char *model, struct pt_error *error)
{
    char path[PATH_MAX];
    *origin = (struct pt_origin){0};
    /* The name goes before links are followed: Hugging Face's cache keeps each file elsewhere. */
    pt_origin_find_directory(model, path);
    if (!realpath(path, origin->directory))
        *origin->directory = '\0';
    /* The first read is for its refusals. The model must be that of the very text that is kept. */
    if (pt_model_read(model, &origin->model, error) ||
        pt_path_format(path, error, "%s%s", model,
                       pt_path_is_directory(model) ? "/" PT_CONFIG_FILE : "") ||
        pt_model_read_text(path, &origin->config, error) ||
        pt_model_parse(origin->config, path, &origin->model, error))
        return -1;
    return pt_companions_read(&origin->companions, origin->directory, error);
}

void pt_origin_free(struct pt_origin *origin)
{
    free(origin->config);
    origin->config = NULL;
    pt_companions_free(&origin->companions);
}

int pt_origin_untie(struct pt_origin *origin, struct pt_error *error)
{
    json_error_t problem;
    json_t *config = json_loads(origin->config, 0, &problem);
    if (!config)
        return pt_refuse(error, "line %d of the config: %s; correct it there", problem.line,
                         problem.text);
    bool failed = json_object_set_new(config, "tie_word_embeddings", json_false());
    char *text = failed ? NULL : json_dumps(config, JSON_INDENT(2));
    json_decref(config);
    if (!text)
        return pt_out_of_memory(error);
    free(origin->config);
    origin->config = text;
    origin->model.tied = false;
    return 0;
}

int pt_origin_untie_like(struct pt_origin *origin, const struct pt_checkpoint *then,
                         struct pt_error *error)
{
    bool untied = origin->model.tied && !then->model.tied && then->manifest.lineage.weights;
    return untied ? pt_origin_untie(origin, error) : 0;
}

int pt_origin_compare_configs(const struct pt_origin *origin, const struct pt_checkpoint *then,
                              struct pt_error *changes, struct pt_error *error)
{
    if (pt_model_compare(&origin->model, &then->model, error))
        return -1;
    *changes->message = '\0';
    pt_model_differences(&then->model, &origin->model, changes->message, sizeof changes->message);
    return 0;
}

int pt_origin_digest(const struct pt_import *import, const struct pt_job *job, uint64_t *digest,
                     struct pt_error *error)
{
    if (pt_import_digest(import, job->rank, job->spec.world, digest, error) ||
        pt_store_put(job->store, pt_numbered_key("digest", job->rank).text, digest, sizeof *digest,
                     error))
        return -1;
    for (int rank = 1; job->rank == 0 && rank < job->spec.world; rank++) {
        uint64_t part;
        if (pt_store_get(job->store, pt_numbered_key("digest", rank).text, &part, sizeof part,
                         error))
            return -1;
        *digest += part;
    }
    *digest |= 1;
    return 0;
}

uint64_t pt_origin_digest_alone(const struct pt_model *model, const char *directory)
{
    struct pt_import import;
    struct pt_error none;
    uint64_t digest = 0;
    bool failed = pt_import_open(&import, model, directory, &none) ||
                  pt_import_digest(&import, 0, 1, &digest, &none);
    pt_import_close(&import);
    return failed ? 0 : digest | 1;
}

/* Format 1 has only the model's directory, which a run from a config.json has too. */
uint64_t pt_origin_first_weights(const struct pt_checkpoint *then, const struct pt_origin *origin,
                                 uint64_t now)
{
    const char *directory = then->manifest.model_path;
    if (then->manifest.format > 1 || !*directory || !now)
        return then->manifest.lineage.weights;
    uint64_t there =
        strcmp(directory, origin->directory) ? pt_origin_digest_alone(&then->model, directory) : 0;
    return there ? there : now;
}

int pt_export_write_json(const char *directory, const char *name, json_t *json,
                         struct pt_error *error)
{
    /* With the default of 17 digits, 1e-05 would become 1.0000000000000001e-5. */
    char *text = pt_json_format(json, JSON_INDENT(2) | JSON_REAL_PRECISION(15), error);
    int status = text ? pt_disk_write(directory, name, text, strlen(text), error) : -1;
    free(text);
    return status;
}

/* With the type that an export stores. */
static int write_config(const struct pt_origin *origin, const char *directory,
                        struct pt_error *error)
{
    const struct pt_model *model = &origin->model;
    const char *type = pt_dtypes[pt_origin_export_dtype(origin)].torch_name;
    json_error_t problem;
    json_t *config = json_loads(origin->config, 0, &problem);
    if (!config)
        return pt_refuse(error, "cannot export the model's config: line %d: %s; correct it there",
                         problem.line, problem.text);
    /* Servers such as vLLM find the class by "architectures", which a config written by hand may
     * lack. transformers has renamed the type's key, and each release reads its own. */
    json_t *changes = json_pack("{s:[s], s:s, s:s}", "architectures", pt_model_architecture(model),
                                "dtype", type, "torch_dtype", type);
    /* transformers knows Kimi K2's own type only from the code that auto_map names. */
    if (!strcmp(pt_model_type(model), "kimi_k2"))
        changes = pt_json_set(changes, "model_type", json_string("deepseek_v3"));
    /* These name files that an export does not have. */
    json_object_del(config, "auto_map");
    json_object_del(config, "transformers_weights");
    json_object_del(config, "quantization_config"); /* its weights are plain */
    if (json_object_update_new(config, changes) ? pt_out_of_memory(error)
                                                : pt_config_make_portable(config, model, error)) {
        json_decref(config);
        return -1;
    }
    return pt_export_write_json(directory, "config.json", config, error);
}

static bool says(const json_t *config, const char *key, const char *expected)
{
    const char *text = json_string_value(json_object_get(config, key));
    return text && !strcmp(text, expected);
}

/* To 4, extra_special_tokens is an object of named tokens. 5 takes the older key for a list. */
static bool has_token_list(const json_t *config)
{
    return json_is_array(json_object_get(config, "extra_special_tokens"));
}

static int rename_special_tokens(json_t *config)
{
    return has_token_list(config) &&
           (json_object_set(config, "additional_special_tokens",
                            json_object_get(config, "extra_special_tokens")) ||
            json_object_del(config, "extra_special_tokens"));
}

/*
 * 4 has no TokenizersBackend, and its LlamaTokenizer takes BOS and EOS from keys that 5 no longer
 * saves. The generic class follows tokenizer.json in both.
 */
static bool needs_generic_class(const json_t *config)
{
    return says(config, "tokenizer_class", "TokenizersBackend") ||
           (says(config, "tokenizer_class", "LlamaTokenizer") &&
            says(config, "backend", "tokenizers"));
}

static int rename_class(json_t *config)
{
    if (!needs_generic_class(config))
        return 0;
    /* The old class's defaults. Without the first, 4 adds inputs that generate() refuses. */
    const char *side = says(config, "tokenizer_class", "LlamaTokenizer") ? "left" : NULL;
    json_t *defaults = json_pack("{s:[s, s], s:s*}", "model_input_names", "input_ids",
                                 "attention_mask", "padding_side", side);
    return json_object_update_missing_new(config, defaults) ||
           json_object_set_new(config, "tokenizer_class", json_string("PreTrainedTokenizerFast"));
}

/* Returns a new reference. The file has no reals of its own that are whole. */
static json_t *with_integers(json_t *value)
{
    double number = json_real_value(value);
    if (json_is_real(value) && fabs(number) < 0x1p53 && number == (double)(json_int_t)number)
        return json_integer((json_int_t)number);
    for (void *i = json_object_iter(value); i; i = json_object_iter_next(value, i))
        json_object_iter_set_new(value, i, with_integers(json_object_iter_value(i)));
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_set_new(value, i, with_integers(json_array_get(value, i)));
    return json_incref(value);
}

/* transformers 5 saves a tokenizer_config.json that 4 refuses or misreads. Both read this one. */
static int adapt_tokenizer(const char *directory, struct pt_error *error)
{
    char path[PATH_MAX];
    if (pt_path_format(path, error, "%s/" TOKENIZER_CONFIG, directory))
        return -1;
    /* model_max_length is often 1e30 written out in full, which no integer of ours holds. */
    json_t *config = json_load_file(path, JSON_DECODE_INT_AS_REAL, NULL);
    int status = 0;
    if (has_token_list(config) || needs_generic_class(config)) {
        if (rename_special_tokens(config) || rename_class(config))
            status = pt_out_of_memory(error);
        else if (unlink(path))
            status = pt_disk_fail("replace", path, error);
        else
            status =
                pt_export_write_json(directory, TOKENIZER_CONFIG, with_integers(config), error);
    }
    json_decref(config);
    return status;
}

int pt_origin_export(const struct pt_origin *origin, const char *directory, struct pt_error *error)
{
    if ((pt_origin_exports_model(origin) && write_config(origin, directory, error)) ||
        pt_companions_write(&origin->companions, directory, error))
        return -1;
    return adapt_tokenizer(directory, error);
}
