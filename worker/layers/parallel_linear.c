#include "worker/layers/parallel_linear.h"

static struct pt_event *transfer_of(const struct pt_pass *pass)
{
    return &pass->tp->latest[pass->chunks.first];
}

static struct pt_tensor columns_of(const struct pt_pass *pass, const struct pt_block *block,
                                   int index, struct pt_tensor wide)
{
    const struct pt_linear *columns = &pass->linear[block->columns];
    int64_t first = 0;
    for (int i = 0; i < index; i++)
        first += columns[i].weight.rows;
    return pt_cols(wide, first, columns[index].weight.rows);
}

/* The step's rows of `wide` or `inner`, for a matmul. */
static struct pt_tensor staged(const struct pt_pass *pass, const struct pt_block *block,
                               struct pt_tensor all)
{
    struct pt_tensor chunk = pt_chunk(pass, all);
    return block->reordered.rows ? pt_reshape(block->reordered, chunk.rows, chunk.cols) : chunk;
}

/* Copies them into `all`, or out of it, where that is not the same place. */
static void reorder(const struct pt_pass *pass, const struct pt_block *block, struct pt_tensor all,
                    bool into)
{
    if (!block->reordered.rows)
        return;
    struct pt_tensor places[2] = {
        pt_chunk_in_order(pass->tp, all, pass->shard->tensor_chunks, pass->chunks.first)};
    places[1] = pt_reshape(block->reordered, places[0].rows, places[0].cols);
    pass->ops->copy(pass->device, places[!into], places[into]);
}

static void gather_input(const struct pt_pass *pass, const struct pt_block *block)
{
    struct pt_tensor own = pt_branch_entered(pass);
    pt_branch_enter_linear(pass, &pass->linear[block->columns], PT_FOR_FORWARD);
    *transfer_of(pass) = pt_all_gather(
        pass->tp->group, pt_chunk(pass, pt_all_tokens(pass->tp, own)), pt_chunk(pass, own));
}

static void columns_forward(const struct pt_pass *pass, const struct pt_block *block)
{
    struct pt_tensor x = pt_chunk(pass, pt_all_tokens(pass->tp, pt_branch_entered(pass)));
    pt_wait(pass->engine, *transfer_of(pass));
    for (int i = 0; i < block->column_count; i++)
        pt_linear_forward(pass, &pass->linear[block->columns + i],
                          columns_of(pass, block, i, staged(pass, block, block->wide)), x, false);
    reorder(pass, block, block->wide, true);
}

void pt_block_forward_begin(const struct pt_pass *pass, const struct pt_block *block)
{
    pt_queue_step(pass, block, pass->shard->tensor_chunks, gather_input, true);
    *pass->carry = (struct pt_tensor){0};
    pt_queue_step(pass, block, pass->shard->tensor_chunks, columns_forward, false);
}

static void start_reducing(const struct pt_pass *pass, struct pt_tensor own)
{
    *transfer_of(pass) = pt_reduce_scatter(pass->tp->group, pt_chunk(pass, own),
                                           pt_chunk(pass, pt_partial_sums(pass->tp, own)));
}

static void row_forward(const struct pt_pass *pass, const struct pt_block *block)
{
    struct pt_tensor y = pt_branch_output(pass);
    struct pt_linear row = pass->linear[block->row];
    if (pass->mesh->tensor.index > 0)
        row.bias = (struct pt_tensor){0}; /* it belongs in the sum once */
    reorder(pass, block, block->inner, false);
    pt_linear_forward(pass, &row, pt_chunk(pass, pt_partial_sums(pass->tp, y)),
                      staged(pass, block, block->inner), false);
    start_reducing(pass, y);
    if (pass->chunks.first == pass->shard->tensor_chunks - 1)
        pt_linear_keep_input(pass, &row, block->inner);
}

static void leave(const struct pt_pass *pass, const struct pt_block *block)
{
    (void)block;
    pt_wait(pass->engine, *transfer_of(pass));
    pt_branch_leave(pass);
}

void pt_block_forward_end(const struct pt_pass *pass, const struct pt_block *block)
{
    pt_queue_step(pass, block, pass->shard->tensor_chunks, row_forward, true);
    pt_queue_step(pass, block, pass->shard->tensor_chunks, leave, false);
    *pass->carry = pass->input;
}

int pt_block_backward_chunks(const struct pt_pass *pass, const struct pt_block *block)
{
    return block->reordered.rows ? 1 : pass->shard->tensor_chunks;
}

static struct pt_tensor all_gradients(const struct pt_pass *pass, const struct pt_block *block)
{
    return pt_all_gradients(pass->tp, pt_branch_gradient(pass),
                            pt_block_backward_chunks(pass, block));
}

