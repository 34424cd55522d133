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

static void add_positions(const struct pt_pass *pass)
{
    struct pt_embed positions = {
        .out = pass->shared[PT_BRANCH],
        .table = pass->linear[PT_POSITION_TABLE].weight,
        .ids = positions_of(pass),
    };
    pass->ops->embed(pass->device, &positions);
    pass->ops->add(pass->device,
                   &(struct pt_add){.out = pass->output, .a = pass->output, .b = positions.out});
}

static int forward(const struct pt_pass *pass, struct pt_error *error)
{
    (void)error;
    const struct pt_model *model = &pass->shard->job.model;
    struct pt_embed tokens = {
        .out = pt_partial_sums(pass->tp, pass->output),
        .table = pass->linear[PT_TOKEN_TABLE].weight,
        .ids = pt_pass_batch(pass, PT_BATCH_IDS),
        .first_id = pass->shard->vocabulary.first,
    };
    pass->ops->embed(pass->device, &tokens);
    pt_wait(pass->engine, pt_start_reducing_tokens(pass->tp, pass->output));
    pt_multiply_by(pass, model->embedding_multiplier, pass->output, pass->output);
    if (model->learned_positions)
        add_positions(pass);
    pt_drop_out(pass, model->embedding_dropout, pass->output, pass->output);
    return 0;
}

/* For the rows of this rank's table from `first` up to `end`. */
static void add_to_tokens(const struct pt_pass *pass, struct pt_tensor dout, int64_t first,
                          int64_t end)
{
    struct pt_embed_backward tokens = {
        .dtable = pt_rows(pass->linear[PT_TOKEN_TABLE].dweight, first, end - first),
        .dout = dout,
        .ids = pt_pass_batch(pass, PT_BATCH_IDS),
        .order = pt_pass_batch(pass, PT_BATCH_ORDER),
        .first_id = pass->shard->vocabulary.first + (int)first,
    };
    if (end > first)
        pass->ops->embed_backward(pass->device, &tokens);
}

/* It has only weight gradients, so it runs in the action that finds those. */
static void backward(const struct pt_pass *pass)
{
    const struct pt_model *model = &pass->shard->job.model;
    struct pt_tensor spare = pass->shared[PT_BRANCH];
    if (!pass->linear[PT_TOKEN_TABLE].dweight.data)
        return;
    struct pt_tensor dout = pt_drop_out(pass, model->embedding_dropout, spare, pass->doutput);
    if (model->learned_positions) {
        struct pt_embed_backward positions = {
            .dtable = pass->linear[PT_POSITION_TABLE].dweight,
            .dout = dout,
            .ids = positions_of(pass),
            .order = position_order_of(pass),
        };
        pass->ops->embed_backward(pass->device, &positions);
    }
    dout =
        pt_gather_tokens(pass->tp, pt_multiply_by(pass, model->embedding_multiplier, spare, dout));
    int64_t rows = pass->shard->vocabulary.count,
            padding = model->padding.id - pass->shard->vocabulary.first;
    if (!model->padding.used || padding < 0 || padding >= rows)
        padding = rows;
    add_to_tokens(pass, dout, 0, padding);
    add_to_tokens(pass, dout, padding + 1, rows);
}

const struct pt_module_code pt_embedding_code = {upload_positions, forward, backward, backward};
