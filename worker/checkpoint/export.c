#include "worker/checkpoint/export.h"

#include <jansson.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/disk.h"
#include "model/hf_names.h"
#include "model/portable.h"
#include "worker/checkpoint/disk_space.h"
#include "worker/checkpoint/export_directory.h"
#include "worker/checkpoint/origin.h"
#include "worker/checkpoint/output.h"

#define TOKENIZER_CONFIG "tokenizer_config.json"

enum {
    DEFAULT_FILE_MEGABYTES = 5000,
    CHUNK_ELEMENTS = 1 << 22, /* read from a checkpoint at a time */
};

static int name_weights(struct pt_output *output, const char *directory, struct pt_error *error)
{
    int count = output->file_count;
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX], part[32] = "";
        if (count > 1)
            snprintf(part, sizeof part, "-%05d-of-%05d", i + 1, count);
        if (pt_path_format(path, error, "%s/model%s.safetensors", directory, part))
            return -1;
        output->files[i].path = strdup(path);
        if (!output->files[i].path)
            return pt_out_of_memory(error);
    }
    return 0;
}

static int write_index(const struct pt_output *output, const char *directory,
                       struct pt_error *error)
{
    if (output->file_count == 1)
        return 0;
    json_t *map = json_object();
    for (int i = 0; i < output->file_count; i++) {
        const struct pt_output_file *file = &output->files[i];
        for (int j = file->first; j < file->first + file->count; j++) {
            if (json_object_set_new(map, output->tensors[j].name,
                                    json_string(strrchr(file->path, '/') + 1))) {
                json_decref(map);
                return pt_out_of_memory(error);
            }
        }
    }
    json_t *index = json_pack("{s:{s:I}, s:o}", "metadata", "total_size", (json_int_t)output->bytes,
                              "weight_map", map);
    return pt_export_write_json(directory, "model.safetensors.index.json", index, error);
}

