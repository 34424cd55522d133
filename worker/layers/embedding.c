/* The vocabulary-parallel embedding: each tensor rank looks up the tokens that are in its slice. */
#include "worker/layers/units.h"
#include "worker/parallel/tensor.h"

/* Those of this rank's own tokens. */
static struct pt_tensor positions_of(const struct pt_pass *pass)
{
    struct pt_span own = pass->shard->own_tokens;
    if (pass->shard->job.document_mask)
        return pt_cols(pt_pass_positions(pass), own.first, own.count);
    return pt_rows(pass->buffer[PT_POSITIONS], 0, 1);
}

static struct pt_tensor position_order_of(const struct pt_pass *pass)
{
    if (pass->shard->job.document_mask)
        return pt_cols(pt_pass_batch(pass, PT_BATCH_POSITION_ORDER), 0,
                       pass->shard->own_tokens.count);
    return pt_rows(pass->buffer[PT_POSITIONS], 1, 1);
}

void pt_embedding_forward(const struct pt_pass *pass)
{
    struct pt_embed tokens = {
        .out = pt_partial_sums(pass, pass->output),
        .table = pass->linear[PT_SLOT_EMBEDDING].weight,
        .ids = pt_pass_batch(pass, PT_BATCH_IDS),
        .first_id = pass->shard->vocabulary.first,
    };
    pass->ops->embed(pass->device, &tokens);
    pt_reduce_tokens(pass, pass->output);
    if (!pass->shard->job.model.learned_positions)
        return;

    struct pt_embed positions = {
        .out = pass->buffer[PT_BRANCH],
        .table = pass->linear[PT_SLOT_POSITIONS].weight,
        .ids = positions_of(pass),
    };
    pass->ops->embed(pass->device, &positions);
    pass->ops->add(pass->device,
                   &(struct pt_add){.out = pass->output, .a = pass->output, .b = positions.out});
}

void pt_embedding_backward_weights(const struct pt_pass *pass)
{
    struct pt_embed_backward tokens = {
        .dtable = pass->linear[PT_SLOT_EMBEDDING].dweight,
        .dout = pt_gather_tokens(pass, pass->doutput),
        .ids = pt_pass_batch(pass, PT_BATCH_IDS),
        .order = pt_pass_batch(pass, PT_BATCH_ORDER),
        .first_id = pass->shard->vocabulary.first,
    };
    pass->ops->embed_backward(pass->device, &tokens);
    if (!pass->shard->job.model.learned_positions)
        return;

    struct pt_embed_backward positions = {
        .dtable = pass->linear[PT_SLOT_POSITIONS].dweight,
        .dout = pass->doutput,
        .ids = positions_of(pass),
        .order = position_order_of(pass),
    };
    pass->ops->embed_backward(pass->device, &positions);
}
