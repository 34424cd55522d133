#include "model/memory.h"

#include "common/arithmetic.h"

enum { ALIGNMENT = 256 }; /* bytes */

/* A size, or 0 if the buffer is not needed. */
static int64_t when(bool needed, int64_t size)
{
    return needed ? size : 0;
}

static void set(struct pt_memory_plan *plan, enum pt_buffer buffer, enum pt_dtype type,
                int64_t rows, int64_t cols)
{
    plan->buffers[buffer] = (struct pt_buffer_plan){.type = type, .rows = rows, .cols = cols};
}

static void plan_residual_stream(struct pt_memory_plan *plan, const struct pt_shard *shard)
{
    static const enum pt_buffer own_rows[] = {
        PT_OUTPUT,   PT_ATTENTION_NORMED, PT_MIDDLE,   PT_MLP_NORMED,
        PT_D_OUTPUT, PT_D_MIDDLE,         PT_BOUNDARY, PT_BRANCH,
    };
    enum pt_dtype type = shard->job.dtype;
    int64_t own = shard->own_tokens.count, hidden = shard->job.model.hidden;
    int64_t all = when(shard->job.degrees.tp > 1, shard->tokens);
    for (int i = 0; i < PT_COUNT(own_rows); i++)
        set(plan, own_rows[i], type, own, hidden);
    set(plan, PT_ATTENTION_STATS, PT_FP32, own, 2);
    set(plan, PT_MLP_STATS, PT_FP32, own, 2);
    set(plan, PT_ALL_TOKENS, type, all, hidden);
    set(plan, PT_ALL_GRADIENTS, type, all, hidden);
    set(plan, PT_PARTIAL_SUMS, type, all, hidden);
}

static void plan_attention(struct pt_memory_plan *plan, const struct pt_shard *shard)
{
    const struct pt_model *model = &shard->job.model;
    enum pt_dtype type = shard->job.dtype;
    int64_t tokens = shard->tokens, ring = when(shard->job.degrees.cp > 1, tokens);
    int64_t q = (int64_t)shard->heads.count * model->head_dim;
    int64_t kv = 2 * (int64_t)shard->kv_heads.count * model->head_dim;
    set(plan, PT_QKV, type, tokens, q + kv);
    set(plan, PT_D_QKV, type, tokens, q + kv);
    set(plan, PT_RAW_QK, type, when(model->head_norm, tokens), q + kv / 2);
    set(plan, PT_ATTENDED, type, tokens, q);
    set(plan, PT_D_ATTENDED, type, tokens, q);
    set(plan, PT_LSE, PT_FP32, tokens, shard->heads.count);
    set(plan, PT_DELTA, PT_FP32, tokens, shard->heads.count);
    set(plan, PT_ATTENTION_WORKSPACE, PT_INT32, 1, pt_ceil_div(shard->attention_workspace, 4));
    set(plan, PT_RING_KV, type, 2 * ring, kv);
    set(plan, PT_D_RING_KV, PT_FP32, 3 * ring, kv);
    set(plan, PT_RING_SUM, PT_FP32, ring, q);
    /* In a document, any of this rank's tokens may have any earlier position. */
    int64_t positions = shard->job.document_mask ? shard->job.seq : shard->length;
    set(plan, PT_ROPE_TABLE, PT_FP32, when(model->rope.theta > 0, positions), model->head_dim);
}

static void plan_mlp(struct pt_memory_plan *plan, const struct pt_shard *shard)
{
    enum pt_dtype type = shard->job.dtype;
    int64_t rows = shard->job.model.experts ? shard->expert_capacity : shard->tokens;
    int64_t ffn = shard->ffn.count, up = shard->job.model.gated ? 2 * ffn : ffn;
    set(plan, PT_UP, type, rows, up);
    set(plan, PT_D_UP, type, rows, up);
    set(plan, PT_ACTIVATED, type, rows, ffn);
    set(plan, PT_D_ACTIVATED, type, rows, ffn);
}

static void plan_experts(struct pt_memory_plan *plan, const struct pt_shard *shard)
{
    const struct pt_model *model = &shard->job.model;
    enum pt_dtype type = shard->job.dtype;
    int64_t own = shard->own_tokens.count, top_k = model->top_k, mbs = shard->job.mbs;
    int64_t padded = pt_round_up(model->experts, PT_WIDTH_MULTIPLE);
    set(plan, PT_PROBABILITIES, PT_FP32, own, padded);
    set(plan, PT_D_ROUTER, type, own, padded);
    set(plan, PT_CHOICES, PT_INT32, own, top_k);
    set(plan, PT_SLOTS, PT_INT32, own, top_k);
    set(plan, PT_GATES, PT_FP32, own, top_k);
    set(plan, PT_D_GATES, PT_FP32, own, top_k);
    set(plan, PT_EXPERT_COUNTS, PT_FP32, mbs, model->experts);
    set(plan, PT_ALL_COUNTS, PT_FP32, shard->job.degrees.ep * mbs, model->experts);
    set(plan, PT_SORTED, type, own * top_k, model->hidden);
    set(plan, PT_D_SORTED, type, own * top_k, model->hidden);
    set(plan, PT_RETURNED, type, own * top_k, model->hidden);
    set(plan, PT_EXPERT_INPUT, type, shard->expert_capacity, model->hidden);
    set(plan, PT_EXPERT_OUTPUT, type, shard->expert_capacity, model->hidden);
    set(plan, PT_D_EXPERT_OUTPUT, type, shard->expert_capacity, model->hidden);
    /* With one sender or one expert, the order by sender is the order by expert. */
    int64_t transit =
        when(shard->job.degrees.ep > 1 && shard->experts.count > 1, shard->expert_capacity);
    set(plan, PT_TRANSIT, type, transit, model->hidden);
    set(plan, PT_TRANSIT_SLOTS, PT_INT32, transit, 1);
}

