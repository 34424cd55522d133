#include "model/narrow.h"

#include "common/arithmetic.h"

struct pt_span pt_narrow_layers(const struct pt_workload *job)
{
    int layers = job->model.layers, percent = pt_recipes[job->recipe].wide_percent;
    int wide = (int)pt_max((layers * percent + 50) / 100, percent && layers > 1);
    return (struct pt_span){wide / 5, layers - wide};
}

bool pt_slot_is_narrow(const struct pt_shard *shard, const struct pt_unit *unit, int slot)
{
    struct pt_span layers = pt_narrow_layers(&shard->job);
    enum pt_module_type module = unit->spec.modules[slot / PT_MODULE_PARAMETERS];
    return shard->recipe && unit->weights[slot].shape.rows && !unit->weights[slot].vector &&
           (module == PT_GQA || module == PT_MLA || module == PT_MLP) &&
           unit->spec.layer >= layers.first && unit->spec.layer < layers.first + layers.count;
}

int64_t pt_operand_bytes(const struct pt_shard *shard, struct pt_shape weight,
                         enum pt_matmul_operand operand)
{
    const struct pt_shape shapes[] = {
        [PT_INPUT] = {shard->tokens, weight.cols},
        [PT_INPUT_T] = {weight.cols, shard->tokens},
        [PT_WEIGHT] = {weight.rows, weight.cols},
        [PT_WEIGHT_T] = {weight.cols, weight.rows},
        [PT_GRADIENT] = {shard->tokens, weight.rows},
        [PT_GRADIENT_T] = {weight.rows, shard->tokens},
    };
    struct pt_narrow_format format = pt_recipes[shard->recipe].formats[operand];
    return pt_narrow_layout_of(format, shapes[operand].rows, shapes[operand].cols).bytes;
}

struct pt_narrow_plan pt_narrow_plan_of(const struct pt_shard *shard,
                                        const struct pt_parameters *parameters)
{
    struct pt_narrow_plan plan = {0};
    bool keeps_weights = shard->micro_batches > 1 && !parameters->weight_buffer;
    for (int i = 0; shard->recipe && i < parameters->unit_count; i++) {
        const struct pt_unit *unit = &parameters->units[i];
        int64_t gradients = 0;
        for (int slot = 0; slot < PT_UNIT_SLOTS; slot++) {
            if (!pt_slot_is_narrow(shard, unit, slot))
                continue;
            int64_t bytes[PT_MATMUL_OPERANDS];
            for (enum pt_matmul_operand operand = 0; operand < PT_MATMUL_OPERANDS; operand++)
                bytes[operand] = pt_operand_bytes(shard, unit->weights[slot].shape, operand);
            plan.left = pt_max(plan.left, pt_max(bytes[PT_INPUT], bytes[PT_GRADIENT]));
            plan.right = pt_max(plan.right, bytes[PT_INPUT_T]);
            if (keeps_weights)
                plan.weights += bytes[PT_WEIGHT] + bytes[PT_WEIGHT_T];
            else
                plan.right = pt_max(plan.right, pt_max(bytes[PT_WEIGHT], bytes[PT_WEIGHT_T]));
            gradients += bytes[PT_GRADIENT_T];
            plan.gradients = pt_max(plan.gradients, gradients);
        }
    }
    return plan;
}
