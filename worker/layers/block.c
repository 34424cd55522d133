#include "worker/layers/block.h"

struct pt_tensor pt_drop_out(const struct pt_pass *pass, double probability, struct pt_tensor out,
                             struct pt_tensor x)
{
    struct pt_dropout dropout = {out, x, pt_pass_dropout(pass, PT_DROP_OUTPUT, probability),
                                 pass->shard->own_tokens.first +
                                     pt_chunk_start(pass, pass->shard->own_tokens.count),
                                 pass->shard->length};
    if (dropout.mask.probability == 0)
        return x;
    pass->ops->dropout(pass->device, &dropout);
    return out;
}

/* `which` is PT_BLOCK_NORM or PT_BLOCK_POST_NORM. */
static struct pt_norm norm_of(const struct pt_pass *pass, int which, struct pt_tensor out)
{
    const struct pt_model *model = &pass->shard->job.model;
    bool post = which == PT_BLOCK_POST_NORM;
    return (struct pt_norm){
        .kind = model->layer_norm ? PT_LAYER_NORM : PT_RMS_NORM,
        .epsilon = (float)model->norm_epsilon,
        .out = out,
        .x = pt_chunk(pass, post ? pass->buffer[PT_RAW_BRANCH] : pass->input),
        .stats = pt_chunk(pass, pass->buffer[post ? PT_POST_NORM_STATS : PT_NORM_STATS]),
        .weight = pass->linear[which].weight,
        .bias = pass->linear[which].bias,
        .zero_centered = model->zero_centered_norms,
    };
}

/* The norm's own weight gradients come from the same sweep over the rows, so they never wait. */
static void norm_backward(const struct pt_pass *pass, int which, struct pt_tensor dx,
                          struct pt_tensor dout, struct pt_tensor residual)
{
    struct pt_norm forward = norm_of(pass, which, dout);
    struct pt_norm_backward norm = {
        .kind = forward.kind,
        .dx = dx,
        .residual = residual,
        .dout = dout,
        .x = forward.x,
        .stats = forward.stats,
        .weight = forward.weight,
        .dweight = pass->linear[which].dweight,
        .dbias = pass->linear[which].dbias,
        .zero_centered = forward.zero_centered,
    };
    pass->ops->norm_backward(pass->device, &norm);
}

static bool has_pre_norm(const struct pt_pass *pass)
{
    return pass->spec->norms != PT_POST_NORM;
}

static bool has_post_norm(const struct pt_pass *pass)
{
    return pass->spec->norms != PT_PRE_NORM;
}

/* It takes the carry, which it adds up. */
static struct pt_norm pre_norm_of(const struct pt_pass *pass)
{
    struct pt_norm norm = norm_of(pass, PT_BLOCK_NORM, pt_chunk(pass, pass->buffer[PT_NORMED]));
    if (pass->carry->data) {
        norm.sum = norm.x;
        norm.x = pt_chunk(pass, *pass->carry);
        norm.branch = pt_chunk(pass, pass->shared[PT_BRANCH]);
        *pass->carry = (struct pt_tensor){0};
    }
    return norm;
}

void pt_pre_norm_forward(const struct pt_pass *pass)
{
    struct pt_norm norm = pre_norm_of(pass);
    pass->ops->norm(pass->device, &norm);
}

void pt_pre_norm_backward(const struct pt_pass *pass, struct pt_tensor residual)
{
    norm_backward(pass, PT_BLOCK_NORM, pass->dinput, pass->shared[PT_BRANCH], residual);
}

struct pt_tensor pt_branch_entered(const struct pt_pass *pass)
{
    return has_pre_norm(pass) ? pass->buffer[PT_NORMED] : pass->input;
}

void pt_branch_enter_linear(const struct pt_pass *pass, const struct pt_linear *linear,
                            enum pt_input_use use)
{
    if (has_pre_norm(pass)) {
        struct pt_norm norm = pre_norm_of(pass);
        pt_linear_make_input(pass, linear, (struct pt_quantize){.x = norm.out, .norm = &norm}, use);
    } else if (pass->carry->data) {
        struct pt_add add = {pt_chunk(pass, pass->input), pt_chunk(pass, *pass->carry),
                             pt_chunk(pass, pass->shared[PT_BRANCH])};
        pass->ops->add(pass->device, &add);
        *pass->carry = (struct pt_tensor){0};
    }
}

struct pt_tensor pt_branch_enter(const struct pt_pass *pass)
{
    pt_finish_steps(pass->overlap);
    pt_branch_enter_linear(pass, &(struct pt_linear){0}, PT_FOR_FORWARD);
    return pt_branch_entered(pass);
}

struct pt_tensor pt_branch_input(const struct pt_pass *pass)
{
    return pt_pass_selective(pass) ? pt_branch_enter(pass) : pt_branch_entered(pass);
}

struct pt_tensor pt_branch_output(const struct pt_pass *pass)
{
    return has_post_norm(pass) ? pass->buffer[PT_RAW_BRANCH] : pass->shared[PT_BRANCH];
}

void pt_branch_leave(const struct pt_pass *pass)
{
    struct pt_tensor branch = pt_chunk(pass, pass->shared[PT_BRANCH]);
    if (has_post_norm(pass)) {
        struct pt_norm norm = norm_of(pass, PT_BLOCK_POST_NORM, branch);
        pass->ops->norm(pass->device, &norm);
    }
    pt_drop_out(pass, pass->spec->residual_dropout, branch, branch);
    pt_multiply_by(pass, pass->spec->residual_multiplier, branch, branch);
    *pass->carry = pass->input;
}

struct pt_tensor pt_branch_gradient(const struct pt_pass *pass)
{
    return pt_block_alters_branch(pass->spec) ? pass->buffer[PT_D_BRANCH] : pass->doutput;
}

void pt_branch_leave_backward(const struct pt_pass *pass)
{
    struct pt_tensor dbranch = pass->buffer[PT_D_BRANCH];
    struct pt_tensor dy =
        pt_multiply_by(pass, pass->spec->residual_multiplier, dbranch, pass->doutput);
    dy = pt_drop_out(pass, pass->spec->residual_dropout, dbranch, dy);
    if (has_post_norm(pass))
        norm_backward(pass, PT_BLOCK_POST_NORM, dbranch, dy, (struct pt_tensor){0});
}

void pt_branch_enter_backward(const struct pt_pass *pass)
{
    if (!has_pre_norm(pass))
        pass->ops->add(pass->device,
                       &(struct pt_add){pass->dinput, pass->doutput, pass->shared[PT_BRANCH]});
    else
        pt_pre_norm_backward(pass, pass->doutput);
}
