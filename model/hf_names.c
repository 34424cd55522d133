#include "model/hf_names.h"

#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "model/family.h"

/* Llama's names, and those of whoever first had the rest. A family may list others. */
static const struct pt_hf_name usual_names[] = {
    {"embedding", "model.embed_tokens", false},
    {"attention.norm", "model.layers.#.input_layernorm", false},
    {"attention.query", "model.layers.#.self_attn.q_proj", false},
    {"attention.key", "model.layers.#.self_attn.k_proj", false},
    {"attention.value", "model.layers.#.self_attn.v_proj", false},
    {"attention.query_norm", "model.layers.#.self_attn.q_norm", false},
    {"attention.key_norm", "model.layers.#.self_attn.k_norm", false},
    {"attention.output", "model.layers.#.self_attn.o_proj", false},
    {"attention.sinks", "model.layers.#.self_attn.sinks", false},
    {"attention.query_down", "model.layers.#.self_attn.q_a_proj", false},
    {"attention.query_latent_norm", "model.layers.#.self_attn.q_a_layernorm", false},
    {"attention.query_up", "model.layers.#.self_attn.q_b_proj", false},
    {"attention.kv_down", "model.layers.#.self_attn.kv_a_proj_with_mqa", false},
    {"attention.kv_latent_norm", "model.layers.#.self_attn.kv_a_layernorm", false},
    {"attention.kv_up", "model.layers.#.self_attn.kv_b_proj", false},
    {"attention.post_norm", "model.layers.#.post_attention_layernorm", false},
    {"mlp.norm", "model.layers.#.post_attention_layernorm", false},
    {"mlp.post_norm", "model.layers.#.post_feedforward_layernorm", false},
    {"mlp.gate", "model.layers.#.mlp.gate_proj", false},
    {"mlp.up", "model.layers.#.mlp.up_proj", false},
    {"mlp.down", "model.layers.#.mlp.down_proj", false},
    {"experts.router", "model.layers.#.mlp.gate", false},
    {"experts.gate", "model.layers.#.mlp.experts.*.gate_proj", false},
    {"experts.up", "model.layers.#.mlp.experts.*.up_proj", false},
    {"experts.down", "model.layers.#.mlp.experts.*.down_proj", false},
    {"experts.balancing_bias", "model.layers.#.mlp.gate.e_score_correction_bias", false},
    {"shared.gate", "model.layers.#.mlp.shared_experts.gate_proj", false},
    {"shared.up", "model.layers.#.mlp.shared_experts.up_proj", false},
    {"shared.down", "model.layers.#.mlp.shared_experts.down_proj", false},
    {"head.norm", "model.norm", false},
    {"head", "lm_head", false},
    {0},
};

static const struct pt_hf_name fused_names[] = {
    {"experts.router", "model.layers.#.mlp.gate", false},
    {"experts.gate", "model.layers.#.mlp.experts.gate_up_proj", false},
    {"experts.up", "model.layers.#.mlp.experts.gate_up_proj", false},
    {"experts.down", "model.layers.#.mlp.experts.down_proj", false},
    {0},
};

/* `preferred` may be NULL. A tensor that no table lists goes by our own name. */
static struct pt_hf_name find(const struct pt_model *model, const struct pt_hf_name *preferred,
                              const char *ours)
{
    const struct pt_hf_name *const tables[] = {preferred, pt_family_of(model)->names, usual_names};
    for (int i = 0; i < PT_COUNT(tables); i++)
        for (const struct pt_hf_name *row = tables[i]; row && row->ours; row++)
            if (!strcmp(row->ours, ours))
                return *row;
    return (struct pt_hf_name){ours, ours, false};
}

static void spell(const char *pattern, struct pt_canonical tensor, struct pt_storage *storage)
{
    const char *dot = strchr(pattern, '.');
    storage->prefix_length = dot ? (int)(dot + 1 - pattern) : 0;
    while (*pattern) {
        int length = (int)strcspn(pattern, "#*");
        pt_append(storage->name, sizeof storage->name, "%.*s", length, pattern);
        pattern += length;
        if (*pattern)
            pt_append(storage->name, sizeof storage->name, "%d",
                      *pattern++ == '#' ? tensor.layer : tensor.expert);
    }
}

