#include "kernels/trace/tracer.h"

#include "common/arithmetic.h"

/* The traffic of an operand that is read or written. One that is left out has none. */
static int64_t once(struct pt_tensor tensor)
{
    return tensor.data ? pt_tensor_bytes(tensor) : 0;
}

/* Of one that is read and then written. */
static int64_t twice(struct pt_tensor tensor)
{
    return 2 * once(tensor);
}

/* A call whose shape is that of one of its matrices. */
static struct pt_call over(struct pt_tensor matrix, const char *variant, int64_t bytes)
{
    return (struct pt_call){
        .variant = variant, .shape = {matrix.rows, matrix.cols}, .bytes = bytes};
}

/* The rows of a table that `rows` ids or positions touch, taking them to differ. */
static struct pt_tensor touched(struct pt_tensor table, int64_t rows)
{
    return pt_reshape(table, pt_min(rows, table.rows), table.cols);
}

/* Defines describe_NAME(), for an operation that needs no more than over(). */
#define OVER(name, tag, matrix, variant, bytes)                                                    \
    static struct pt_call describe_##name(const struct pt_##tag *op)                               \
    {                                                                                              \
        return over(matrix, variant, bytes);                                                       \
    }

OVER(fill, plain_arguments, op->out, NULL, once(op->out))
OVER(copy, plain_arguments, op->x, op->out.type == op->x.type ? NULL : "convert",
     once(op->out) + once(op->x))
OVER(add, add, op->out, NULL, once(op->out) + once(op->a) + once(op->b))
OVER(scale, scale, op->x, NULL, once(op->out) + once(op->x))
OVER(sum, sum, op->x, op->squares ? "squares" : NULL, once(op->x) + twice(op->total))
OVER(sum_rows, plain_arguments, op->x, NULL, once(op->x) + twice(op->out))
OVER(row_dots, row_dots, op->a, NULL,
     once(op->out) + once(op->a) + (op->b.data == op->a.data ? 0 : once(op->b)) + once(op->weight))
OVER(norm, norm, op->x, op->branch.data ? "residual" : NULL,
     once(op->out) + once(op->x) + once(op->branch) + once(op->sum) + once(op->stats) +
         once(op->weight) + once(op->bias))
OVER(norm_backward, norm_backward, op->x, op->residual.data ? "residual" : NULL,
     once(op->dx) + once(op->residual) + once(op->dout) + once(op->x) + once(op->stats) +
         once(op->weight) + twice(op->dweight) + twice(op->dbias))
OVER(sliced_norm, sliced_norm, op->x, NULL,
     twice(op->x) + once(op->saved) + once(op->weight) + once(op->mean_squares))
OVER(qk_norm, qk_norm, op->x, NULL,
     twice(op->x) + once(touched(op->table, op->x.rows)) + once(op->saved) + once(op->weight))
OVER(activation, activation, op->out, NULL, once(op->out) + once(op->x))
OVER(activation_backward, activation_backward, op->dout, NULL,
     once(op->dx) + once(op->dout) + once(op->x))
OVER(dropout, dropout, op->x, NULL, once(op->out) + once(op->x))
OVER(embed, embed, op->out, NULL,
     once(op->out) + once(touched(op->table, op->out.rows)) + once(op->ids))
OVER(embed_backward, embed_backward, op->dout, NULL,
     once(op->dout) + twice(touched(op->dtable, op->dout.rows)) + once(op->ids) + once(op->order))
OVER(logit_stats, logit_stats, op->logits.values, NULL,
     once(op->logits.values) + once(op->logits.targets) + once(op->stats))
OVER(cross_entropy, cross_entropy, op->logits.values, NULL,
     twice(op->logits.values) + once(op->logits.targets) + once(op->stats) + once(op->losses))

static struct pt_call describe_matmul(const struct pt_matmul *op)
{
    static const char *const variants[][2] = {{"NN", "NN+"}, {"NT", "NT+"}, {"TN", "TN+"}};
    int64_t k = pt_matmul_depth(op);
    return (struct pt_call){
        .variant = variants[op->transpose_a ? 2 : op->transpose_b][op->accumulate],
        .shape = {op->out.rows, op->out.cols, k},
        .flops = 2 * pt_tensor_count(op->out) * k,
        .bytes = once(op->a) + once(op->b) + once(op->bias) + (1 + op->accumulate) * once(op->out)};
}