static void plan_ends(struct pt_memory_plan *plan, const struct pt_shard *shard)
{
    const struct pt_model *model = &shard->job.model;
    bool first = shard->first_stage, last = shard->last_stage, masked = shard->job.document_mask;
    int64_t tokens = shard->tokens, own = shard->own_tokens.count;
    set(plan, PT_FINAL_STATS, PT_FP32, when(last, own), 2);
    set(plan, PT_FINAL_NORMED, shard->job.dtype, when(last, own), model->hidden);
    set(plan, PT_LOGITS, shard->job.dtype, when(last, shard->head_rows), shard->vocabulary.count);
    set(plan, PT_LOGIT_STATS, PT_FP32,
        when(last, (int64_t)shard->job.degrees.tp * shard->head_rows), 2);
    set(plan, PT_TOKEN_LOSSES, PT_FP32, 1, tokens);
    set(plan, PT_POSITIONS, PT_INT32, when(first && model->learned_positions && !masked, 2), own);
    set(plan, PT_BATCH, PT_INT32,
        when(first || last || masked, (int64_t)shard->micro_batches * pt_batch_rows(&shard->job)),
        tokens);
    set(plan, PT_TOTALS, PT_FP32, 1, PT_TOTAL_COUNT);
}

static bool is_recomputed(enum pt_buffer buffer, enum pt_recompute recompute)
{
    if (recompute == PT_RECOMPUTE_FULL)
        return buffer != PT_OUTPUT;
    return recompute == PT_RECOMPUTE_SELECTIVE &&
           (buffer == PT_ATTENTION_NORMED || buffer == PT_MLP_NORMED || buffer == PT_ACTIVATED);
}

/* How many actions' worth of a buffer exist at once, or 0 if everything shares one. */
static int copies_of(enum pt_buffer buffer, const struct pt_shard *shard,
                     const struct pt_schedule *schedule)
{
    if (buffer < PT_D_OUTPUT)
        return is_recomputed(buffer, shard->job.recompute) ? 0 : schedule->in_flight;
    if (buffer < PT_BOUNDARY)
        return schedule->kept;
    return buffer == PT_BOUNDARY ? schedule->boundaries : 0;
}

static void place(struct pt_memory_plan *plan, enum pt_buffer which, int layers, int copies)
{
    struct pt_buffer_plan *buffer = &plan->buffers[which];
    int64_t bytes =
        pt_round_up(buffer->rows * buffer->cols * pt_dtype_size(buffer->type), ALIGNMENT);
    buffer->offset = plan->activations;
    if (copies && which != PT_BOUNDARY) {
        buffer->layer_step = bytes;
        bytes *= layers - (which == PT_OUTPUT || which == PT_D_OUTPUT);
    }
    if (copies) {
        buffer->copy_step = bytes;
        bytes *= copies;
    }
    plan->activations += bytes;
}

void pt_memory_plan(struct pt_memory_plan *plan, const struct pt_shard *shard,
                    const struct pt_parameters *parameters, const struct pt_schedule *schedule)
{
    int64_t element = pt_dtype_size(shard->job.dtype), fp32 = pt_dtype_size(PT_FP32);
    /* Two moments, and master weights unless the weights are fp32 themselves. */
    int64_t states = shard->job.dtype == PT_FP32 ? 2 : 3;
    *plan = (struct pt_memory_plan){
        .weights = (parameters->weight_size + PT_WINDOWS * parameters->weight_window) * element,
        .gradients = (parameters->gradient_size + PT_WINDOWS * parameters->gradient_window) * fp32,
        .optimizer = parameters->state_size * fp32 * states,
    };
    plan_residual_stream(plan, shard);
    plan_attention(plan, shard);
    plan_mlp(plan, shard);
    plan_experts(plan, shard);
    plan_ends(plan, shard);
    for (enum pt_buffer buffer = 0; buffer < PT_BUFFER_COUNT; buffer++)
        place(plan, buffer, shard->chunk_layers, copies_of(buffer, shard, schedule));
    plan->total = plan->weights + plan->gradients + plan->optimizer + plan->activations;
}
