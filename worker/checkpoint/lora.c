#include "worker/checkpoint/lora.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/json.h"
#include "common/text.h"
#include "model/lora.h"

#define EXPERTS ".mlp.experts."

enum { CHUNK_ELEMENTS = 1 << 22 };

static bool adapts(const struct pt_model *model, const char *name)
{
    return model->lora.targets >> pt_linear_number(name) & 1;
}

static bool adapts_experts_inputs(const struct pt_model *model)
{
    return adapts(model, "experts.gate") || adapts(model, "experts.gate_up");
}

static int write_config(const struct pt_origin *origin, const char *directory,
                        struct pt_error *error)
{
    const struct pt_model *model = &origin->model;
    json_t *modules = json_array(), *parameters = json_array();
    for (int i = 0; i < PT_LINEARS; i++)
        if (*pt_lora_module_name(model, i))
            json_array_append_new(modules, json_string(pt_lora_module_name(model, i)));
    if (adapts_experts_inputs(model))
        json_array_append_new(parameters, json_string("mlp.experts.gate_up_proj"));
    if (adapts(model, "experts.down"))
        json_array_append_new(parameters, json_string("mlp.experts.down_proj"));
    double alpha = model->lora.alpha;
    json_t *config =
        json_pack("{s:s, s:s, s:o?, s:i, s:o, s:f, s:s, s:b, s:b, s:o}", "peft_type", "LORA",
                  "task_type", "CAUSAL_LM", "base_model_name_or_path",
                  json_string(origin->directory), "r", model->lora.rank, "lora_alpha",
                  alpha == (int)alpha ? json_integer((int)alpha) : json_real(alpha), "lora_dropout",
                  0.0, "bias", "none", "fan_in_fan_out", model->learned_positions, "inference_mode",
                  true, "target_modules", modules);
    if (json_array_size(parameters)) /* older releases of PEFT do not know the key */
        config = pt_json_set(config, "target_parameters", json_incref(parameters));
    json_decref(parameters);
    return pt_export_write_json(directory, "adapter_config.json", config, error);
}

static bool is_experts_b(const char *name)
{
    return strstr(name, EXPERTS) && strstr(name, ".lora_B.");
}

/* PEFT wraps the experts' module once for each of its parameters, down_proj outermost. */
static struct pt_stored_tensor as_peft_has_it(const struct pt_model *model,
                                              struct pt_stored_tensor tensor,
                                              char name[PT_TENSOR_NAME_SIZE])
{
    const char *experts = strstr(tensor.name, EXPERTS);
    if (!experts)
        return tensor;
    bool inner = strstr(experts, "gate_up_proj") && adapts(model, "experts.down");
    pt_append(name, PT_TENSOR_NAME_SIZE, "%.*s" EXPERTS "%s%s", (int)(experts - tensor.name),
              tensor.name, inner ? "base_layer." : "", strstr(experts, "lora_"));
    if (is_experts_b(tensor.name)) {
        tensor.rows /= pt_model_experts(model);
        tensor.cols *= pt_model_experts(model);
    }
    tensor.name = name;
    return tensor;
}

/* We stack the experts' Bs, and PEFT interleaves their columns. */
static int copy_factor(struct pt_safetensors *to, struct pt_safetensors *from, int index,
                       struct pt_error *error)
{
    const struct pt_stored_tensor *ours = pt_safetensors_tensor(from, index);
    const struct pt_stored_tensor *theirs = pt_safetensors_tensor(to, index);
    int64_t count = ours->rows * ours->cols, experts = theirs->cols / ours->cols;
    float *values = malloc(2 * count * sizeof *values);
    if (!values)
        return pt_out_of_memory(error);
    bool failed = pt_safetensors_read(
        from, index, &(struct pt_stored_box){0, ours->rows, 0, ours->cols}, values, error);
    for (int64_t i = 0; !failed && i < count; i++)
        values[count + i] = values[i % experts * (count / experts) + i / experts];
    failed = failed || pt_safetensors_write(
                           to, index, &(struct pt_stored_box){0, theirs->rows, 0, theirs->cols},
                           values + count, error);
    free(values);
    return failed ? -1 : 0;
}

static int write_factors(const struct pt_model *model, struct pt_safetensors *from,
                         const char *path, enum pt_dtype type, struct pt_error *error)
{
    int count = pt_safetensors_count(from);
    struct pt_stored_tensor *tensors = calloc(count, sizeof *tensors);
    char(*names)[PT_TENSOR_NAME_SIZE] = calloc(count, sizeof *names);
    struct pt_safetensors *to = NULL;
    bool failed = (!tensors || !names) && pt_out_of_memory(error);
    for (int i = 0; i < count && !failed; i++) {
        tensors[i] = as_peft_has_it(model, *pt_safetensors_tensor(from, i), names[i]);
        tensors[i].bf16 = type == PT_BF16;
    }
    failed = failed || pt_safetensors_open_output(path, tensors, count, true, &to, error);
    for (int i = 0; i < count && !failed; i++)
        failed = copy_factor(to, from, i, error);
    struct pt_error later;
    failed |= pt_safetensors_close(to, failed ? &later : error) != 0;
    free(tensors);
    free(names);
    return failed ? -1 : 0;
}

