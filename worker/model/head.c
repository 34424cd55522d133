/* The head and the vocabulary-parallel loss. Tensor ranks trade two numbers a token, not logits. */
#include "worker/model/linear.h"
#include "worker/model/units.h"
#include "worker/parallel/tensor.h"

static const struct pt_norm_site norm = {PT_SLOT_FINAL_NORM, PT_FINAL_NORMED, PT_FINAL_STATS};

static struct pt_column_parallel head_layer(const struct pt_pass *pass)
{
    return (struct pt_column_parallel){
        .linears = &pass->linear[PT_SLOT_HEAD],
        .count = 1,
        .x = pass->buffer[PT_FINAL_NORMED],
        .y = pass->buffer[PT_LOGITS],
        .dy = pass->buffer[PT_LOGITS],
    };
}

static void cross_entropy(const struct pt_pass *pass)
{
    const struct pt_shard *shard = pass->shard;
    struct pt_cross_entropy loss = {
        .logits = {.values = pass->buffer[PT_LOGITS],
                   .targets = pt_pass_batch(pass, PT_BATCH_TARGETS),
                   .first_id = shard->vocabulary.first,
                   .valid = pt_span_valid(shard->vocabulary, shard->job.model.vocabulary)},
        .stats = pass->buffer[PT_LOGIT_STATS],
        .losses = pass->buffer[PT_TOKEN_LOSSES],
        /* Over the whole step's tokens, so that every later reduction is a plain sum. */
        .scale = (float)(1 / ((double)shard->job.batch * shard->job.seq)),
    };
    struct pt_tensor own_stats =
        pt_rows(loss.stats, (int64_t)shard->at.tp * shard->tokens, shard->tokens);
    pass->ops->logit_stats(pass->device, &(struct pt_logit_stats){loss.logits, own_stats});
    pt_all_gather(&pass->mesh->tensor, loss.stats, own_stats);
    pass->ops->cross_entropy(pass->device, &loss);
    pt_pass_tally(pass, PT_TOTAL_LOSS,
                  pt_cols(loss.losses, shard->own_tokens.first, shard->own_tokens.count));
}

void pt_head_forward(const struct pt_pass *pass)
{
    struct pt_column_parallel head = head_layer(pass);
    pt_norm_forward(pass, norm, pass->input);
    pt_column_forward(pass, &head);
    cross_entropy(pass);
}

void pt_head_backward_input(const struct pt_pass *pass)
{
    struct pt_column_parallel head = head_layer(pass);
    pt_column_backward_input(pass, &head);
    pt_norm_backward(pass, norm, pass->dinput, pass->input, (struct pt_tensor){0});
}

void pt_head_backward_weights(const struct pt_pass *pass)
{
    struct pt_column_parallel head = head_layer(pass);
    pt_column_backward_weights(pass, &head);
}
