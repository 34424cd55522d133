#include "worker/parallel/tensor.h"

#include "worker/model/linear.h"

static struct pt_tensor all_tokens(const struct pt_pass *pass, enum pt_buffer buffer,
                                   struct pt_tensor own)
{
    return pass->mesh->tensor.size == 1 ? own : pass->buffer[buffer];
}

struct pt_tensor pt_gather_tokens(const struct pt_pass *pass, enum pt_buffer into,
                                  struct pt_tensor own)
{
    struct pt_tensor all = all_tokens(pass, into, own);
    pt_all_gather(&pass->mesh->tensor, all, own);
    return all;
}

struct pt_tensor pt_partial_sums(const struct pt_pass *pass, struct pt_tensor own)
{
    return all_tokens(pass, PT_ALL_TOKENS, own);
}

void pt_reduce_tokens(const struct pt_pass *pass, struct pt_tensor own)
{
    pt_reduce_scatter(&pass->mesh->tensor, own, pt_partial_sums(pass, own));
}

static struct pt_tensor columns_of(const struct pt_column_parallel *layer, int index,
                                   struct pt_tensor outputs)
{
    int64_t first = 0;
    for (int i = 0; i < index; i++)
        first += layer->linears[i].weight.rows;
    return pt_cols(outputs, first, layer->linears[index].weight.rows);
}

void pt_column_forward(const struct pt_pass *pass, const struct pt_column_parallel *layer)
{
    struct pt_tensor x = pt_gather_tokens(pass, PT_ALL_TOKENS, layer->x);
    for (int i = 0; i < layer->count; i++)
        pt_linear_forward(pass, &layer->linears[i], columns_of(layer, i, layer->y), x);
}

void pt_column_backward_input(const struct pt_pass *pass, const struct pt_column_parallel *layer)
{
    struct pt_tensor dx = pass->buffer[PT_BRANCH];
    for (int i = 0; i < layer->count; i++)
        pt_linear_backward_input(pass, &layer->linears[i], pt_partial_sums(pass, dx),
                                 columns_of(layer, i, layer->dy), i > 0);
    pt_reduce_tokens(pass, dx);
}

void pt_column_backward_weights(const struct pt_pass *pass, const struct pt_column_parallel *layer)
{
    /* Gathered again: saving it would take tp times the memory. */
    struct pt_tensor x = pt_gather_tokens(pass, PT_ALL_TOKENS, layer->x);
    for (int i = 0; i < layer->count; i++)
        pt_linear_backward_weights(pass, &layer->linears[i], columns_of(layer, i, layer->dy), x);
}

/* Each rank would add the bias to its partial sum, so it is applied to the reduced tokens. */
static struct pt_linear without_bias(const struct pt_linear *linear)
{
    return (struct pt_linear){.weight = linear->weight, .dweight = linear->dweight};
}

void pt_row_forward(const struct pt_pass *pass, const struct pt_row_parallel *layer)
{
    struct pt_linear product = without_bias(layer->linear);
    struct pt_tensor branch = pass->buffer[PT_BRANCH];
    pt_linear_forward(pass, &product, pt_partial_sums(pass, branch), layer->x);
    pt_reduce_tokens(pass, branch);
    struct pt_add sum = {
        .out = layer->y, .a = layer->residual, .b = branch, .bias = layer->linear->bias};
    pass->ops->add(pass->device, &sum);
}

void pt_row_backward_input(const struct pt_pass *pass, const struct pt_row_parallel *layer)
{
    struct pt_tensor dy = pt_gather_tokens(pass, layer->all_dy, layer->dy);
    pt_linear_backward_input(pass, layer->linear, layer->dx, dy, false);
}

void pt_row_backward_weights(const struct pt_pass *pass, const struct pt_row_parallel *layer)
{
    struct pt_linear product = without_bias(layer->linear);
    pt_linear_backward_weights(pass, &product, all_tokens(pass, layer->all_dy, layer->dy),
                               layer->x);
    if (layer->linear->bias.data)
        pass->ops->sum_rows(pass->device, layer->linear->dbias, layer->dy);
}
