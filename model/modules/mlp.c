#include "model/modules/mlp.h"

#include "common/arithmetic.h"

/* The gate, up and down projections. */
static void declare_mlp(const struct pt_model *model, const struct pt_mlp_spec *mlp,
                        const char *const names[3], struct pt_parameter_spec up,
                        struct pt_parameter_spec p[3])
{
    up.cols = model->hidden;
    up.bias = mlp->bias;
    for (int i = 0; i < 3; i++) {
        p[i] = up;
        p[i].name = names[i];
    }
    p[0].rows = mlp->gated ? up.rows : 0;
    p[1].fused = true;
    p[2].rows = up.cols;
    p[2].cols = up.rows;
    p[2].kind = PT_RESIDUAL_LINEAR;
    p[2].by_inputs = true;
}

static void mlp_parameters(const struct pt_model *model, const struct pt_layer_spec *layer,
                           struct pt_parameter_spec *p)
{
    static const char *const names[] = {"mlp.gate", "mlp.up", "mlp.down"};
    pt_block_parameters(model, layer, "mlp.norm", "mlp.post_norm", p);
    declare_mlp(model, &layer->mlp, names,
                (struct pt_parameter_spec){.rows = layer->mlp.width, .split = PT_BY_WIDTH},
                &p[PT_GATE_UP]);
}

/* Experts are whole, shared ones too: a rank runs those on its own tokens, and sends nothing. */
static void moe_parameters(const struct pt_model *model, const struct pt_layer_spec *layer,
                           struct pt_parameter_spec *p)
{
    static const char *const routed[] = {"experts.gate", "experts.up", "experts.down"};
    static const char *const shared[] = {"shared.gate", "shared.up", "shared.down"};
    const struct pt_mlp_spec *mlp = &layer->mlp;
    pt_block_parameters(model, layer, "mlp.norm", "mlp.post_norm", p);
    struct pt_parameter_spec up = {
        .rows = mlp->width, .split = PT_UNSPLIT_PADDED, .experts = mlp->experts};
    declare_mlp(model, mlp, routed, up, &p[PT_GATE_UP]);
    if (mlp->activation.kind == PT_CLAMPED_SWIGLU) { /* its gates and ups alternate */
        p[PT_GATE_UP].name = "experts.gate_up";
        p[PT_GATE_UP].rows *= 2;
        p[PT_GATE_UP].split = PT_UNSPLIT_PAIRS;
        p[PT_GATE_UP + 1] = (struct pt_parameter_spec){0};
    }
    p[PT_ROUTER] = (struct pt_parameter_spec){"experts.router", mlp->experts, model->hidden,
                                              .split = PT_UNSPLIT_PADDED, .bias = mlp->router.bias};
    if (mlp->router.balancing_bias)
        p[PT_BALANCING_BIAS] = (struct pt_parameter_spec){"experts.balancing_bias", mlp->experts, 1,
                                                          PT_SCORE_OFFSET, .update = PT_BALANCED};
    up.rows = pt_shared_width(mlp);
    up.experts = 0;
    if (up.rows)
        declare_mlp(model, mlp, shared, up, &p[PT_SHARED_GATE_UP]);
    if (mlp->shared_gate)
        p[PT_SHARED_SCORE] = (struct pt_parameter_spec){"shared.score", 1, .cols = model->hidden};
}

/* Fills in PT_UP and the three after it, or their like. */
static void activation_buffers(const struct pt_shard *shard, const struct pt_mlp_spec *mlp,
                               int64_t rows, int64_t width, struct pt_buffer_spec b[4])
{
    enum pt_dtype type = shard->job.dtype;
    int64_t up = mlp->gated ? 2 * width : width;
    b[0] = (struct pt_buffer_spec){PT_SAVED, type, rows, up};
    b[PT_D_UP - PT_UP] = (struct pt_buffer_spec){PT_DEFERRED, type, rows, up};
    b[PT_ACTIVATED - PT_UP] = (struct pt_buffer_spec){PT_CHEAP, type, rows, width};
    b[PT_D_ACTIVATED - PT_UP] = (struct pt_buffer_spec){PT_SCRATCH, type, rows, width};
}

static void mlp_buffers(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                        struct pt_buffer_spec *b)
{
    struct pt_span width =
        pt_padded_part(layer->mlp.width, shard->job.degrees.tp, 0, PT_WIDTH_MULTIPLE);
    pt_block_buffers(shard, layer, b);
    activation_buffers(shard, &layer->mlp, shard->tokens, width.count, &b[PT_UP]);
    pt_keep_input_narrow(shard, b);
    pt_keep_narrow(shard, &b[PT_ACTIVATED], &b[PT_KEPT_INNER]);
}

