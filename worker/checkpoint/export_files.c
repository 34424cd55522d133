#include "worker/checkpoint/export_files.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "model/portable.h"
#include "worker/checkpoint/disk.h"

/* Servers such as vLLM find the class by this, and a config written by hand may lack it. */
static const char *const architectures[] = {
    [PT_LLAMA] = "LlamaForCausalLM",        [PT_MIXTRAL] = "MixtralForCausalLM",
    [PT_GPT2] = "GPT2LMHeadModel",          [PT_MISTRAL] = "MistralForCausalLM",
    [PT_QWEN2] = "Qwen2ForCausalLM",        [PT_QWEN3] = "Qwen3ForCausalLM",
    [PT_QWEN3_MOE] = "Qwen3MoeForCausalLM", [PT_DEEPSEEK_V3] = "DeepseekV3ForCausalLM",
};

int pt_export_write_json(const char *directory, const char *name, json_t *json,
                         struct pt_error *error)
{
    /* With the default of 17 digits, 1e-05 would become 1.0000000000000001e-5. */
    char *text = json_dumps(json, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    json_decref(json);
    if (!text)
        return pt_out_of_memory(error);
    size_t length = strlen(text);
    text[length] = '\n';
    int status = pt_disk_write(directory, name, text, length + 1, error);
    free(text);
    return status;
}

int pt_export_name_weights(struct pt_output *output, const char *directory, struct pt_error *error)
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

int pt_export_write_index(const struct pt_output *output, const char *directory,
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

int pt_export_write_config(const char *text, const struct pt_model *model, const char *directory,
                           struct pt_error *error)
{
    json_error_t problem;
    json_t *config = json_loads(text, 0, &problem);
    if (!config)
        return pt_refuse(error, "cannot export the model's config: line %d: %s; correct it there",
                         problem.line, problem.text);
    /* transformers has renamed the key, and each release reads its own. */
    json_t *changes = json_pack("{s:[s], s:s, s:s}", "architectures", architectures[model->family],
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
