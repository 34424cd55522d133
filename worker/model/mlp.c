/* The MLP half of a dense layer. Tensor ranks divide its width. */
#include "worker/model/linear.h"
#include "worker/model/units.h"
#include "worker/parallel/tensor.h"

static const struct pt_norm_site norm = {PT_SLOT_MLP_NORM, PT_MLP_NORMED, PT_MLP_STATS};

static enum pt_activation_kind activation_kind(const struct pt_pass *pass)
{
    return pass->shard->job.model.gated ? PT_SWIGLU : PT_GELU_TANH;
}

void pt_activation_forward(const struct pt_pass *pass, int64_t rows)
{
    struct pt_activation activation = {
        .kind = activation_kind(pass),
        .out = pt_rows(pass->buffer[PT_ACTIVATED], 0, rows),
        .x = pt_rows(pass->buffer[PT_UP], 0, rows),
    };
    pass->ops->activation(pass->device, &activation);
}

void pt_activation_backward(const struct pt_pass *pass, int64_t rows)
{
    struct pt_activation_backward activation = {
        .kind = activation_kind(pass),
        .dx = pt_rows(pass->buffer[PT_D_UP], 0, rows),
        .dout = pt_rows(pass->buffer[PT_D_ACTIVATED], 0, rows),
        .x = pt_rows(pass->buffer[PT_UP], 0, rows),
    };
    pass->ops->activation_backward(pass->device, &activation);
}

static struct pt_column_parallel up_layer(const struct pt_pass *pass)
{
    return (struct pt_column_parallel){
        .linears = &pass->linear[PT_SLOT_UP],
        .count = 1,
        .x = pass->buffer[PT_MLP_NORMED],
        .y = pass->buffer[PT_UP],
        .dy = pass->buffer[PT_D_UP],
    };
}

static struct pt_row_parallel down_layer(const struct pt_pass *pass)
{
    return (struct pt_row_parallel){
        .linear = &pass->linear[PT_SLOT_DOWN],
        .x = pass->buffer[PT_ACTIVATED],
        .dx = pass->buffer[PT_D_ACTIVATED],
        .residual = pass->buffer[PT_MIDDLE],
        .y = pass->output,
        .dy = pass->doutput,
        .all_dy = PT_D_ALL_OUTPUT,
    };
}

void pt_mlp_forward(const struct pt_pass *pass)
{
    struct pt_column_parallel up = up_layer(pass);
    struct pt_row_parallel down = down_layer(pass);
    pt_norm_forward(pass, norm, down.residual);
    pt_column_forward(pass, &up);
    pt_activation_forward(pass, pass->shard->tokens);
    pt_row_forward(pass, &down);
}

void pt_mlp_backward_input(const struct pt_pass *pass)
{
    struct pt_column_parallel up = up_layer(pass);
    struct pt_row_parallel down = down_layer(pass);
    pt_row_backward_input(pass, &down);
    pt_activation_backward(pass, pass->shard->tokens);
    pt_column_backward_input(pass, &up);
    pt_norm_backward(pass, norm, pass->buffer[PT_D_MIDDLE], down.residual, down.dy);
}

void pt_mlp_backward_weights(const struct pt_pass *pass)
{
    struct pt_column_parallel up = up_layer(pass);
    struct pt_row_parallel down = down_layer(pass);
    pt_row_backward_weights(pass, &down);
    pt_column_backward_weights(pass, &up);
}
