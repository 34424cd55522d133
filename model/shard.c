#include "model/shard.h"

#include <math.h>

#include "common/arithmetic.h"

enum {
    VOCABULARY_MULTIPLE = 64, /* whole tiles for the largest matmul in the model */
    MAX_TOKENS = 1 << 24,     /* per micro-batch: experts count them in fp32 */
    MAX_ROUTED = 1 << 30,     /* those tokens times the experts that each goes to */
    /* Enough for the head's matmuls to hide the traffic of adding to its fp32 gradient. */
    MAX_HEAD_ROWS = 4096,
};

/* Far beyond any device, and low enough that no count of bytes overflows 64 bits. */
#define MAX_ACTIVATIONS 1e16

static struct pt_span replica_micro_batches(const struct pt_workload *job, int replica)
{
    int all = job->batch / job->mbs, each = all / job->degrees.dp;
    if (job->shares.count < 2)
        return (struct pt_span){replica * each, each};
    int first = pt_partition_share(&job->shares, replica, all);
    return (struct pt_span){first, pt_partition_share(&job->shares, replica + 1, all) - first};
}

/* Shares are rounded, unless that could leave a replica idle or an expert group out of step. */
static int check_shares(const struct pt_workload *job, struct pt_error *error)
{
    int64_t sum = pt_partition_sum(&job->shares, job->degrees.dp);
    int least = PT_LARGEST_PART, divisor = 0, all = job->batch / job->mbs;
    for (int i = 0; i < job->shares.count; i++) {
        least = (int)pt_min(least, job->shares.runs[i].value);
        divisor = pt_greatest_common_divisor(divisor, job->shares.runs[i].value);
    }
    int64_t unit = sum / pt_max(divisor, 1) * job->mbs;
    if (job->batch % unit == 0 ||
        (job->batch % job->mbs == 0 && job->degrees.ep == 1 && (int64_t)least * all >= sum))
        return 0;
    char text[PT_PARTITION_TEXT_SIZE];
    return pt_refuse(error,
                     "a batch of %d sequences cannot be divided as shares=%s in micro-batches of "
                     "mbs=%d; use a multiple of %lld, such as --batch %lld",
                     job->batch, pt_partition_format(&job->shares, text), job->mbs, (long long)unit,
                     (long long)pt_round_up(job->batch, unit));
}

int pt_workload_check_batch(const struct pt_workload *job, struct pt_error *error)
{
    int64_t unit = (int64_t)job->degrees.dp * job->mbs;
    if (job->shares.count > 1 && check_shares(job, error))
        return -1;
    if (job->shares.count < 2 && job->batch % unit)
        return pt_refuse(error,
                         "a batch of %d sequences cannot be shared out to dp=%d replicas in "
                         "micro-batches of mbs=%d; use a multiple of %lld, such as --batch %lld",
                         job->batch, job->degrees.dp, job->mbs, (long long)unit,
                         (long long)pt_round_up(job->batch, unit));
    if ((int64_t)job->mbs * job->seq > MAX_TOKENS)
        return pt_refuse(error,
                         "mbs=%d sequences of seq=%d make a micro-batch of over %d tokens; "
                         "lower mbs, or else seq",
                         job->mbs, job->seq, MAX_TOKENS);
    if ((int64_t)job->mbs * job->seq * job->model.specs[0].mlp.top_k > MAX_ROUTED)
        return pt_refuse(error,
                         "mbs=%d sequences of seq=%d, with %d experts for each token, route over "
                         "%d tokens at once; lower mbs or seq",
                         job->mbs, job->seq, job->model.specs[0].mlp.top_k, MAX_ROUTED);
    return 0;
}

int pt_workload_check_expert_queue(const struct pt_workload *job, struct pt_error *error)
{
    const struct pt_degrees *degrees = &job->degrees;
    int64_t tokens = (int64_t)job->mbs * (job->seq / degrees->cp) / degrees->tp;
    int64_t choices =
        pt_min(job->model.specs[0].mlp.top_k, pt_model_experts(&job->model) / degrees->ep);
    if (degrees->ep == 1 || (double)tokens * (double)choices * degrees->ep <= INT32_MAX)
        return 0;
    return pt_refuse(error,
                     "mbs=%d sequences of seq=%d with ep=%d could send over %d tokens to one "
                     "rank's experts; lower mbs or ep, or raise cp",
                     job->mbs, job->seq, degrees->ep, INT32_MAX);
}