/* The config that `text` holds and `model` was read from, with the type that an export stores. */
static int write_config(const char *text, const struct pt_model *model, const char *directory,
                        struct pt_error *error)
{
    json_error_t problem;
    json_t *config = json_loads(text, 0, &problem);
    if (!config)
        return pt_refuse(error, "cannot export the model's config: line %d: %s; correct it there",
                         problem.line, problem.text);
    /* Servers such as vLLM find the class by "architectures", which a config written by hand may
     * lack. transformers has renamed the type's key, and each release reads its own. */
    json_t *changes = json_pack("{s:[s], s:s, s:s}", "architectures", pt_model_architecture(model),
                                "dtype", "float32", "torch_dtype", "float32");
    /* These name files that an export does not have. */
    json_object_del(config, "auto_map");
    json_object_del(config, "transformers_weights");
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

struct export_draft {
    const struct pt_export *export;
    struct pt_export_directory directory;
    struct pt_output output;
};

static struct export_draft describe(const struct pt_export *export,
                                    const struct pt_manifest *manifest, const char *checkpoints)
{
    struct pt_receipt receipt = {
        .step = manifest->position.step,
        .run = manifest->lineage.run,
        .owner = pt_lineage_owner(&manifest->lineage, checkpoints),
    };
    if (manifest->format > 1)
        receipt.bytes = manifest->byte_sources ? PT_BYTES_YES : PT_BYTES_NO;
    return (struct export_draft){.export = export,
                                 .directory = {.given = export->path, .receipt = receipt}};
}

/* The partial directory, with all that does not depend on the weights. */
static int begin(struct export_draft *draft, struct pt_error *error)
{
    const struct pt_origin *origin = draft->export->origin;
    const char *partial = draft->directory.partial;
    bool failed = pt_export_directory_begin(&draft->directory, error) ||
                  write_config(origin->config, &origin->model, partial, error) ||
                  pt_companions_write(&origin->companions, partial, error) ||
                  adapt_tokenizer(partial, error);
    return failed ? -1 : 0;
}

static int plan(struct export_draft *draft, struct pt_error *error)
{
    int64_t megabytes = draft->export->file_megabytes;
    if (pt_output_plan(&draft->output, &draft->export->origin->model,
                       (megabytes ? megabytes : DEFAULT_FILE_MEGABYTES) * 1000000, error))
        return -1;
    return name_weights(&draft->output, draft->directory.partial, error);
}

static int create(struct export_draft *draft, struct pt_error *error)
{
    bool failed = begin(draft, error) || plan(draft, error) ||
                  pt_output_create(&draft->output, error) ||
                  write_index(&draft->output, draft->directory.partial, error);
    return failed ? -1 : 0;
}

static int commit(const struct export_draft *draft, struct pt_error *error)
{
    if (pt_export_directory_commit(&draft->directory, draft->export->tell, error))
        return -1;
    PT_TELL(draft->export->tell, "exported the weights after step %lld to %s",
            (long long)draft->directory.receipt.step, draft->export->path);
    return 0;
}

/* It would be set aside with the rest, or be in the way of a job that is requeued. */
static int check_outside(const struct export_draft *draft, const char *option, const char *given,
                         struct pt_error *error)
{
    const char *export = draft->directory.path;
    char path[PATH_MAX];
    if (!given)
        return 0;
    if (pt_disk_resolve(given, path, error))
        return -1;
    size_t length = strlen(export);
    if (strncmp(path, export, length) != 0 || (path[length] && path[length] != '/'))
        return 0;
    return pt_refuse(error, "%s %s lies in --export %s; give the export a directory of its own",
                     option, given, draft->export->path);
}

/* Before any work is done for it. */
static int check(struct export_draft *draft, bool again, struct pt_error *error)
{
    const struct pt_export *export = draft->export;
    bool failed = pt_disk_space_check_export(export->path, export->origin, error) ||
                  begin(draft, error) ||
                  check_outside(draft, "--checkpoint", export->checkpoints, error) ||
                  check_outside(draft, "--metrics", export->metrics, error) ||
                  (!again && pt_export_directory_check(&draft->directory, error));
    pt_export_directory_abandon(&draft->directory);
    return failed ? -1 : 0;
}

int pt_export_check(const struct pt_export *export, const struct pt_manifest *now, bool again,
                    struct pt_error *error)
{
    struct export_draft draft = describe(export, now, export->checkpoints);
    return check(&draft, again && pt_path_is_directory(export->path), error);
}

int pt_export_trained(const struct pt_export *export, const struct pt_manifest *now,
                      const struct pt_optimizer *optimizer, struct pt_agreement *agreement,
                      struct pt_error *error)
{
    bool first = agreement->job->rank == 0;
    struct export_draft draft = describe(export, now, export->checkpoints);
    bool failed = pt_agree(agreement, first && create(&draft, error), error) ||
                  pt_broadcast(&agreement->job->rendezvous, "export", "path",
                               draft.directory.partial, PATH_MAX, error) ||
                  (!first && plan(&draft, error)) ||
                  pt_output_write_owned(&draft.output, optimizer->replica, optimizer, error);
    if (pt_agree(agreement, pt_output_close(&draft.output, failed ? -1 : 0, error), error)) {
        if (first)
            pt_export_directory_abandon(&draft.directory);
        return -1;
    }
    return pt_agree(agreement, first && commit(&draft, error), error);
}

struct transfer {
    struct pt_checkpoint *from;
    struct pt_output *to;
};

static int transfer_tensor(void *context, struct pt_canonical tensor, struct pt_error *error)
{
    const struct transfer *transfer = context;
    struct pt_shape shape = tensor.shape;
    int64_t rows = pt_min(pt_max(CHUNK_ELEMENTS / shape.cols, 1), shape.rows);
    float *values = malloc(rows * shape.cols * sizeof *values);
    if (!values)
        return pt_out_of_memory(error);
    bool failed = false;
    for (int64_t first = 0; first < shape.rows && !failed; first += rows) {
        struct pt_segment piece = {.tensor = tensor,
                                   .first_row = first,
                                   .rows = pt_min(rows, shape.rows - first),
                                   .cols = shape.cols};
        failed = pt_checkpoint_read(transfer->from, &piece, values, error) ||
                 pt_output_write(transfer->to, &piece, values, error);
    }
    free(values);
    return failed ? -1 : 0;
}

int pt_export_checkpoint(const struct pt_export *export, struct pt_checkpoint *checkpoint,
                         struct pt_error *error)
{
    char above[PATH_MAX];
    if (pt_path_format(above, error, "%s/..", checkpoint->path))
        return -1;
    struct export_draft draft = describe(export, &checkpoint->manifest, above);
    struct transfer transfer = {checkpoint, &draft.output};
    checkpoint->reading = PT_STATE_MASTER;
    bool failed = check(&draft, false, error) || create(&draft, error) ||
                  pt_checkpoint_each(checkpoint, transfer_tensor, &transfer, error);
    if (!pt_output_close(&draft.output, failed ? -1 : 0, error))
        return commit(&draft, error);
    pt_export_directory_abandon(&draft.directory);
    return -1;
}
