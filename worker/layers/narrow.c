#include "worker/layers/narrow.h"

#include <stdlib.h>

_Static_assert((int)PT_MOST_FUSED <= (int)PT_COLUMN_RUNS, "each fused matrix has a run");

/* Numbers a weight's outputs by their tensors and their rows there, which no layout changes. */
static void number_outputs(const struct pt_parameters *parameters, const struct pt_unit *unit,
                           struct pt_parameter weight, struct pt_column_run *run)
{
    for (int i = unit->buckets.first; i < unit->buckets.first + unit->buckets.count; i++) {
        struct pt_span segments = parameters->buckets[i].segments;
        for (int j = segments.first; j < segments.first + segments.count; j++) {
            const struct pt_segment *segment = &parameters->segments[j];
            int64_t first = (segment->offset - weight.offset) / weight.shape.cols;
            if (segment->offset < weight.offset || first >= weight.shape.rows)
                continue;
            uint64_t number = pt_mix64(pt_tensor_number(segment->tensor.name));
            *run++ =
                (struct pt_column_run){(int)first, (uint32_t)(number + segment->first_row - first)};
        }
    }
}

/* `weights` is NULL if none are kept, and otherwise moves past this unit's. */
static void place_unit(struct pt_narrow_linear *linears, const struct pt_shard *shard,
                       const struct pt_parameters *parameters, const struct pt_unit *unit,
                       char *const scratch[3], char **weights)
{
    char *left = scratch[0], *right = scratch[1], *gradient = scratch[2];
    for (int slot = 0; slot < PT_UNIT_SLOTS; slot++) {
        if (!pt_slot_is_narrow(shard, unit, slot))
            continue;
        struct pt_narrow_linear *narrow = &linears[slot];
        struct pt_shape shape = unit->weights[slot].shape;
        *narrow = (struct pt_narrow_linear){
            .recipe = &pt_recipes[shard->recipe],
            .memory = {[PT_INPUT] = left,
                       [PT_INPUT_T] = right,
                       [PT_WEIGHT] = right,
                       [PT_WEIGHT_T] = right,
                       [PT_GRADIENT] = left,
                       [PT_GRADIENT_T] = gradient},
            .keeps_weight = *weights,
        };
        gradient += pt_operand_bytes(shard, shape, PT_GRADIENT_T);
        for (enum pt_matmul_operand i = PT_WEIGHT; *weights && i <= PT_WEIGHT_T; i++) {
            narrow->memory[i] = *weights;
            *weights += pt_operand_bytes(shard, shape, i);
        }
        if (unit->spec.modules[slot / PT_MODULE_PARAMETERS] == PT_MLP && shard->tensor_chunks > 1)
            narrow->rounding.order =
                (struct pt_gathered_order){shard->job.degrees.tp, shard->tensor_chunks,
                                           shard->own_tokens.count / shard->tensor_chunks};
        number_outputs(parameters, unit, unit->weights[slot], narrow->rounding.runs);
    }
}

int pt_narrow_linears_open(struct pt_narrow_linears *all, const struct pt_replica *replica,
                           const struct pt_shard *shard, struct pt_tensor scratch,
                           struct pt_error *error)
{
    const struct pt_parameters *parameters = replica->parameters;
    struct pt_narrow_plan plan = pt_narrow_plan_of(shard, parameters);
    *all = (struct pt_narrow_linears){0};
    if (!plan.left)
        return 0;
    all->linears = calloc(parameters->unit_count, sizeof *all->linears);
    if (!all->linears)
        return pt_out_of_memory(error);
    all->unit_count = parameters->unit_count;
    if (plan.weights &&
        pt_engine_allocate(replica->engine, PT_INT32, plan.weights / pt_dtype_size(PT_INT32),
                           &all->weights, error))
        return -1;
    char *left = scratch.data, *weights = all->weights.data;
    char *const places[] = {left, left + plan.left, left + plan.left + plan.right};
    for (int unit = 0; unit < parameters->unit_count; unit++)
        place_unit(all->linears[unit], shard, parameters, &parameters->units[unit], places,
                   &weights);
    return 0;
}