static bool splits_evenly(const struct pt_workload *job, int seq)
{
    int tp = job->degrees.tp, cp = job->degrees.cp;
    return (cp == 1 || seq % (2 * (int64_t)cp) == 0) && (int64_t)job->mbs * (seq / cp) % tp == 0;
}

static int check_sequence(const struct pt_workload *job, struct pt_error *error)
{
    const struct pt_model *model = &job->model;
    if (model->learned_positions && job->seq > model->positions)
        return pt_refuse(error,
                         "seq=%d is longer than the model's %d learned positions; use --seq %d "
                         "or less",
                         job->seq, model->positions, model->positions);
    if (splits_evenly(job, job->seq))
        return 0;

    int fitting = job->seq;
    while (fitting > 0 && !splits_evenly(job, fitting))
        fitting--;
    while (fitting == 0 || !splits_evenly(job, fitting))
        fitting++;
    return pt_refuse(error,
                     "seq=%d cannot be split by tp=%d and cp=%d: cp cuts a sequence into 2*cp "
                     "equal parts, and tp must divide mbs*seq/cp; use --seq %d, for example",
                     job->seq, job->degrees.tp, job->degrees.cp, fitting);
}

int pt_workload_check_chunks(const struct pt_workload *job, struct pt_error *error)
{
    int layers = job->model.layers, stages = job->degrees.pp;
    char text[PT_PARTITION_TEXT_SIZE];
    if (job->split.count && pt_partition_sum(&job->split, stages) != layers)
        return pt_refuse(error,
                         "split=%s has %lld layers in all, and the model has %d; correct split",
                         pt_partition_format(&job->split, text),
                         (long long)pt_partition_sum(&job->split, stages), layers);
    if ((int64_t)stages * job->vpp <= layers)
        return 0;
    return pt_refuse(error,
                     "pp=%d stages of vpp=%d chunks need at least %lld layers, and the model has "
                     "%d; %s",
                     stages, job->vpp, (long long)stages * job->vpp, layers,
                     layers / stages > 1 ? "lower vpp"
                                         : "lower pp, or use schedule=1f1b without vpp");
}

/* The layers in the first `chunks` chunks of stages `first` up to `end`, under a split. */
static int split_layers(const struct pt_shard *shard, int chunks, int first, int end)
{
    const struct pt_partition *split = &shard->job.split;
    int64_t layers = 0;
    for (int i = 0, stage = 0; i < split->count; stage += split->runs[i++].repeat) {
        int64_t stages = pt_min(stage + split->runs[i].repeat, end) - pt_max(stage, first);
        layers += pt_max(stages, 0) *
                  pt_ceil_div((int64_t)split->runs[i].value * chunks, shard->pipeline.chunks);
    }
    return (int)layers;
}

struct pt_span pt_chunk_layers(const struct pt_shard *shard, int chunk)
{
    int stage = shard->at.pp, stages = shard->pipeline.stages;
    if (shard->job.split.count)
        return (struct pt_span){
            split_layers(shard, chunk + 1, 0, stage) + split_layers(shard, chunk, stage, stages),
            split_layers(shard, chunk + 1, stage, stage + 1) -
                split_layers(shard, chunk, stage, stage + 1),
        };
    int piece = chunk * stages + stage;
    return (struct pt_span){(int)pt_partition_sum(&shard->default_split, piece),
                            pt_partition_at(&shard->default_split, piece)};
}

struct pt_span pt_padded_part(int total, int parts, int index, int multiple)
{
    int count = (int)pt_round_up(pt_ceil_div(total, parts), multiple);
    return (struct pt_span){index * count, count};
}

int pt_tokens_per_peer(int tokens, int top_k, int experts, int ep)
{
    int elsewhere = experts - experts / ep;
    double missed = 1;
    for (int i = 0; i < top_k && missed > 0; i++)
        missed *= (double)(elsewhere - i) / (experts - i);
    return tokens - (int)(tokens * missed);
}

