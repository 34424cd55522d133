#include "model/tensors.h"

#include <string.h>

#include "common/arithmetic.h"
#include "model/modules/attention.h"
#include "model/modules/embedding.h"
#include "model/modules/mlp.h"

const struct pt_module *const pt_modules[PT_MODULE_TYPES] = {
    [PT_EMBEDDING] = &pt_embedding_module,
    [PT_GQA] = &pt_gqa_module,
    [PT_MLA] = &pt_mla_module,
    [PT_MLP] = &pt_mlp_module,
    [PT_MOE] = &pt_moe_module,
    [PT_HEAD] = &pt_head_module,
    [PT_DELTA_NET] = &pt_delta_net_module,
};

struct pt_unit_spec pt_model_distinct_unit(const struct pt_model *model, int index)
{
    if (index > model->variants)
        return (struct pt_unit_spec){
            .module_count = 1, .modules = {index == model->variants + 1 ? PT_EMBEDDING : PT_HEAD}};
    const struct pt_layer_spec *layer = &model->specs[index];
    enum pt_module_type attention = layer->attention.latent.kv_rank ? PT_MLA : PT_GQA;
    return (struct pt_unit_spec){
        .spec = index,
        .module_count = 2,
        .modules = {layer->attention.linear ? PT_DELTA_NET : attention,
                    layer->mlp.experts ? PT_MOE : PT_MLP},
    };
}

struct pt_unit_spec pt_model_unit(const struct pt_model *model, int position)
{
    if (position < 0 || position == model->layers)
        return pt_model_distinct_unit(model, model->variants + (position < 0 ? 1 : 2));
    struct pt_unit_spec unit = pt_model_distinct_unit(model, pt_model_spec_index(model, position));
    unit.layer = position;
    return unit;
}

const char *const pt_linears[PT_LINEARS] = {
    "attention.query",
    "attention.key",
    "attention.value",
    "attention.output",
    "attention.query_down",
    "attention.kv_down",
    "attention.query_up",
    "attention.kv_up",
    "mlp.gate",
    "mlp.up",
    "mlp.down",
    "experts.gate",
    "experts.up",
    "experts.gate_up",
    "experts.down",
    "shared.gate",
    "shared.up",
    "shared.down",
    "head",
};

int pt_linear_number(const char *name)
{
    for (int i = 0; i < PT_LINEARS; i++)
        if (!strcmp(name, pt_linears[i]))
            return i;
    return -1;
}

static void declare_adapter(const struct pt_lora *lora, struct pt_parameter_spec *slot)
{
    int linear = slot->rows ? pt_linear_number(slot->name) : -1;
    if (linear < 0 || !(lora->targets >> linear & 1))
        return;
    slot->lora_rank = lora->rank;
    slot->lora_joined = lora->joined >> linear & 1;
}

void pt_unit_declare(const struct pt_model *model, const struct pt_unit_spec *unit,
                     struct pt_parameter_spec slots[PT_UNIT_SLOTS])
{
    memset(slots, 0, PT_UNIT_SLOTS * sizeof *slots);
    for (int i = 0; i < unit->module_count; i++)
        pt_modules[unit->modules[i]]->parameters(model, &model->specs[unit->spec],
                                                 slots + (ptrdiff_t)i * PT_MODULE_PARAMETERS);
    for (int i = 0; model->lora.rank && i < PT_UNIT_SLOTS; i++)
        declare_adapter(&model->lora, &slots[i]);
}

struct pt_canonical pt_canonical_of(const struct pt_parameter_spec *parameter, bool bias, int layer,
                                    int expert)
{
    struct pt_shape shape = {bias && !parameter->bias ? 0 : parameter->rows,
                             bias ? 1 : parameter->cols};
    return (struct pt_canonical){
        parameter->name,   bias,        layer, expert, parameter->kind, shape,
        parameter->update, PT_NO_FACTOR};
}

struct pt_canonical pt_factor_of(const struct pt_parameter_spec *parameter,
                                 enum pt_lora_factor factor, int layer, int expert)
{
    int rank = parameter->lora_rank;
    struct pt_shape shape = {rank ? parameter->rows : 0, rank};
    if (factor == PT_LORA_A)
        shape = (struct pt_shape){parameter->lora_joined ? 0 : rank, parameter->cols};
    return (struct pt_canonical){parameter->name, false, layer,           expert,
                                 PT_LINEAR,       shape, .factor = factor};
}

static int each(const struct pt_model *model, bool adapters,
                int (*visit)(void *context, struct pt_canonical, struct pt_error *), void *context,
                struct pt_error *error)
{
    for (int position = -1; position <= model->layers; position++) {
        struct pt_unit_spec unit = pt_model_unit(model, position);
        struct pt_parameter_spec slots[PT_UNIT_SLOTS];
        pt_unit_declare(model, &unit, slots);
        for (const struct pt_parameter_spec *slot = slots; slot < slots + PT_UNIT_SLOTS; slot++) {
            for (int i = 0; !slot->tied && i < 2 * pt_max(slot->experts, 1); i++) {
                struct pt_canonical tensor =
                    adapters ? pt_factor_of(slot, PT_LORA_A + i % 2, unit.layer, i / 2)
                             : pt_canonical_of(slot, i % 2, unit.layer, i / 2);
                if (tensor.shape.rows && visit(context, tensor, error))
                    return -1;
            }
        }
    }
    return 0;
}

