/* The vocabulary-parallel embedding: each tensor rank looks up the tokens that are in its slice. */
#include <stdlib.h>

#include "model/modules/embedding.h"
#include "worker/layers/block.h"
#include "worker/parallel/ring_attention.h"

static int upload_positions(const struct pt_pass *pass, struct pt_error *error)
{
    const struct pt_shard *shard = pass->shard;
    struct pt_tensor positions = pass->buffer[PT_POSITIONS];
    if (positions.rows == 0)
        return 0;
    int32_t *values = malloc(pt_tensor_bytes(positions));
    if (!values)
        return pt_out_of_memory(error);
    /* Positions ascend along a sequence, so visiting its places in turn sorts the rows. */
    struct pt_span own = shard->own_tokens;
    int32_t *order = values + own.count;
    for (int place = 0; place < shard->length; place++) {
        for (int row = place - own.first; row < own.count; row += shard->length) {
            if (row >= 0) {
                values[row] = pt_context_position(shard, place);
                *order++ = row;
            }
        }
    }
    pt_engine_upload(pass->engine, positions, values);
    free(values);
    return 0;
}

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

static int forward(const struct pt_pass *pass, struct pt_error *error)
{
    (void)error;
    struct pt_embed tokens = {
        .out = pt_partial_sums(pass->tp, pass->output),
        .table = pass->linear[PT_TOKEN_TABLE].weight,
        .ids = pt_pass_batch(pass, PT_BATCH_IDS),
        .first_id = pass->shard->vocabulary.first,
    };
    pass->ops->embed(pass->device, &tokens);
    pt_wait(pass->engine, pt_start_reducing_tokens(pass->tp, pass->output));
    pt_multiply_by(pass, pass->shard->job.model.embedding_multiplier, pass->output, pass->output);
    if (!pass->shard->job.model.learned_positions)
        return 0;

    struct pt_embed positions = {
        .out = pass->shared[PT_BRANCH],
        .table = pass->linear[PT_POSITION_TABLE].weight,
        .ids = positions_of(pass),
    };
    pass->ops->embed(pass->device, &positions);
    pass->ops->add(pass->device,
                   &(struct pt_add){.out = pass->output, .a = pass->output, .b = positions.out});
    return 0;
}

/* It has only weight gradients, so it runs in the action that finds those. */
static void backward(const struct pt_pass *pass)
{
    struct pt_tensor dout = pt_multiply_by(pass, pass->shard->job.model.embedding_multiplier,
                                           pass->shared[PT_BRANCH], pass->doutput);
    struct pt_embed_backward tokens = {
        .dtable = pass->linear[PT_TOKEN_TABLE].dweight,
        .dout = pt_gather_tokens(pass->tp, dout),
        .ids = pt_pass_batch(pass, PT_BATCH_IDS),
        .order = pt_pass_batch(pass, PT_BATCH_ORDER),
        .first_id = pass->shard->vocabulary.first,
    };
    pass->ops->embed_backward(pass->device, &tokens);
    if (!pass->shard->job.model.learned_positions)
        return;

    struct pt_embed_backward positions = {
        .dtable = pass->linear[PT_POSITION_TABLE].dweight,
        .dout = pass->doutput,
        .ids = positions_of(pass),
        .order = position_order_of(pass),
    };
    pass->ops->embed_backward(pass->device, &positions);
}

const struct pt_module_code pt_embedding_code = {upload_positions, forward, backward, backward};
