#include "worker/layers/mlp.h"

#include "worker/layers/parallel_linear.h"

static struct pt_activation activation_of(const struct pt_pass *pass, int up, int64_t rows)
{
    const struct pt_tensor *buffer = pass->buffer + (up - PT_UP);
    return (struct pt_activation){
        .function = pass->spec->mlp.activation,
        .out = pt_rows(buffer[PT_ACTIVATED], 0, rows),
        .x = pt_rows(buffer[PT_UP], 0, rows),
    };
}

static struct pt_activation_backward backward_of(const struct pt_pass *pass, int up, int64_t rows)
{
    const struct pt_tensor *buffer = pass->buffer + (up - PT_UP);
    return (struct pt_activation_backward){
        .function = pass->spec->mlp.activation,
        .dx = pt_rows(buffer[PT_D_UP], 0, rows),
        .dout = pt_rows(buffer[PT_D_ACTIVATED], 0, rows),
        .x = pt_rows(buffer[PT_UP], 0, rows),
    };
}

void pt_activation_forward(const struct pt_pass *pass, int up, int64_t rows)
{
    struct pt_activation activation = activation_of(pass, up, rows);
    pass->ops->activation(pass->device, &activation);
}

void pt_activation_backward(const struct pt_pass *pass, int up, int64_t rows)
{
    struct pt_activation_backward activation = backward_of(pass, up, rows);
    pass->ops->activation_backward(pass->device, &activation);
}

static struct pt_block block_of(const struct pt_pass *pass)
{
    return (struct pt_block){
        .columns = PT_GATE_UP,
        .column_count = 1,
        .row = PT_DOWN,
        .wide = pass->buffer[PT_UP],
        .dwide = pass->buffer[PT_D_UP],
        .inner = pass->buffer[PT_ACTIVATED],
        .dinner = pass->buffer[PT_D_ACTIVATED],
    };
}

static void activate(const struct pt_pass *pass, enum pt_input_use use)
{
    struct pt_activation op = activation_of(pass, PT_UP, pass->shard->tokens);
    op.out = pt_chunk(pass, op.out);
    op.x = pt_chunk(pass, op.x);
    pt_linear_make_input(pass, &pass->linear[PT_DOWN],
                         (struct pt_quantize){.x = op.out, .activation = &op}, use);
}

static void activate_again(const struct pt_pass *pass)
{
    if (pt_linear_lost_input(pass, &pass->linear[PT_DOWN], PT_KEPT_INNER))
        activate(pass, PT_FOR_WEIGHTS);
}

static void forward_step(const struct pt_pass *pass, const struct pt_block *block)
{
    (void)block;
    activate(pass, PT_FOR_FORWARD);
}

static int forward(const struct pt_pass *pass, struct pt_error *error)
{
    (void)error;
    struct pt_block block = block_of(pass);
    pt_block_forward_begin(pass, &block);
    if (pass->does.recomputed && pt_recompute_stops_short(pass->spec)) {
        pt_finish_steps(pass->overlap);
        activate(pass, PT_FOR_WEIGHTS);
        return 0;
    }
    pt_queue_step(pass, &block, pass->shard->tensor_chunks, forward_step, false);
    pt_block_forward_end(pass, &block);
    return 0;
}

static void backward_step(const struct pt_pass *pass, const struct pt_block *block)
{
    struct pt_activation_backward op = backward_of(pass, PT_UP, pass->shard->tokens);
    op.dx = pt_chunk(pass, op.dx);
    op.dout = pt_chunk(pass, op.dout);
    op.x = pt_chunk(pass, op.x);
    pt_linear_make_gradient(pass, &pass->linear[block->columns],
                            (struct pt_quantize){.x = op.dx, .activation_backward = &op});
}

static void backward(const struct pt_pass *pass)
{
    struct pt_block block = block_of(pass);
    if (pass->does.weight_gradient)
        activate_again(pass);
    pt_block_backward_begin(pass, &block);
    pt_queue_step(pass, &block, pt_block_backward_chunks(pass, &block), backward_step, false);
    pt_block_backward_end(pass, &block);
}

static void backward_weights(const struct pt_pass *pass)
{
    struct pt_block block = block_of(pass);
    activate_again(pass);
    pt_block_backward_weights(pass, &block);
}

const struct pt_module_code pt_mlp_code = {NULL, forward, backward, backward_weights};
