#include "worker/parallel/tensor.h"

static struct pt_tensor all_tokens(const struct pt_pass *pass, enum pt_buffer buffer,
                                   struct pt_tensor own)
{
    return pass->mesh->tensor.size == 1 ? own : pass->buffer[buffer];
}

static struct pt_event start_gather(const struct pt_pass *pass, enum pt_buffer into,
                                    struct pt_tensor own)
{
    return pt_all_gather(&pass->mesh->tensor, all_tokens(pass, into, own), own);
}

struct pt_tensor pt_gather_tokens(const struct pt_pass *pass, struct pt_tensor own)
{
    pt_wait(pass->engine, start_gather(pass, PT_ALL_TOKENS, own));
    return all_tokens(pass, PT_ALL_TOKENS, own);
}

struct pt_tensor pt_partial_sums(const struct pt_pass *pass, struct pt_tensor own)
{
    return all_tokens(pass, PT_PARTIAL_SUMS, own);
}

static struct pt_event start_reduction(const struct pt_pass *pass, struct pt_tensor own)
{
    return pt_reduce_scatter(&pass->mesh->tensor, own, pt_partial_sums(pass, own));
}

void pt_reduce_tokens(const struct pt_pass *pass, struct pt_tensor own)
{
    pt_wait(pass->engine, start_reduction(pass, own));
}

void pt_prefetch_gradient(const struct pt_pass *pass, struct pt_tensor dy)
{
    pass->carry->gathering = true;
    pass->carry->gathered = start_gather(pass, PT_ALL_GRADIENTS, dy);
}

static void await_gradient(const struct pt_pass *pass, const struct pt_block *block)
{
    if (!pass->carry->gathering)
        pt_prefetch_gradient(pass, block->dy);
    pt_wait(pass->engine, pass->carry->gathered);
    pass->carry->gathering = false;
}

static struct pt_tensor columns_of(const struct pt_block *block, int index, struct pt_tensor wide)
{
    int64_t first = 0;
    for (int i = 0; i < index; i++)
        first += block->columns[i].weight.rows;
    return pt_cols(wide, first, block->columns[index].weight.rows);
}

void pt_block_forward_begin(const struct pt_pass *pass, const struct pt_block *block)
{
    pt_norm_forward(pass, block->norm, block->x);
    struct pt_tensor normed = pt_gather_tokens(pass, pass->buffer[block->norm.normed]);
    for (int i = 0; i < block->column_count; i++)
        pt_linear_forward(pass, &block->columns[i], columns_of(block, i, block->wide), normed);
}

void pt_block_forward_end(const struct pt_pass *pass, const struct pt_block *block)
{
    struct pt_tensor branch = pass->buffer[PT_BRANCH];
    struct pt_linear row = *block->row;
    if (pass->mesh->tensor.index > 0)
        row.bias = (struct pt_tensor){0}; /* it belongs in the sum once */
    pt_linear_forward(pass, &row, pt_partial_sums(pass, branch), block->inner);
    pt_reduce_tokens(pass, branch);
    pass->carry->residual = block->x;
}

/* The input is gathered again: saving it would take tp times the memory. */
static struct pt_event prefetch_input(const struct pt_pass *pass, const struct pt_block *block)
{
    pt_norm_restore(pass, block->norm, block->x);
    return start_gather(pass, PT_ALL_TOKENS, pass->buffer[block->norm.normed]);
}

static void row_weights(const struct pt_pass *pass, const struct pt_block *block)
{
    struct pt_linear product = {.dweight = block->row->dweight, .unwritten = block->row->unwritten};
    pt_linear_backward_weights(pass, &product, all_tokens(pass, PT_ALL_GRADIENTS, block->dy),
                               block->inner);
    /* All tensor ranks hold the bias, and their gradients are summed. */
    if (block->row->bias.data)
        pass->ops->sum_rows(pass->device, block->row->dbias, block->dy);
}

static void column_weights(const struct pt_pass *pass, const struct pt_block *block)
{
    struct pt_tensor normed = all_tokens(pass, PT_ALL_TOKENS, pass->buffer[block->norm.normed]);
    if (block->follows_block)
        pt_prefetch_gradient(pass, block->dx);
    for (int i = 0; i < block->column_count; i++)
        pt_linear_backward_weights(pass, &block->columns[i], columns_of(block, i, block->dwide),
                                   normed);
}

void pt_block_backward_begin(const struct pt_pass *pass, const struct pt_block *block)
{
    await_gradient(pass, block);
    if (!pass->deferring)
        prefetch_input(pass, block); /* the wait for the reduction covers it: they share a stream */
    pt_linear_backward_input(pass, block->row, block->dinner,
                             all_tokens(pass, PT_ALL_GRADIENTS, block->dy), false);
}

void pt_block_backward_end(const struct pt_pass *pass, const struct pt_block *block)
{
    struct pt_tensor dnormed = pass->buffer[PT_BRANCH];
    for (int i = 0; i < block->column_count; i++)
        pt_linear_backward_input(pass, &block->columns[i], pt_partial_sums(pass, dnormed),
                                 columns_of(block, i, block->dwide), i > 0);
    struct pt_event reduced = start_reduction(pass, dnormed);
    if (!pass->deferring)
        row_weights(pass, block);
    pt_wait(pass->engine, reduced);
    pt_norm_backward(pass, block->norm, block->dx, block->x, block->dy);
    if (!pass->deferring)
        column_weights(pass, block);
}

void pt_block_backward_weights(const struct pt_pass *pass, const struct pt_block *block)
{
    await_gradient(pass, block);
    struct pt_event input = prefetch_input(pass, block);
    row_weights(pass, block);
    pt_wait(pass->engine, input);
    column_weights(pass, block);
}
