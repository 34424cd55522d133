/* transformers 5 saves a tokenizer_config.json that 4 refuses or misreads. Both read this one. */
#include "worker/checkpoint/export_files.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "worker/checkpoint/disk.h"

#define NAME "tokenizer_config.json"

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

int pt_export_adapt_tokenizer(const char *directory, struct pt_error *error)
{
    char path[PATH_MAX];
    if (pt_path_format(path, error, "%s/" NAME, directory))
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
            status = pt_export_write_json(directory, NAME, with_integers(config), error);
    }
    json_decref(config);
    return status;
}