/* A quarter more than even routing brings, but no more than the worst routing can. */
static void size_experts(struct pt_shard *shard)
{
    const struct pt_model *model = &shard->job.model;
    int tokens = shard->own_tokens.count, top_k = model->specs[0].mlp.top_k,
        ep = shard->job.degrees.ep;
    int64_t all = (int64_t)ep * tokens;
    shard->tokens_per_peer = pt_tokens_per_peer(tokens, top_k, pt_model_experts(model), ep);
    shard->arrival_capacity =
        (int)pt_min(pt_ceil_div((int64_t)5 * ep * shard->tokens_per_peer, 4), all);
    shard->expert_capacity = (int)pt_min(pt_ceil_div((int64_t)5 * tokens * top_k, 4),
                                         all * pt_min(top_k, shard->experts.count));
}

/* Equal parts, and at least two. */
static int head_rows(int tokens)
{
    return (int)pt_ceil_div(tokens, pt_max(pt_ceil_div(tokens, MAX_HEAD_ROWS), 2));
}

/*
 * What cuDNN's backward pass takes on an H100: dq in fp32, two statistics, and under GQA dk and dv
 * for each query head, which take fp32 if documents are packed. Then, and in a ring, the gradients
 * also pass through in bf16.
 */
static int64_t attention_workspace(const struct pt_shard *shard)
{
    int64_t heads = shard->heads.count, kv_heads = shard->kv_heads.count;
    int64_t size = shard->job.model.specs[0].attention.head_dim;
    bool packed = shard->job.document_mask;
    int64_t bytes = heads * (4 * size + 8);
    if (heads > kv_heads)
        bytes += heads * 2 * size * (packed ? 4 : 2);
    if (packed || shard->job.degrees.cp > 1)
        bytes += (heads + 2 * kv_heads) * 2 * size;
    return shard->job.dtype == PT_FP32 ? 0 : shard->tokens * bytes;
}

/* The numbers that a full pipeline holds, to within a small factor, if no rank shared them. */
static int check_activations(const struct pt_workload *job, struct pt_error *error)
{
    const struct pt_model *model = &job->model;
    double width = 0;
    for (int i = 0; i <= model->variants; i++) {
        const struct pt_layer_spec *layer = &model->specs[i];
        width = fmax(width, (double)(model->hidden + layer->mlp.width) * (layer->mlp.top_k + 1) +
                                (double)layer->attention.heads * layer->attention.head_dim +
                                (double)layer->mlp.experts * job->degrees.ep);
    }
    double count = width * job->mbs * job->seq * model->layers * job->degrees.pp;
    if (count <= MAX_ACTIVATIONS)
        return 0;
    return pt_refuse(error,
                     "mbs=%d sequences of seq=%d make %.1e activations in this model, over the "
                     "limit of %.0e; lower mbs or seq",
                     job->mbs, job->seq, count, MAX_ACTIVATIONS);
}

/* More of them hide more, but make smaller matmuls and messages. None may cut a recipe's block. */
static int tensor_chunks(const struct pt_shard *shard)
{
    struct pt_narrow_format format = pt_recipes[shard->recipe].formats[PT_INPUT_T];
    int multiple = (int)pt_max(format.block_cols, 1);
    int chunks = shard->job.degrees.tp == 1                                 ? 1
                 : shard->tokens >= PT_MOST_TENSOR_CHUNKS * PT_CHUNK_TOKENS ? PT_MOST_TENSOR_CHUNKS
                                                                            : 2;
    while (chunks > 1 && shard->own_tokens.count % (chunks * multiple))
        chunks /= 2;
    return chunks;
}

