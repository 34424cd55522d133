#include "kernels/trace/tracer.h"

#include "common/arithmetic.h"

/* Defines the pt_operation of a member that takes one struct. The rest names its dimensions. */
#define OPERATION(member, ...)                                                                     \
    static void run_##member(const struct pt_compute_api *ops, struct pt_device *device,           \
                             const void *arguments)                                                \
    {                                                                                              \
        ops->member(device, arguments);                                                            \
    }                                                                                              \
    static const struct pt_operation member##_operation = {#member, {__VA_ARGS__}, run_##member}

/* Hands the observer a call of `member`, with the further fields given. */
#define NOTICE(device, member, op, ...)                                                            \
    notice(device,                                                                                 \
           &(struct pt_call){.operation = &member##_operation, .arguments = (op), __VA_ARGS__})

OPERATION(add, "rows", "cols");
OPERATION(sum, "rows", "cols");
OPERATION(matmul, "m", "n", "k");
OPERATION(grouped_matmul, "rows", "outputs", "inputs", "groups");
OPERATION(norm, "rows", "cols");
OPERATION(norm_backward, "rows", "cols");
OPERATION(rope, "rows", "cols");
OPERATION(head_norm, "rows", "cols");
OPERATION(head_norm_backward, "rows", "cols");
OPERATION(activation, "rows", "cols");
OPERATION(activation_backward, "rows", "cols");
OPERATION(attention, "sequences", "queries", "keys", "heads", "kv_heads", "head_size");
OPERATION(attention_backward, "sequences", "queries", "keys", "heads", "kv_heads", "head_size");
OPERATION(embed, "rows", "cols");
OPERATION(embed_backward, "rows", "cols");
OPERATION(logit_stats, "rows", "cols");
OPERATION(cross_entropy, "rows", "cols");
OPERATION(route, "rows", "experts", "k");
OPERATION(route_backward, "rows", "experts", "k");
OPERATION(scatter, "rows", "cols", "k");
OPERATION(combine, "rows", "cols", "k");
OPERATION(combine_backward, "rows", "cols", "k");
OPERATION(adamw, "count");

static void run_fill(const struct pt_compute_api *ops, struct pt_device *device, const void *plain)
{
    const struct pt_plain_arguments *op = plain;
    ops->fill(device, op->out, op->value);
}

static void run_copy(const struct pt_compute_api *ops, struct pt_device *device, const void *plain)
{
    const struct pt_plain_arguments *op = plain;
    ops->copy(device, op->out, op->x);
}

static void run_sum_rows(const struct pt_compute_api *ops, struct pt_device *device,
                         const void *plain)
{
    const struct pt_plain_arguments *op = plain;
    ops->sum_rows(device, op->out, op->x);
}

static const struct pt_operation fill_operation = {"fill", {"rows", "cols"}, run_fill};
static const struct pt_operation copy_operation = {"copy", {"rows", "cols"}, run_copy};
static const struct pt_operation sum_rows_operation = {"sum_rows", {"rows", "cols"}, run_sum_rows};

static void notice(struct pt_device *device, const struct pt_call *call)
{
    struct pt_observer *observer = (struct pt_observer *)device;
    observer->notice(observer, call);
}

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

static void fill(struct pt_device *device, struct pt_tensor out, float value)
{
    struct pt_plain_arguments op = {.out = out, .value = value};
    NOTICE(device, fill, &op, .shape = {out.rows, out.cols}, .bytes = once(out));
}

static void copy(struct pt_device *device, struct pt_tensor out, struct pt_tensor x)
{
    struct pt_plain_arguments op = {.out = out, .x = x};
    NOTICE(device, copy, &op, .variant = out.type == x.type ? NULL : "convert",
           .shape = {x.rows, x.cols}, .bytes = once(out) + once(x));
}

static void add(struct pt_device *device, const struct pt_add *op)
{
    NOTICE(device, add, op, .shape = {op->out.rows, op->out.cols},
           .bytes = once(op->out) + once(op->a) + once(op->b));
}

static void sum(struct pt_device *device, const struct pt_sum *op)
{
    NOTICE(device, sum, op, .variant = op->squares ? "squares" : NULL,
           .shape = {op->x.rows, op->x.cols}, .bytes = once(op->x) + twice(op->total));
}

static void sum_rows(struct pt_device *device, struct pt_tensor total, struct pt_tensor x)
{
    struct pt_plain_arguments op = {.out = total, .x = x};
    NOTICE(device, sum_rows, &op, .shape = {x.rows, x.cols}, .bytes = once(x) + twice(total));
}

static void matmul(struct pt_device *device, const struct pt_matmul *op)
{
    static const char *const variants[][2] = {{"NN", "NN+"}, {"NT", "NT+"}, {"TN", "TN+"}};
    int64_t k = op->transpose_a ? op->a.rows : op->a.cols;
    NOTICE(device, matmul, op,
           .variant = variants[op->transpose_a ? 2 : op->transpose_b][op->accumulate],
           .shape = {op->out.rows, op->out.cols, k}, .flops = 2 * pt_tensor_count(op->out) * k,
           .bytes =
               once(op->a) + once(op->b) + once(op->bias) + (1 + op->accumulate) * once(op->out));
}

static void grouped_matmul(struct pt_device *device, const struct pt_grouped_matmul *op)
{
    static const char *const variants[] = {"forward", "input", "weights"};
    int64_t busy = 0;
    for (int group = 0; group < op->groups; group++)
        busy += op->counts[group] > 0;
    int64_t weights = once(pt_reshape(op->weights, busy * op->y.cols, op->x.cols));
    NOTICE(device, grouped_matmul, op, .variant = variants[op->product],
           .shape = {op->x.rows, op->y.cols, op->x.cols, op->groups},
           .flops = 2 * pt_tensor_count(op->y) * op->x.cols,
           .bytes =
               once(op->x) + once(op->y) + (1 + (op->product == PT_GROUPED_WEIGHTS)) * weights);
}

static void norm(struct pt_device *device, const struct pt_norm *op)
{
    NOTICE(device, norm, op, .variant = op->branch.data ? "residual" : NULL,
           .shape = {op->x.rows, op->x.cols},
           .bytes = once(op->out) + once(op->x) + once(op->branch) + once(op->sum) +
                    once(op->stats) + once(op->weight) + once(op->bias));
}

static void norm_backward(struct pt_device *device, const struct pt_norm_backward *op)
{
    NOTICE(device, norm_backward, op, .variant = op->residual.data ? "residual" : NULL,
           .shape = {op->x.rows, op->x.cols},
           .bytes = once(op->dx) + once(op->residual) + once(op->dout) + once(op->x) +
                    once(op->stats) + once(op->weight) + twice(op->dweight) + twice(op->dbias));
}

static int64_t rotation_bytes(struct pt_tensor x, struct pt_tensor table)
{
    return twice(x) + once(pt_rows(table, 0, pt_min(x.rows, table.rows)));
}

static void rope(struct pt_device *device, const struct pt_rope *op)
{
    NOTICE(device, rope, op, .variant = op->inverse ? "inverse" : NULL,
           .shape = {op->x.rows, op->x.cols}, .bytes = rotation_bytes(op->x, op->table));
}

static int64_t head_norm_bytes(const struct pt_head_norm *op)
{
    return rotation_bytes(op->x, op->table) + once(op->saved) + once(op->weight);
}

static void head_norm(struct pt_device *device, const struct pt_head_norm *op)
{
    NOTICE(device, head_norm, op, .shape = {op->x.rows, op->x.cols}, .bytes = head_norm_bytes(op));
}

static void head_norm_backward(struct pt_device *device, const struct pt_head_norm_backward *op)
{
    NOTICE(device, head_norm_backward, op, .shape = {op->forward.x.rows, op->forward.x.cols},
           .bytes = head_norm_bytes(&op->forward) + twice(op->dweight));
}

static void activation(struct pt_device *device, const struct pt_activation *op)
{
    NOTICE(device, activation, op, .shape = {op->out.rows, op->out.cols},
           .bytes = once(op->out) + once(op->x));
}

static void activation_backward(struct pt_device *device, const struct pt_activation_backward *op)
{
    NOTICE(device, activation_backward, op, .shape = {op->dout.rows, op->dout.cols},
           .bytes = once(op->dx) + once(op->dout) + once(op->x));
}

/* A pass over a block: its matmuls, and the bytes of one row of all its operands on each side. */
struct attention_pass {
    const struct pt_operation *operation;
    const void *arguments;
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

static void notice_attention(struct pt_device *device, const struct pt_attention_block *block,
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
    struct pt_call call = {
        .operation = pass.operation,
        .variant = variants[mask][pass.accumulate],
        .shape = {sequences, queries, keys, heads, block->k.cols / block->head_dim,
                  block->head_dim},
        .flops = 2 * sequences * heads * visible_scores(block) * depth,
        .bytes = sequences * (queries * query_bytes + keys * key_bytes),
        .arguments = pass.arguments,
    };
    notice(device, &call);
}

static void attention(struct pt_device *device, const struct pt_attention *op)
{
    struct attention_pass pass = {
        .operation = &attention_operation,
        .arguments = op,
        .key_matmuls = 1,
        .value_matmuls = 1,
        .query_bytes = (1 + op->accumulate) * (row(op->out) + row(op->lse)),
        .accumulate = op->accumulate,
    };
    notice_attention(device, &op->block, pass);
}

static void attention_backward(struct pt_device *device, const struct pt_attention_backward *op)
{
    int passes = 1 + op->accumulate;
    struct attention_pass pass = {
        .operation = &attention_backward_operation,
        .arguments = op,
        .key_matmuls = 3,   /* the scores again, since they were not saved; then dq and dk */
        .value_matmuls = 2, /* dv, and the gradient of the probabilities */
        .query_bytes = passes * row(op->dq) + row(op->out) + row(op->dout) + row(op->lse),
        .key_bytes = passes * (row(op->dk) + row(op->dv)),
        .accumulate = op->accumulate,
    };
    notice_attention(device, &op->block, pass);
}

/* The rows of a table that `rows` ids touch, taking the ids to differ. */
static struct pt_tensor touched(struct pt_tensor table, int64_t rows)
{
    return pt_rows(table, 0, pt_min(rows, table.rows));
}

static void embed(struct pt_device *device, const struct pt_embed *op)
{
    NOTICE(device, embed, op, .shape = {op->out.rows, op->out.cols},
           .bytes = once(op->out) + once(touched(op->table, op->out.rows)) + once(op->ids));
}

static void embed_backward(struct pt_device *device, const struct pt_embed_backward *op)
{
    NOTICE(device, embed_backward, op, .shape = {op->dout.rows, op->dout.cols},
           .bytes = once(op->dout) + twice(touched(op->dtable, op->dout.rows)) + once(op->ids) +
                    once(op->order));
}

static void logit_stats(struct pt_device *device, const struct pt_logit_stats *op)
{
    struct pt_tensor values = op->logits.values;
    NOTICE(device, logit_stats, op, .shape = {values.rows, values.cols},
           .bytes = once(values) + once(op->logits.targets) + once(op->stats));
}

static void cross_entropy(struct pt_device *device, const struct pt_cross_entropy *op)
{
    struct pt_tensor values = op->logits.values;
    NOTICE(device, cross_entropy, op, .shape = {values.rows, values.cols},
           .bytes = twice(values) + once(op->logits.targets) + once(op->stats) + once(op->losses));
}

static int64_t routing_bytes(const struct pt_routing *op)
{
    return once(op->probabilities) + once(op->choices) + once(op->weights) + once(op->counts);
}

static void route(struct pt_device *device, const struct pt_routing *op)
{
    NOTICE(device, route, op, .shape = {op->choices.rows, op->probabilities.cols, op->choices.cols},
           .bytes = routing_bytes(op) + once(op->probabilities));
}

static void route_backward(struct pt_device *device, const struct pt_route_backward *op)
{
    struct pt_tensor choices = op->routing.choices;
    NOTICE(device, route_backward, op,
           .shape = {choices.rows, op->routing.probabilities.cols, choices.cols},
           .bytes = routing_bytes(&op->routing) + once(op->dlogits) + once(op->dweights) +
                    once(op->balance));
}

static void notice_dispatch(struct pt_device *device, const struct pt_operation *operation,
                            const struct pt_dispatch *op)
{
    struct pt_call call = {
        .operation = operation,
        .shape = {op->tokens.rows, op->tokens.cols, op->slots.cols},
        .bytes = once(op->tokens) + once(op->copies) + once(op->slots) + once(op->weights),
        .arguments = op,
    };
    notice(device, &call);
}

static void scatter(struct pt_device *device, const struct pt_dispatch *op)
{
    notice_dispatch(device, &scatter_operation, op);
}

static void combine(struct pt_device *device, const struct pt_dispatch *op)
{
    notice_dispatch(device, &combine_operation, op);
}

static void combine_backward(struct pt_device *device, const struct pt_dispatch *op)
{
    notice_dispatch(device, &combine_backward_operation, op);
}

static void adamw(struct pt_device *device, const struct pt_adamw *op)
{
    int64_t rounded = op->weights.data == op->master.data ? 0 : once(op->weights);
    NOTICE(device, adamw, op, .shape = {op->master.cols},
           .bytes = rounded + twice(op->master) + once(op->gradient) + twice(op->mean) +
                    twice(op->variance));
}

/* Not designated, so that the compiler warns of a member that is missing here. */
const struct pt_compute_api pt_observer_api = {
    fill,
    copy,
    add,
    sum,
    sum_rows,
    matmul,
    grouped_matmul,
    norm,
    norm_backward,
    rope,
    head_norm,
    head_norm_backward,
    activation,
    activation_backward,
    attention,
    attention_backward,
    embed,
    embed_backward,
    logit_stats,
    cross_entropy,
    route,
    route_backward,
    scatter,
    combine,
    combine_backward,
    adamw,
};
