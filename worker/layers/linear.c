#include "worker/layers/linear.h"

void pt_linear_forward(const struct pt_pass *pass, const struct pt_linear *linear,
                       struct pt_tensor y, struct pt_tensor x)
{
    struct pt_matmul product = {
        .out = y, .a = x, .b = linear->weight, .transpose_b = true, .bias = linear->bias};
    pass->ops->matmul(pass->device, &product);
}

void pt_linear_backward_input(const struct pt_pass *pass, const struct pt_linear *linear,
                              struct pt_tensor dx, struct pt_tensor dy, bool accumulate)
{
    struct pt_matmul product = {.out = dx, .a = dy, .b = linear->weight, .accumulate = accumulate};
    pass->ops->matmul(pass->device, &product);
}

void pt_linear_backward_weights(const struct pt_pass *pass, const struct pt_linear *linear,
                                struct pt_tensor dy, struct pt_tensor x)
{
    struct pt_matmul product = {.out = linear->dweight,
                                .a = dy,
                                .transpose_a = true,
                                .b = x,
                                .accumulate = !*linear->unwritten};
    *linear->unwritten = false;
    pass->ops->matmul(pass->device, &product);
    if (linear->bias.data)
        pass->ops->sum_rows(pass->device, linear->dbias, dy);
}

static enum pt_norm_kind norm_kind(const struct pt_pass *pass)
{
    return pass->shard->job.model.layer_norm ? PT_LAYER_NORM : PT_RMS_NORM;
}

void pt_norm_forward(const struct pt_pass *pass, struct pt_norm_site site, struct pt_tensor x)
{
    struct pt_norm norm = {
        .kind = norm_kind(pass),
        .epsilon = (float)pass->shard->job.model.norm_epsilon,
        .out = pass->buffer[site.normed],
        .x = x,
        .stats = pass->buffer[site.stats],
        .weight = pass->linear[site.slot].weight,
        .bias = pass->linear[site.slot].bias,
    };
    if (pass->carry->residual.data) {
        norm.x = pass->carry->residual;
        norm.branch = pass->buffer[PT_BRANCH];
        norm.sum = x;
        pass->carry->residual = (struct pt_tensor){0};
    }
    pass->ops->norm(pass->device, &norm);
}

void pt_norm_restore(const struct pt_pass *pass, struct pt_norm_site site, struct pt_tensor x)
{
    if (pt_pass_selective(pass))
        pt_norm_forward(pass, site, x);
}

void pt_norm_backward(const struct pt_pass *pass, struct pt_norm_site site, struct pt_tensor dx,
                      struct pt_tensor x, struct pt_tensor residual)
{
    struct pt_norm_backward norm = {
        .kind = norm_kind(pass),
        .dx = dx,
        .residual = residual,
        .dout = pass->buffer[PT_BRANCH],
        .x = x,
        .stats = pass->buffer[site.stats],
        .weight = pass->linear[site.slot].weight,
        .dweight = pass->linear[site.slot].dweight,
        .dbias = pass->linear[site.slot].dbias,
    };
    pass->ops->norm_backward(pass->device, &norm);
}