static void dispatch_buffers(const struct pt_shard *shard, int64_t top_k, struct pt_buffer_spec *b)
{
    enum pt_dtype type = shard->job.dtype;
    int64_t own = shard->own_tokens.count, hidden = shard->job.model.hidden,
            ep = shard->job.degrees.ep;
    int64_t packed = own * pt_min(top_k, ep), arrived = shard->arrival_capacity;
    b[PT_PACKED_SLOTS] = (struct pt_buffer_spec){PT_SAVED, PT_INT32, own, top_k};
    b[PT_PACKED_STARTS] = (struct pt_buffer_spec){PT_SCRATCH, PT_INT32, 2, ep};
    b[PT_SIZES] = (struct pt_buffer_spec){PT_SCRATCH, PT_INT32, ep * ep, 2};
    b[PT_PACKED] = b[PT_D_PACKED] = (struct pt_buffer_spec){PT_SCRATCH, type, packed, hidden};
    b[PT_PACKED_ROUTES] = (struct pt_buffer_spec){PT_SCRATCH, PT_INT32, packed, 2 * top_k};
    b[PT_D_PACKED_GATES] = (struct pt_buffer_spec){PT_SCRATCH, PT_FP32, packed, top_k};
    b[PT_ARRIVED] = (struct pt_buffer_spec){PT_SAVED, type, arrived, hidden};
    b[PT_ARRIVED_ROUTES] = (struct pt_buffer_spec){PT_SAVED, PT_INT32, arrived, 2 * top_k};
    b[PT_D_ARRIVED_GATES] = (struct pt_buffer_spec){PT_SCRATCH, PT_FP32, arrived, top_k};
    b[PT_RESULTS] = (struct pt_buffer_spec){PT_SCRATCH, type, arrived, hidden};
}

static void moe_buffers(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                        struct pt_buffer_spec *b)
{
    const struct pt_workload *job = &shard->job;
    enum pt_dtype type = job->dtype;
    int64_t own = shard->own_tokens.count, top_k = layer->mlp.top_k, hidden = job->model.hidden;
    int64_t experts = layer->mlp.experts, padded = pt_round_up(experts, PT_WIDTH_MULTIPLE);
    int64_t capacity = shard->expert_capacity, mbs = job->mbs;
    int64_t width = layer->mlp.width, shared = width * layer->mlp.shared_experts;
    pt_block_buffers(shard, layer, b);
    activation_buffers(shard, &layer->mlp, capacity, pt_round_up(width, PT_WIDTH_MULTIPLE),
                       &b[PT_UP]);
    activation_buffers(shard, &layer->mlp, own, pt_round_up(shared, PT_WIDTH_MULTIPLE),
                       &b[PT_SHARED_UP]);
    b[PT_PROBABILITIES] = (struct pt_buffer_spec){PT_SAVED, PT_FP32, own, padded};
    b[PT_D_ROUTER] = (struct pt_buffer_spec){PT_DEFERRED, type, own, padded};
    b[PT_CHOICES] = (struct pt_buffer_spec){PT_SAVED, PT_INT32, own, top_k};
    b[PT_GATES] = (struct pt_buffer_spec){PT_SAVED, PT_FP32, own, top_k};
    b[PT_D_GATES] = (struct pt_buffer_spec){PT_SCRATCH, PT_FP32, own, top_k};
    b[PT_EXPERT_COUNTS] = (struct pt_buffer_spec){PT_SAVED, PT_FP32, mbs, experts};
    b[PT_SLOTS] = (struct pt_buffer_spec){PT_SAVED, PT_INT32, shard->arrival_capacity, top_k};
    b[PT_EXPERT_INPUT] = b[PT_EXPERT_OUTPUT] =
        (struct pt_buffer_spec){PT_SCRATCH, type, capacity, hidden};
    b[PT_D_EXPERT_OUTPUT] = (struct pt_buffer_spec){PT_DEFERRED, type, capacity, hidden};
    b[PT_EXPERT_STARTS] = (struct pt_buffer_spec){PT_SAVED, PT_INT32, pt_expert_chunks(shard) + 1,
                                                  shard->experts.count};
    if (job->degrees.ep > 1)
        dispatch_buffers(shard, top_k, b);
}

static void mlp_bytes(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                      struct pt_passes passes, int64_t sent[PT_DIMENSION_COUNT])
{
    sent[PT_TP] = pt_block_bytes(shard, passes);
    if (passes.recomputed && pt_recompute_stops_short(layer))
        sent[PT_TP] -= pt_token_gather_bytes(shard);
}

/* Tokens and their routes go out, and results come back. Routing is even, as in a dry run. */
static void moe_bytes(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                      struct pt_passes passes, int64_t sent[PT_DIMENSION_COUNT])
{
    const struct pt_workload *job = &shard->job;
    int64_t ep = job->degrees.ep, word = pt_dtype_size(PT_INT32), top_k = layer->mlp.top_k;
    int64_t token = job->model.hidden * pt_dtype_size(job->dtype);
    bool returns = !passes.recomputed || !pt_recompute_stops_short(layer);
    int64_t row = passes.forward * ((1 + returns) * token + 2 * top_k * word) +
                  passes.input_gradient * (2 * token + top_k * word);
    sent[PT_EP] = (ep - 1) * shard->tokens_per_peer * row;
    if (passes.forward)
        sent[PT_EP] +=
            (ep - 1) * ep * 2 * word + pt_all_reduce_bytes((int64_t)job->mbs * layer->mlp.experts,
                                                           job->degrees.tp * job->degrees.cp);
}

const struct pt_module pt_mlp_module = {mlp_parameters, NULL, mlp_buffers, mlp_bytes};
const struct pt_module pt_moe_module = {moe_parameters, NULL, moe_buffers, moe_bytes};