static void row_weights(const struct pt_pass *pass, const struct pt_block *block)
{
    const struct pt_linear *row = &pass->linear[block->row];
    struct pt_linear matrix = *row;
    matrix.dbias = (struct pt_tensor){0};
    pt_linear_backward_weights(pass, &matrix, all_gradients(pass, block), block->inner);
    /* All tensor ranks hold the bias, and their gradients are summed. */
    if (row->dbias.data)
        pass->ops->sum_rows(pass->device, row->dbias, pt_branch_gradient(pass));
}

void pt_block_row_weights(const struct pt_pass *pass, const struct pt_block *block)
{
    row_weights(pass, block);
    pt_run_filler(pass->overlap);
}

/* For some of the chunks, or with none for all tokens. */
static void column_weights(const struct pt_pass *whole, const struct pt_block *block,
                           struct pt_span chunks)
{
    struct pt_pass pass = *whole;
    pass.chunks = chunks;
    struct pt_tensor x = pt_chunk(&pass, pt_all_tokens(pass.tp, pt_branch_entered(&pass)));
    for (int i = 0; i < block->column_count; i++)
        pt_linear_backward_weights(&pass, &pass.linear[block->columns + i],
                                   columns_of(&pass, block, i, pt_chunk(&pass, block->dwide)), x);
}

static void prefetch(const struct pt_pass *pass)
{
    if (pass->prefetches)
        pt_prefetch_gradient(pass->tp, pass->dinput, pass->prefetches);
}

static struct pt_event gather_input_again(const struct pt_pass *pass, const struct pt_block *block)
{
    const struct pt_linear *columns = &pass->linear[block->columns];
    if (pt_linear_lost_input(pass, columns, PT_KEPT_INPUT))
        pt_branch_enter_linear(pass, columns, PT_FOR_WEIGHTS);
    return pt_start_gathering_tokens(pass->tp, pt_branch_entered(pass),
                                     pt_block_backward_chunks(pass, block));
}

static void row_backward(const struct pt_pass *pass, const struct pt_block *block)
{
    pt_wait(pass->engine, *transfer_of(pass));
    pt_linear_backward_input(pass, &pass->linear[block->row], pt_chunk(pass, block->dinner),
                             pt_chunk(pass, all_gradients(pass, block)), false);
}

void pt_block_backward_begin(const struct pt_pass *pass, const struct pt_block *block)
{
    int chunks = pt_block_backward_chunks(pass, block);
    pt_branch_leave_backward(pass);
    pt_start_gathering_gradient(pass->tp, pt_branch_gradient(pass), chunks);
    /* The wait for the first reduction covers this: they share a stream. */
    if (pass->does.weight_gradient && block->column_count)
        gather_input_again(pass, block);
    pt_queue_step(pass, block, chunks, row_backward, false);
}

static void columns_backward(const struct pt_pass *pass, const struct pt_block *block)
{
    struct pt_tensor dx = pass->shared[PT_BRANCH], dwide = pt_chunk(pass, block->dwide);
    for (int i = 0; i < block->column_count; i++)
        pt_linear_backward_input(pass, &pass->linear[block->columns + i],
                                 pt_chunk(pass, pt_partial_sums(pass->tp, dx)),
                                 columns_of(pass, block, i, dwide), i > 0);
    start_reducing(pass, dx);
}

void pt_block_backward_end(const struct pt_pass *pass, const struct pt_block *block)
{
    int chunks = pt_block_backward_chunks(pass, block);
    pt_queue_step(pass, block, chunks, columns_backward, true);
    pt_finish_steps(pass->overlap);
    /* With fewer tokens, a weight gradient in two parts would spend its time on memory. */
    bool lends = chunks > 1 && pass->shard->tokens / chunks >= PT_CHUNK_TOKENS;
    if (pass->does.weight_gradient && lends) {
        pt_keep_filler(pass, block, row_weights);
        pt_wait(pass->engine, pass->tp->latest[0]);
        column_weights(pass, block, (struct pt_span){0, 1});
    } else if (pass->does.weight_gradient) {
        pt_block_row_weights(pass, block);
    }
    pt_wait(pass->engine, pass->tp->latest[chunks - 1]);
    pt_branch_enter_backward(pass);
    if (!pass->does.weight_gradient)
        return;
    prefetch(pass);
    column_weights(pass, block, lends ? (struct pt_span){1, chunks - 1} : (struct pt_span){0});
}

void pt_block_backward_weights(const struct pt_pass *pass, const struct pt_block *block)
{
    int chunks = pt_block_backward_chunks(pass, block);
    pt_start_gathering_gradient(pass->tp, pt_branch_gradient(pass), chunks);
    struct pt_event input = gather_input_again(pass, block);
    pt_wait(pass->engine, pass->tp->latest[chunks - 1]);
    row_weights(pass, block);
    pt_wait(pass->engine, input);
    prefetch(pass);
    column_weights(pass, block, (struct pt_span){0});
}