static int64_t narrow_once(struct pt_narrow x)
{
    struct pt_narrow_layout layout = pt_narrow_layout_of(x.format, x.rows, x.depth);
    return x.data ? x.rows * layout.row_bytes + layout.scale_bytes : 0;
}

static enum pt_recipe recipe_of(struct pt_narrow_format format)
{
    int recipe = PT_FP8;
    while (pt_recipes[recipe].formats[PT_INPUT].scaling != format.scaling)
        recipe++;
    return recipe;
}

static struct pt_call describe_quantize(const struct pt_quantize *op)
{
    static const char *const variants[][3] = {
        {"rows", "transposed", "both"},
        {"norm, rows", "norm, transposed", "norm, both"},
        {"activation, rows", "activation, transposed", "activation, both"},
        {"activation_backward, rows", "activation_backward, transposed",
         "activation_backward, both"},
    };
    int fused = op->norm ? 1 : op->activation ? 2 : op->activation_backward ? 3 : 0;
    int64_t read = op->activation            ? once(op->activation->x)
                   : op->activation_backward ? once(op->x) + once(op->activation_backward->dout)
                                             : once(op->x);
    /* The tensor's maximum takes a pass of its own. */
    enum pt_scaling scaling = (op->out.data ? op->out : op->transposed).format.scaling;
    int64_t bytes = (scaling == PT_TENSOR_SCALE || scaling == PT_E4M3_SCALES ? 2 : 1) * read;
    if (op->norm)
        bytes += describe_norm(op->norm).bytes - once(op->x);
    return over(op->x, variants[fused][op->transposed.data ? 1 + (op->out.data != NULL) : 0],
                bytes + narrow_once(op->out) + narrow_once(op->transposed));
}

static struct pt_call describe_narrow_matmul(const struct pt_narrow_matmul *op)
{
    return (struct pt_call){.variant = op->accumulate ? "NT+" : "NT",
                            .shape = {op->out.rows, op->out.cols, op->a.depth},
                            .flops = 2 * pt_tensor_count(op->out) * op->a.depth,
                            .recipe = recipe_of(op->a.format),
                            .bytes = narrow_once(op->a) + narrow_once(op->b) + once(op->bias) +
                                     (1 + op->accumulate) * once(op->out)};
}

static struct pt_call describe_grouped_matmul(const struct pt_grouped_matmul *op)
{
    static const char *const variants[] = {"forward", "input", "weights"};
    int64_t busy = pt_min(op->starts.cols, op->rows); /* as if the rows were spread evenly */
    int64_t weights = once(pt_reshape(op->weights, busy * op->y.cols, op->x.cols));
    struct pt_tensor x = pt_rows(op->x, 0, op->rows), y = pt_rows(op->y, 0, op->rows);
    if (op->pass != PT_GROUPED_INPUT)
        weights += once(pt_reshape(op->bias, busy, op->y.cols));
    int64_t old = op->pass == PT_GROUPED_WEIGHTS ? weights
                  : op->accumulate               ? once(op->pass == PT_GROUPED_INPUT ? x : y)
                                                 : 0;
    return (struct pt_call){.variant = variants[op->pass],
                            .shape = {op->rows, y.cols, x.cols, op->starts.cols},
                            .flops = 2 * pt_tensor_count(y) * x.cols,
                            .bytes = once(x) + once(y) + weights + old};
}

static struct pt_call describe_sliced_norm_backward(const struct pt_sliced_norm_backward *op)
{
    struct pt_call call = describe_sliced_norm(&op->forward);
    call.bytes += once(op->slopes) + twice(op->dweight);
    return call;
}

static struct pt_call describe_rope(const struct pt_rope *op)
{
    struct pt_tensor rotated = op->x;
    if (op->head_dim)
        rotated.cols = op->x.cols / op->head_dim * op->table.cols;
    return over(rotated, op->inverse ? "inverse" : NULL,
                twice(rotated) + once(touched(op->table, op->x.rows)));
}