int pt_canonical_each(const struct pt_model *model,
                      int (*visit)(void *context, struct pt_canonical, struct pt_error *),
                      void *context, struct pt_error *error)
{
    return each(model, false, visit, context, error);
}

int pt_changing_each(const struct pt_model *model,
                     int (*visit)(void *context, struct pt_canonical, struct pt_error *),
                     void *context, struct pt_error *error)
{
    return each(model, model->lora.rank, visit, context, error);
}

uint64_t pt_tensor_number(const char *name)
{
    static const char *const numbered[PT_NUMBERED_NAMES][2] = {
        {"embedding"},
        {"positions"},
        {"head.norm"},
        {"head"},
        {"attention.norm"},
        {"attention.query"},
        {"attention.key"},
        {"attention.value"},
        {"attention.output"},
        {"mlp.norm"},
        {"experts.router"},
        {"mlp.gate", "experts.gate"},
        {"mlp.up", "experts.up"},
        {"mlp.down", "experts.down"},
        {"attention.query_norm"},
        {"attention.key_norm"},
    };
    for (int i = 0; i < PT_NUMBERED_NAMES; i++)
        if (!strcmp(name, numbered[i][0]) || (numbered[i][1] && !strcmp(name, numbered[i][1])))
            return i;
    uint64_t hash = 0;
    while (*name)
        hash = pt_mix64(hash + (unsigned char)*name++);
    return hash;
}

struct pt_counts pt_unit_counts(const struct pt_model *model, struct pt_unit_spec unit, int seq)
{
    const struct pt_layer_spec *layer = &model->specs[unit.spec];
    struct pt_parameter_spec slots[PT_UNIT_SLOTS];
    struct pt_counts counts = {0};
    pt_unit_declare(model, &unit, slots);
    for (const struct pt_parameter_spec *slot = slots; slot < slots + PT_UNIT_SLOTS; slot++) {
        if (slot->update != PT_TRAINED)
            continue;
        double size = (double)slot->rows * (double)(slot->cols + slot->bias);
        double used = size * (slot->experts ? layer->mlp.top_k : 1);
        double adapter =
            (double)slot->lora_rank * (double)(slot->rows + (slot->lora_joined ? 0 : slot->cols));
        /* Backward is twice forward, but for the gradient of a frozen weight. */
        counts.flops += slot->kind == PT_TABLE ? 0 : (model->lora.rank ? 4 : 6) * used;
        counts.flops += 6 * adapter * (slot->experts ? layer->mlp.top_k : 1);
        counts.adapters += adapter * (double)pt_max(slot->experts, 1);
        if (slot->tied)
            continue;
        counts.parameters += size * (double)pt_max(slot->experts, 1);
        counts.routed += size * slot->experts;
        counts.active += used;
    }
    for (int i = 0; i < unit.module_count; i++)
        if (pt_modules[unit.modules[i]]->flops)
            counts.flops += 3 * pt_modules[unit.modules[i]]->flops(layer, seq);
    return counts;
}

struct pt_counts pt_model_counts(const struct pt_model *model, int seq)
{
    struct pt_counts all = {0};
    for (int i = 0; i < pt_model_distinct_units(model); i++) {
        struct pt_counts unit = pt_unit_counts(model, pt_model_distinct_unit(model, i), seq);
        int repeats = i > model->variants ? 1 : pt_model_layers_with(model, i);
        all.parameters += repeats * unit.parameters;
        all.routed += repeats * unit.routed;
        all.active += repeats * unit.active;
        all.adapters += repeats * unit.adapters;
        all.flops += repeats * unit.flops;
    }
    return all;
}

struct pt_model_sizes pt_model_sizes_of(const struct pt_model *model)
{
    const struct pt_attention_spec *attention = &model->specs[0].attention;
    struct pt_counts counts = pt_model_counts(model, 0);
    /* Linear attention keeps no keys or values. */
    int64_t with_keys = 0;
    for (int i = 0; i <= model->variants; i++)
        with_keys += model->specs[i].attention.linear ? 0 : pt_model_layers_with(model, i);
    int64_t kv = (int64_t)attention->kv_heads * (attention->head_dim + pt_value_dim(attention)) / 2;
    return (struct pt_model_sizes){
        .layers = model->layers,
        .hidden = model->hidden,
        .kv_width = pt_max(kv * with_keys / pt_max(model->layers, 1), 1),
        .top_k = model->specs[0].mlp.top_k,
        .positions = model->positions,
        .dense_parameters = (int64_t)(counts.parameters - counts.routed),
        .expert_parameters = (int64_t)counts.routed,
    };
}

uint64_t pt_canonical_key(uint64_t seed, struct pt_canonical tensor)
{
    uint64_t key =
        pt_mix64(pt_mix64(seed) + pt_tensor_number(tensor.name) + ((uint64_t)tensor.factor << 32));
    return pt_mix64(pt_mix64(key + tensor.layer) + tensor.expert);
}