int pt_shard_init(struct pt_shard *shard, const struct pt_workload *job,
                  const struct pt_degrees *at, struct pt_error *error)
{
    const struct pt_model *model = &job->model;
    const struct pt_degrees *degrees = &job->degrees;
    if (pt_model_check_degrees(model, degrees, error) || pt_workload_check_chunks(job, error) ||
        pt_workload_check_batch(job, error) || check_sequence(job, error) ||
        check_activations(job, error))
        return -1;

    const struct pt_attention_spec *attention = &model->specs[0].attention;
    int length = job->seq / degrees->cp;
    struct pt_span micro_batches = replica_micro_batches(job, at->dp);
    *shard = (struct pt_shard){
        .job = *job,
        .at = *at,
        .first_stage = at->pp == 0,
        .last_stage = at->pp == degrees->pp - 1,
        .pipeline = {job->schedule, degrees->pp, (int)pt_max(job->vpp, 1), micro_batches.count},
        .heads = pt_padded_part(attention->heads, degrees->tp, at->tp, 1),
        .kv_heads =
            pt_padded_part(attention->kv_heads, degrees->tp, at->tp / pt_kv_replicas(job), 1),
        .experts = pt_padded_part(pt_model_experts(model), degrees->ep, at->ep, 1),
        .vocabulary = pt_padded_part(model->vocabulary, degrees->tp, at->tp, VOCABULARY_MULTIPLE),
        .micro_batches = micro_batches.count,
        .first_micro_batch = micro_batches.first,
        .length = length,
        .tokens = job->mbs * length,
        .own_tokens = pt_padded_part(job->mbs * length, degrees->tp, at->tp, 1),
    };
    if (!job->split.count)
        shard->default_split =
            pt_default_split(model, job->seq, degrees->pp, shard->pipeline.chunks);
    if (job->recipe && shard->own_tokens.count % pt_recipes[job->recipe].token_multiple == 0)
        shard->recipe = job->recipe;
    shard->tensor_chunks = tensor_chunks(shard);
    size_experts(shard);
    shard->attention_workspace = attention_workspace(shard);
    shard->head_rows = head_rows(shard->tokens);
    for (int chunk = 0; chunk < shard->pipeline.chunks; chunk++) {
        int layers = pt_chunk_layers(shard, chunk).count;
        shard->layers += layers;
        shard->chunk_layers = (int)pt_max(shard->chunk_layers, layers);
    }
    return 0;
}

struct pt_unit_range pt_action_units(const struct pt_shard *shard, const struct pt_action *action,
                                     bool evaluating)
{
    struct pt_span layers = {PT_EMBEDDING_UNIT + 1, 0};
    for (int chunk = 0; chunk <= action->chunk; chunk++)
        layers = (struct pt_span){layers.first + layers.count, pt_chunk_layers(shard, chunk).count};

    bool forward = action->kind == PT_FORWARD;
    bool embeds = shard->first_stage && action->chunk == 0 && action->kind != PT_BACKWARD_INPUT;
    bool ends = shard->last_stage && action->chunk == shard->pipeline.chunks - 1 &&
                (!forward || evaluating);
    int lowest = layers.first - embeds, highest = layers.first + layers.count - 1 + ends;
    return forward ? (struct pt_unit_range){lowest, highest, 1, layers}
                   : (struct pt_unit_range){highest, lowest, -1, layers};
}

struct pt_passes pt_action_passes(const struct pt_shard *shard, const struct pt_action *action,
                                  int unit)
{
    struct pt_span chosen = {0};
    if (shard->job.full_layers)
        chosen = pt_action_units(shard, action, false).layers;
    chosen.count = (int)pt_min(chosen.count, shard->job.full_layers);
    bool full = shard->job.recompute == PT_RECOMPUTE_FULL ||
                (unit >= chosen.first && unit < chosen.first + chosen.count);
    bool input = action->kind == PT_BACKWARD || action->kind == PT_BACKWARD_INPUT;
    bool recomputed = input && full;
    return (struct pt_passes){
        .forward = action->kind == PT_FORWARD || recomputed,
        .recomputed = recomputed,
        .input_gradient = input,
        .weight_gradient = action->kind == PT_BACKWARD || action->kind == PT_BACKWARD_WEIGHTS,
    };
}

int pt_kv_replicas(const struct pt_workload *job)
{
    return (int)pt_max(job->degrees.tp / pt_max(job->model.specs[0].attention.kv_heads, 1), 1);
}

int pt_span_valid(struct pt_span span, int total)
{
    return (int)pt_max(pt_min(span.count, total - span.first), 0);
}