static struct pt_call describe_qk_norm_backward(const struct pt_qk_norm_backward *op)
{
    struct pt_call call = describe_qk_norm(&op->forward);
    call.bytes += twice(op->dweight);
    return call;
}

/* A pass over a block: its matmuls, and the bytes of one row of all its operands on each side. */
struct attention_pass {
    int key_matmuls, value_matmuls; /* that sum over, or produce, a head of each size */
    int64_t query_bytes, key_bytes;
    bool accumulate;
};

static int64_t row(struct pt_tensor tensor)
{
    return tensor.cols * pt_dtype_size(tensor.type);
}

/* The sum of min(i, keys) for i from 1 to n. */
static int64_t clipped_triangle(int64_t n, int64_t keys)
{
    int64_t rising = pt_min(pt_max(n, 0), keys);
    return rising * (rising + 1) / 2 + pt_max(n - keys, 0) * keys;
}

static int64_t causal_scores(const struct pt_attention_block *block, int64_t offset)
{
    return clipped_triangle(offset + block->queries.count, block->keys.count) -
           clipped_triangle(offset, block->keys.count);
}

/* The scores of one head and sequence that the mask leaves, as if there were one document. */
static int64_t visible_scores(const struct pt_attention_block *block)
{
    struct pt_attention_mask mask = block->mask;
    return causal_scores(block, mask.offset) -
           (mask.window ? causal_scores(block, mask.offset - mask.window) : 0);
}

static struct pt_call describe_pass(const struct pt_attention_block *block,
                                    struct attention_pass pass)
{
    static const char *const variants[][2] = {
        {"full", "full+"}, {"causal", "causal+"}, {"window", "window+"}, {"packed", "packed+"}};
    int mask = block->mask.positions.data ? 3 : block->mask.window ? 2 : block->mask.offset == 0;
    int64_t sequences = block->q.rows / block->length, heads = block->q.cols / block->head_dim;
    int64_t queries = block->queries.count, keys = block->keys.count;
    int64_t depth = pass.key_matmuls * block->head_dim + pass.value_matmuls * block->value_size;
    int64_t query_bytes = pass.query_bytes + row(block->q);
    int64_t key_bytes = pass.key_bytes + row(block->k) + row(block->v);
    return (struct pt_call){
        .variant = variants[mask][pass.accumulate],
        .shape = {sequences, queries, keys, heads, block->k.cols / block->head_dim,
                  block->head_dim},
        .flops = 2 * sequences * heads * visible_scores(block) * depth,
        .bytes = sequences * (queries * query_bytes + keys * key_bytes),
    };
}

static struct pt_call describe_attention(const struct pt_attention *op)
{
    struct attention_pass pass = {
        .key_matmuls = 1,
        .value_matmuls = 1,
        .query_bytes = (1 + op->accumulate) * (row(op->out) + row(op->lse)),
        .accumulate = op->accumulate,
    };
    return describe_pass(&op->block, pass);
}

static struct pt_call describe_attention_backward(const struct pt_attention_backward *op)
{
    int passes = 1 + op->accumulate;
    struct attention_pass pass = {
        .key_matmuls = 3,   /* the scores again, since they were not saved; then dq and dk */
        .value_matmuls = 2, /* dv, and the gradient of the probabilities */
        .query_bytes = passes * row(op->dq) + row(op->out) + row(op->dout) + row(op->lse),
        .key_bytes = passes * (row(op->dk) + row(op->dv)),
        .accumulate = op->accumulate,
    };
    return describe_pass(&op->block, pass);
}

/* `more` is the traffic beyond one pass over the routing's own tensors. */
static struct pt_call over_routing(const struct pt_routing *op, int64_t more)
{
    int64_t bytes = once(op->probabilities) + once(op->choices) + once(op->weights) +
                    once(op->counts) + once(op->padding);
    return (struct pt_call){.shape = {op->choices.rows, op->probabilities.cols, op->choices.cols},
                            .bytes = bytes + more};
}

static struct pt_call describe_routing(const struct pt_routing *op)
{
    return over_routing(op,
                        once(op->probabilities) + once(op->logit_bias) + once(op->balancing_bias));
}