/* Widens the storage to all of the layer's tensors that share it. Returns the tensor's experts. */
static int concatenate(const struct pt_model *model, const struct pt_hf_name *preferred,
                       const char *theirs, const char *ours, struct pt_unit_spec unit,
                       struct pt_storage *storage)
{
    struct pt_parameter_spec slots[PT_UNIT_SLOTS];
    int experts = 0;
    pt_unit_declare(model, &unit, slots);
    storage->shape.rows = 0;
    for (const struct pt_parameter_spec *slot = slots; slot < slots + PT_UNIT_SLOTS; slot++) {
        if (!slot->rows || strcmp(find(model, preferred, slot->name).theirs, theirs) != 0)
            continue;
        if (!strcmp(slot->name, ours)) {
            storage->first_output = storage->shape.rows;
            experts = slot->experts;
        }
        storage->shape.rows += slot->rows;
    }
    return experts;
}

static struct pt_storage store_as(const struct pt_model *model, const struct pt_hf_name *preferred,
                                  struct pt_canonical tensor)
{
    struct pt_hf_name name = find(model, preferred, tensor.name);
    bool vector = tensor.bias || pt_is_vector(tensor.kind);
    struct pt_storage storage = {.dimensions = vector ? 1 : 2,
                                 .shape = tensor.shape,
                                 .transposed = vector || name.transposed};
    spell(name.theirs, tensor, &storage);
    int experts = strchr(name.theirs, '#')
                      ? concatenate(model, preferred, name.theirs, tensor.name,
                                    pt_model_unit(model, tensor.layer), &storage)
                      : 0;
    bool stacked = experts && !strchr(name.theirs, '*');
    if (storage.transposed)
        storage.shape = (struct pt_shape){storage.shape.cols, storage.shape.rows};
    if (stacked) {
        *(storage.transposed ? &storage.first_input : &storage.first_output) +=
            tensor.expert * storage.shape.rows;
        storage.shape.rows *= experts;
        storage.dimensions++;
        storage.stacked = experts;
    }
    /* What is not a module's weight or bias in PyTorch is a parameter of its own. */
    if (stacked || tensor.kind == PT_SCORE_OFFSET)
        pt_append(storage.name, sizeof storage.name, "%s", tensor.bias ? "_bias" : "");
    else
        pt_append(storage.name, sizeof storage.name, "%s", tensor.bias ? ".bias" : ".weight");
    return storage;
}

const char *pt_hf_module(const struct pt_model *model, const char *ours, bool fused)
{
    return find(model, fused ? fused_names : NULL, ours).theirs;
}

/* Matrices that are joined have one A, and their Bs are concatenated. */
static struct pt_storage store_factor(const struct pt_model *model, struct pt_canonical tensor)
{
    const char *module = pt_hf_module(model, tensor.name, true);
    struct pt_storage storage = {"base_model.model.", .dimensions = 2, .shape = tensor.shape};
    spell(module, tensor, &storage);
    pt_append(storage.name, sizeof storage.name, ".lora_%c.weight",
              tensor.factor == PT_LORA_A ? 'A' : 'B');
    if (!strchr(module, '#'))
        return storage;
    int experts = concatenate(model, fused_names, module, tensor.name,
                              pt_model_unit(model, tensor.layer), &storage);
    if (tensor.factor == PT_LORA_A)
        storage.shape = tensor.shape;
    storage.first_output += tensor.expert * storage.shape.rows;
    storage.shape.rows *= pt_max(experts, 1);
    return storage;
}

struct pt_storage pt_usual_storage_of(const struct pt_model *model, struct pt_canonical tensor)
{
    return tensor.factor ? store_factor(model, tensor) : store_as(model, NULL, tensor);
}

struct pt_storage pt_fused_storage_of(const struct pt_model *model, struct pt_canonical tensor)
{
    return store_as(model, fused_names, tensor);
}

const char *pt_model_architecture(const struct pt_model *model)
{
    return pt_family_of(model)->architecture;
}