int pt_lora_write_adapter(const struct pt_origin *origin, const char *factors,
                          const char *directory, enum pt_dtype type, struct pt_error *error)
{
    char path[PATH_MAX];
    struct pt_safetensors *from = NULL;
    struct pt_error none; /* only files that were written can fail to close */
    bool failed = write_config(origin, directory, error) ||
                  pt_path_format(path, error, "%s/adapter_model.safetensors", directory) ||
                  pt_safetensors_open(factors, &from, error) ||
                  write_factors(&origin->model, from, path, type, error);
    pt_safetensors_close(from, &none);
    return failed ? -1 : 0;
}

int pt_lora_check_base(const struct pt_origin *origin, const struct pt_lineage *lineage,
                       struct pt_error *error)
{
    struct pt_import import;
    int status = pt_import_open(&import, &origin->model, origin->directory, error);
    bool untouched = !status && pt_import_stamp(&import) == lineage->stamp;
    pt_import_close(&import);
    if (status) {
        pt_error_prefix(error, "--merge needs the weights that the run began with, as --model");
        return -1;
    }
    if (untouched || pt_origin_digest_alone(&origin->model, origin->directory) == lineage->weights)
        return 0;
    return pt_refuse(error,
                     "the weights in %s are not those that the run began with; give those as "
                     "--model, or leave --merge out",
                     origin->directory);
}

struct merge {
    struct pt_output *output;
    struct pt_import base;
    struct pt_safetensors *factors;
    int turn, parts; /* this part takes the tensors at which the turn is 0 */
};

/* All of one of the tensor's factors. The caller frees it, even if this fails. */
static int read_factor(const struct merge *merge, struct pt_canonical tensor,
                       enum pt_lora_factor factor, float **values, struct pt_error *error)
{
    const struct pt_model *model = merge->output->model;
    int linear = pt_linear_number(tensor.name);
    while (factor == PT_LORA_A && model->lora.joined >> linear & 1)
        linear--;
    struct pt_parameter_spec parameter = {pt_linears[linear], tensor.shape.rows, tensor.shape.cols,
                                          .lora_rank = model->lora.rank};
    struct pt_canonical whole = pt_factor_of(&parameter, factor, tensor.layer, tensor.expert);
    struct pt_storage storage = pt_usual_storage_of(model, whole);
    struct pt_stored_box box = {storage.first_output, whole.shape.rows, 0, whole.shape.cols};
    *values = malloc(whole.shape.rows * whole.shape.cols * sizeof **values);
    if (!*values)
        return pt_out_of_memory(error);
    return pt_safetensors_read(merge->factors, pt_safetensors_find(merge->factors, storage.name),
                               &box, *values, error);
}

/* The update is summed apart, so that the weight is rounded once. */
static void add_update(const struct pt_lora *lora, const struct pt_segment *piece,
                       float *restrict values, const float *restrict a, const float *restrict b)
{
    enum { STRIP = 8 };
    float scale = (float)(lora->alpha / lora->rank);
    for (int64_t row = 0; row < piece->rows; row++, values += piece->cols) {
        const float *weights = b + (piece->first_row + row) * lora->rank;
        for (int64_t first = 0; first < piece->cols; first += STRIP) {
            float sums[STRIP] = {0};
            int64_t count = pt_min(STRIP, piece->cols - first);
            /* A loop of a constant length becomes vector code even at -O2. */
            for (int inner = 0; count == STRIP && inner < lora->rank; inner++)
                for (int i = 0; i < STRIP; i++)
                    sums[i] += weights[inner] * a[inner * piece->cols + first + i];
            for (int inner = 0; count < STRIP && inner < lora->rank; inner++)
                for (int i = 0; i < count; i++)
                    sums[i] += weights[inner] * a[inner * piece->cols + first + i];
            for (int i = 0; i < count; i++)
                values[first + i] += scale * sums[i];
        }
    }
}

static int merge_tensor(void *context, struct pt_canonical tensor, struct pt_error *error)
{
    struct merge *merge = context;
    const struct pt_model *model = merge->output->model;
    if (merge->turn++ % merge->parts)
        return 0;
    struct pt_shape shape = tensor.shape;
    int64_t rows = pt_min(pt_max(CHUNK_ELEMENTS / shape.cols, 1), shape.rows);
    float *a = NULL, *b = NULL, *values = malloc(rows * shape.cols * sizeof *values);
    if (!values)
        return pt_out_of_memory(error);
    bool adapted = !tensor.bias && pt_linear_number(tensor.name) >= 0 && adapts(model, tensor.name);
    bool failed = adapted && (read_factor(merge, tensor, PT_LORA_A, &a, error) ||
                              read_factor(merge, tensor, PT_LORA_B, &b, error));
    for (int64_t first = 0; first < shape.rows && !failed; first += rows) {
        struct pt_segment piece = {tensor, first, pt_min(rows, shape.rows - first),
                                   .cols = shape.cols};
        failed = pt_imported_weights(&merge->base, &piece, values, error);
        if (!failed && a && b)
            add_update(&model->lora, &piece, values, a, b);
        failed = failed || pt_output_write(merge->output, &piece, values, error);
    }
    free(values);
    free(a);
    free(b);
    return failed ? -1 : 0;
}

int pt_lora_merge(struct pt_output *output, const char *base, const char *factors, int part,
                  int parts, struct pt_error *error)
{
    struct merge merge = {output, .turn = parts - part, .parts = parts};
    struct pt_error none;
    bool failed = pt_import_open(&merge.base, output->model, base, error) ||
                  pt_safetensors_open(factors, &merge.factors, error) ||
                  pt_canonical_each(output->model, merge_tensor, &merge, error);
    pt_safetensors_close(merge.factors, &none);
    pt_import_close(&merge.base);
    return failed ? -1 : 0;
}