void pt_narrow_linears_close(struct pt_narrow_linears *all, const struct pt_engine *engine)
{
    pt_engine_release(engine, all->weights);
    free(all->linears);
}

void pt_narrow_linears_expire(struct pt_narrow_linears *all)
{
    for (int unit = 0; unit < all->unit_count; unit++)
        for (int slot = 0; slot < PT_UNIT_SLOTS; slot++)
            all->linears[unit][slot].ready[PT_WEIGHT] = false;
}

void pt_narrow_linears_attach(struct pt_narrow_linears *all, const struct pt_pass *pass, int unit,
                              int module, struct pt_dropout_mask where, struct pt_linear *linears)
{
    int found = 0;
    for (int slot = 0; all->linears && slot < PT_MODULE_PARAMETERS; slot++) {
        struct pt_narrow_linear *narrow = &all->linears[unit][module * PT_MODULE_PARAMETERS + slot];
        if (!narrow->recipe)
            continue;
        linears[slot].narrow = narrow;
        narrow->rounding.key = pt_mix64(where.key + PT_DROP_SITES);
        narrow->rounding.first_sample = where.first_sample;
        narrow->rounding.places = where.places;
        narrow->rounding.length = pass->shard->length;
        /* A module that keeps inputs has two linear layers. */
        struct pt_tensor kept = pass->buffer[found++ ? PT_KEPT_INNER : PT_KEPT_INPUT];
        narrow->keeps_input = kept.rows;
        if (narrow->keeps_input)
            narrow->memory[PT_INPUT_T] = kept.data;
        narrow->ready[PT_INPUT] = narrow->ready[PT_GRADIENT] = narrow->ready[PT_GRADIENT_T] = false;
    }
}

/* `wide` is never transposed. */
static struct pt_narrow form_of(const struct pt_narrow_linear *narrow,
                                enum pt_matmul_operand operand, struct pt_tensor wide)
{
    bool transposed = pt_is_transposed(operand);
    return pt_narrow_at(narrow->memory[operand], narrow->recipe->formats[operand],
                        transposed ? wide.cols : wide.rows, transposed ? wide.rows : wide.cols);
}

void pt_narrow_prepare(const struct pt_pass *pass, struct pt_narrow_linear *narrow,
                       struct pt_quantize op, enum pt_matmul_operand first, bool upright,
                       bool transposed)
{
    const struct pt_shard *shard = pass->shard;
    if (upright)
        op.out = form_of(narrow, first, op.x);
    if (transposed)
        op.transposed = form_of(narrow, first + 1, op.x);
    op.rounding = narrow->rounding;
    bool own = !pass->chunks.count && op.x.rows < shard->tokens;
    op.rounding.first_row = own ? shard->own_tokens.first : pt_chunk_start(pass, shard->tokens);
    pass->ops->quantize(pass->device, &op);
    narrow->ready[first] |= upright;
    narrow->ready[first + 1] |= transposed;
}

struct pt_narrow pt_narrow_take(const struct pt_pass *pass, struct pt_narrow_linear *narrow,
                                enum pt_matmul_operand operand, struct pt_tensor wide)
{
    bool transposed = pt_is_transposed(operand);
    enum pt_matmul_operand first = operand - transposed;
    struct pt_quantize op = {.x = wide};
    if (first == PT_WEIGHT && narrow->keeps_weight) {
        if (!narrow->ready[PT_WEIGHT])
            pt_narrow_prepare(pass, narrow, op, first, true, !pass->evaluating);
    } else if (operand != PT_INPUT_T || !narrow->keeps_input) {
        if (!narrow->ready[operand])
            pt_narrow_prepare(pass, narrow, op, first, !transposed, transposed);
        narrow->ready[operand] = false;
    }
    return form_of(narrow, operand, wide);
}