static struct pt_call describe_route_backward(const struct pt_route_backward *op)
{
    return over_routing(&op->routing, once(op->dlogits) + once(op->dlog_weights) +
                                          once(op->balance) + twice(op->load));
}

static struct pt_call describe_balance_experts(const struct pt_balance_experts *op)
{
    return (struct pt_call){.shape = {op->bias.cols}, .bytes = twice(op->bias) + once(op->load)};
}

static struct pt_call describe_sort(const struct pt_sort *op)
{
    return (struct pt_call){.shape = {op->choices.rows, op->starts.cols, op->choices.cols},
                            .bytes = once(op->choices) + once(op->slots) + once(op->starts) +
                                     once(op->sizes) + twice(op->load)};
}

static struct pt_call describe_dispatch(const struct pt_dispatch *op)
{
    struct pt_tensor copies = pt_rows(op->copies, 0, pt_tensor_count(op->slots) - op->skipped);
    return (struct pt_call){.shape = {op->tokens.rows, op->tokens.cols, op->slots.cols},
                            .bytes = (1 + op->accumulate) * once(op->tokens) + once(copies) +
                                     once(op->slots) + once(op->weights)};
}

static struct pt_call describe_combine_backward(const struct pt_combine_backward *op)
{
    return (struct pt_call){.shape = {op->slots.rows, op->x.cols, op->slots.cols},
                            .bytes = once(op->dlog_weights) + once(op->slots) + once(op->x) +
                                     once(op->dx) + once(op->bias) + once(op->dcopies) +
                                     once(op->choices)};
}

static struct pt_call describe_pack_state(const struct pt_pack_state *op)
{
    return (struct pt_call){.shape = {op->wide.cols},
                            .bytes = once(op->wide) + once(op->high) + once(op->low)};
}

static struct pt_call describe_adamw(const struct pt_adamw *op)
{
    int64_t rounded = op->weights.data == op->master.data ? 0 : once(op->weights);
    int64_t weights = op->remainder.data ? twice(op->weights) + twice(op->remainder)
                                         : rounded + twice(op->master);
    return (struct pt_call){.shape = {op->gradient.cols},
                            .bytes = weights + once(op->gradient) + twice(op->exp_avg) +
                                     twice(op->exp_avg_sq)};
}

static void notice(struct pt_device *device, const struct pt_operation *operation,
                   const void *arguments, struct pt_call call)
{
    struct pt_observer *observer = (struct pt_observer *)device;
    call.operation = operation;
    call.arguments = arguments;
    observer->notice(observer, &call);
}

/* For each operation: trace_NAME() reports a call, and run_NAME() makes it on a real backend. */
#define TRACE(name, tag, label, ...)                                                               \
    static void run_##name(const struct pt_compute_api *ops, struct pt_device *device,             \
                           const void *op)                                                         \
    {                                                                                              \
        ops->name(device, op);                                                                     \
    }                                                                                              \
    static void trace_##name(struct pt_device *device, const struct pt_##tag *op)                  \
    {                                                                                              \
        static const struct pt_operation operation = {label, {__VA_ARGS__}, run_##name};           \
        notice(device, &operation, op, describe_##tag(op));                                        \
    }
#define TRACE_PLAIN(name, type, second, label, ...)                                                \
    static void run_##name(const struct pt_compute_api *ops, struct pt_device *device,             \
                           const void *arguments)                                                  \
    {                                                                                              \
        const struct pt_plain_arguments *op = arguments;                                           \
        ops->name(device, op->out, op->second);                                                    \
    }                                                                                              \
    static void trace_##name(struct pt_device *device, struct pt_tensor out, type second)          \
    {                                                                                              \
        static const struct pt_operation operation = {label, {__VA_ARGS__}, run_##name};           \
        struct pt_plain_arguments op = {.out = out, .second = (second)};                           \
        notice(device, &operation, &op, describe_##name(&op));                                     \
    }
PT_OPERATIONS(TRACE, TRACE_PLAIN)

#define ENTRY(name, ...) trace_##name,
const struct pt_compute_api pt_observer_api = {PT_OPERATIONS(ENTRY, ENTRY)};
