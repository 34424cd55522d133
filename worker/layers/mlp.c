#include "worker/layers/mlp.h"

#include "worker/layers/block.h"

void pt_activation_forward(const struct pt_pass *pass, int up, int64_t rows)
{
    const struct pt_tensor *buffer = pass->buffer + (up - PT_UP);
    struct pt_activation activation = {
        .function = pass->spec->mlp.activation,
        .out = pt_rows(buffer[PT_ACTIVATED], 0, rows),
        .x = pt_rows(buffer[PT_UP], 0, rows),
    };
    pass->ops->activation(pass->device, &activation);
}

void pt_activation_backward(const struct pt_pass *pass, int up, int64_t rows)
{
    const struct pt_tensor *buffer = pass->buffer + (up - PT_UP);
    struct pt_activation_backward activation = {
        .function = pass->spec->mlp.activation,
        .dx = pt_rows(buffer[PT_D_UP], 0, rows),
        .dout = pt_rows(buffer[PT_D_ACTIVATED], 0, rows),
        .x = pt_rows(buffer[PT_UP], 0, rows),
    };
    pass->ops->activation_backward(pass->device, &activation);
}

static struct pt_block block_of(const struct pt_pass *pass)
{
    return (struct pt_block){
        .columns = &pass->linear[PT_GATE_UP],
        .column_count = 1,
        .row = &pass->linear[PT_DOWN],
        .wide = pass->buffer[PT_UP],
        .dwide = pass->buffer[PT_D_UP],
        .inner = pass->buffer[PT_ACTIVATED],
        .dinner = pass->buffer[PT_D_ACTIVATED],
    };
}

static int forward(const struct pt_pass *pass, struct pt_error *error)
{
    (void)error;
    struct pt_block block = block_of(pass);
    pt_block_forward_begin(pass, &block);
    pt_activation_forward(pass, PT_UP, pass->shard->tokens);
    if (!pass->does.recomputed || !pt_recompute_stops_short(pass->spec))
        pt_block_forward_end(pass, &block);
    return 0;
}

static void backward(const struct pt_pass *pass)
{
    struct pt_block block = block_of(pass);
    if (pt_pass_selective(pass) && pass->does.weight_gradient)
        pt_activation_forward(pass, PT_UP, pass->shard->tokens);
    pt_block_backward_begin(pass, &block);
    pt_activation_backward(pass, PT_UP, pass->shard->tokens);
    pt_block_backward_end(pass, &block);
}

static void backward_weights(const struct pt_pass *pass)
{
    struct pt_block block = block_of(pass);
    if (pt_pass_selective(pass))
        pt_activation_forward(pass, PT_UP, pass->shard->tokens);
    pt_block_backward_weights(pass, &block);
}

const struct pt_module_code pt_mlp_code = {NULL, forward, backward, backward_weights};
