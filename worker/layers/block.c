#include "worker/layers/block.h"

struct pt_tensor pt_drop_out(const struct pt_pass *pass, double probability, struct pt_tensor out,
                             struct pt_tensor x)
{
    struct pt_dropout dropout = {out, x, pt_pass_dropout(pass, PT_DROP_OUTPUT, probability),
                                 pass->shard->own_tokens.first, pass->shard->length};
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
        .x = post ? pass->buffer[PT_RAW_BRANCH] : pass->input,
        .stats = pass->buffer[post ? PT_POST_NORM_STATS : PT_NORM_STATS],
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

/* Takes the carry, which it adds up. */
static struct pt_norm pre_norm_of(const struct pt_pass *pass)
{
    struct pt_norm norm = norm_of(pass, PT_BLOCK_NORM, pass->buffer[PT_NORMED]);
    if (pass->carry->data) {
        norm.x = *pass->carry;
        norm.branch = pass->shared[PT_BRANCH];
        norm.sum = pass->input;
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

static struct pt_tensor entered(const struct pt_pass *pass)
{
    return has_pre_norm(pass) ? pass->buffer[PT_NORMED] : pass->input;
}

struct pt_tensor pt_branch_enter(const struct pt_pass *pass)
{
    if (has_pre_norm(pass))
        pt_pre_norm_forward(pass);
    else if (pass->carry->data)
        pass->ops->add(pass->device,
                       &(struct pt_add){pass->input, *pass->carry, pass->shared[PT_BRANCH]});
    *pass->carry = (struct pt_tensor){0};
    return entered(pass);
}

struct pt_tensor pt_branch_input(const struct pt_pass *pass)
{
    return pt_pass_selective(pass) ? pt_branch_enter(pass) : entered(pass);
}

struct pt_tensor pt_branch_output(const struct pt_pass *pass)
{
    return has_post_norm(pass) ? pass->buffer[PT_RAW_BRANCH] : pass->shared[PT_BRANCH];
}

void pt_branch_leave(const struct pt_pass *pass)
{
    struct pt_tensor branch = pass->shared[PT_BRANCH];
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

static struct pt_tensor columns_of(const struct pt_block *block, int index, struct pt_tensor wide)
{
    int64_t first = 0;
    for (int i = 0; i < index; i++)
        first += block->columns[i].weight.rows;
    return pt_cols(wide, first, block->columns[index].weight.rows);
}

/* As pt_branch_enter(), and for PT_FOR_WEIGHTS as pt_branch_input(). */
static struct pt_tensor enter_columns(const struct pt_pass *pass, const struct pt_block *block,
                                      enum pt_input_use use)
{
    if (use == PT_FOR_WEIGHTS && !pt_linear_lost_input(pass, block->columns, PT_KEPT_INPUT))
        return entered(pass);
    if (!has_pre_norm(pass))
        return pt_branch_enter(pass);
    struct pt_norm norm = pre_norm_of(pass);
    pt_linear_make_input(pass, block->columns, (struct pt_quantize){.x = norm.out, .norm = &norm},
                         use);
    return norm.out;
}

void pt_block_forward_begin(const struct pt_pass *pass, const struct pt_block *block)
{
    struct pt_tensor x = pt_gather_tokens(pass->tp, enter_columns(pass, block, PT_FOR_FORWARD));
    for (int i = 0; i < block->column_count; i++)
        pt_linear_forward(pass, &block->columns[i], columns_of(block, i, block->wide), x, false);
}

void pt_block_forward_end(const struct pt_pass *pass, const struct pt_block *block)
{
    struct pt_tensor y = pt_branch_output(pass);
    struct pt_linear row = *block->row;
    if (pass->mesh->tensor.index > 0)
        row.bias = (struct pt_tensor){0}; /* it belongs in the sum once */
    pt_linear_forward(pass, &row, pt_partial_sums(pass->tp, y), block->inner, false);
    pt_wait(pass->engine, pt_start_reducing_tokens(pass->tp, y));
    pt_branch_leave(pass);
}

void pt_block_row_weights(const struct pt_pass *pass, const struct pt_block *block)
{
    struct pt_tensor dy = pt_branch_gradient(pass);
    struct pt_linear matrix = *block->row;
    matrix.dbias = (struct pt_tensor){0};
    pt_linear_backward_weights(pass, &matrix, pt_all_gradients(pass->tp, dy), block->inner);
    /* All tensor ranks hold the bias, and their gradients are summed. */
    if (block->row->dbias.data)
        pass->ops->sum_rows(pass->device, block->row->dbias, dy);
}

static void column_weights(const struct pt_pass *pass, const struct pt_block *block)
{
    struct pt_tensor x = pt_all_tokens(pass->tp, entered(pass));
    if (pass->prefetches)
        pt_prefetch_gradient(pass->tp, pass->dinput);
    for (int i = 0; i < block->column_count; i++)
        pt_linear_backward_weights(pass, &block->columns[i], columns_of(block, i, block->dwide), x);
}

void pt_block_backward_begin(const struct pt_pass *pass, const struct pt_block *block)
{
    pt_branch_leave_backward(pass);
    struct pt_tensor dy = pt_gather_gradient(pass->tp, pt_branch_gradient(pass));
    /* The wait for the reduction covers this: they share a stream. */
    if (pass->does.weight_gradient && block->column_count)
        pt_start_gathering_tokens(pass->tp, enter_columns(pass, block, PT_FOR_WEIGHTS));
    pt_linear_backward_input(pass, block->row, block->dinner, dy, false);
}

void pt_block_backward_end(const struct pt_pass *pass, const struct pt_block *block)
{
    struct pt_tensor dx = pass->shared[PT_BRANCH];
    for (int i = 0; i < block->column_count; i++)
        pt_linear_backward_input(pass, &block->columns[i], pt_partial_sums(pass->tp, dx),
                                 columns_of(block, i, block->dwide), i > 0);
    struct pt_event reduced = pt_start_reducing_tokens(pass->tp, dx);
    if (pass->does.weight_gradient)
        pt_block_row_weights(pass, block);
    pt_wait(pass->engine, reduced);
    pt_branch_enter_backward(pass);
    if (pass->does.weight_gradient)
        column_weights(pass, block);
}

void pt_block_backward_weights(const struct pt_pass *pass, const struct pt_block *block)
{
    pt_gather_gradient(pass->tp, pt_branch_gradient(pass));
    struct pt_event input =
        pt_start_gathering_tokens(pass->tp, enter_columns(pass, block, PT_FOR_WEIGHTS));
    pt_block_row_weights(pass, block);
    pt_wait(pass->engine, input);
    column_weights(pass, block);
}
