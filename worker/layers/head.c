/*
 * The head and the vocabulary-parallel loss. Tensor ranks trade two numbers a token, not logits.
 * Each run of tokens goes forward and back before the next, so its logits are all that ever exist.
 */
#include "common/arithmetic.h"
#include "model/modules/embedding.h"
#include "worker/layers/block.h"

/* Replaces the logits, which are those of the tokens from `first` on, by their gradient. */
static void cross_entropy(const struct pt_pass *pass, struct pt_tensor logits, int64_t first)
{
    const struct pt_shard *shard = pass->shard;
    const struct pt_group *group = &pass->mesh->tensor;
    int64_t rows = logits.rows;
    struct pt_cross_entropy loss = {
        .logits = {.values = logits,
                   .targets = pt_cols(pt_pass_batch(pass, PT_BATCH_TARGETS), first, rows),
                   .first_id = shard->vocabulary.first,
                   .valid = pt_span_valid(shard->vocabulary, shard->job.model.vocabulary)},
        .stats = pt_rows(pass->buffer[PT_LOGIT_STATS], 0, group->size * rows),
        .losses = pt_cols(pass->shared[PT_TOKEN_LOSSES], first, rows),
        /* Over the whole step, so that every later reduction is a plain sum. */
        .scale = (float)(1 / (double)pass->trained_tokens),
    };
    struct pt_tensor own_stats = pt_rows(loss.stats, group->index * rows, rows);
    pass->ops->logit_stats(pass->device, &(struct pt_logit_stats){loss.logits, own_stats});
    pt_wait(pass->engine, pt_all_gather(group, loss.stats, own_stats));
    pass->ops->cross_entropy(pass->device, &loss);
}

/* The logits' divisor is applied to the head's input, which is far smaller. */
static void divide(const struct pt_pass *pass, struct pt_tensor x)
{
    double divisor = pass->shard->job.model.logit_divisor;
    if (pt_scales(divisor))
        pt_multiply_by(pass, 1 / divisor, x, x);
}

/* Adds to the loss; with `backward`, also to the weights' gradient, and returns dx's reduction. */
static struct pt_event run_tokens(const struct pt_pass *pass, bool backward)
{
    const struct pt_shard *shard = pass->shard;
    const struct pt_linear *head = &pass->linear[PT_UNEMBEDDING];
    pt_pre_norm_forward(pass);
    divide(pass, pass->buffer[PT_NORMED]);
    struct pt_tensor x = pt_gather_tokens(pass->tp, pass->buffer[PT_NORMED]);
    struct pt_tensor dx = pt_partial_sums(pass->tp, pass->shared[PT_BRANCH]);
    struct pt_event reduced = {0};
    for (int64_t first = 0; first < shard->tokens; first += shard->head_rows) {
        int64_t rows = pt_min(shard->head_rows, shard->tokens - first);
        struct pt_tensor logits = pt_rows(pass->buffer[PT_LOGITS], 0, rows);
        pt_linear_forward(pass, head, logits, pt_rows(x, first, rows), false);
        cross_entropy(pass, logits, first);
        if (!backward)
            continue;
        pt_linear_backward_input(pass, head, pt_rows(dx, first, rows), logits, false);
        if (first + rows == shard->tokens)
            reduced = pt_start_reducing_tokens(pass->tp, pass->shared[PT_BRANCH]);
        pt_linear_backward_weights(pass, head, logits, pt_rows(x, first, rows));
    }
    pt_pass_add_total(
        pass, PT_TOTAL_LOSS,
        pt_cols(pass->shared[PT_TOKEN_LOSSES], shard->own_tokens.first, shard->own_tokens.count));
    return reduced;
}

static int evaluate(const struct pt_pass *pass, struct pt_error *error)
{
    (void)error;
    run_tokens(pass, false);
    return 0;
}

/* From the input to the loss and all the way back, so that nothing is saved or put off. */
static void train(const struct pt_pass *pass)
{
    pt_wait(pass->engine, run_tokens(pass, true));
    divide(pass, pass->shared[PT_BRANCH]);
    pt_pre_norm_backward(pass, (struct pt_tensor){0});
}

const struct pt_module_code pt_head_code = {.forward = evaluate, .backward = train};
