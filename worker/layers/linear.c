#include "worker/layers/linear.h"

#include "worker/layers/narrow.h"

struct pt_tensor pt_multiply_by(const struct pt_pass *pass, double multiplier, struct pt_tensor out,
                                struct pt_tensor x)
{
    if (!pt_scales(multiplier))
        return x;
    pass->ops->scale(pass->device, &(struct pt_scale){out, x, (float)multiplier});
    return out;
}

static void multiply(const struct pt_pass *pass, struct pt_matmul matmul)
{
    pass->ops->matmul(pass->device, &matmul);
}

/* One of the layer's own three, which take these operands if it is narrow. */
static void multiply_main(const struct pt_pass *pass, const struct pt_linear *linear,
                          struct pt_matmul matmul, enum pt_matmul_operand a,
                          enum pt_matmul_operand b)
{
    if (!linear->narrow) {
        multiply(pass, matmul);
        return;
    }
    struct pt_narrow_matmul narrow = {matmul.out, .bias = matmul.bias,
                                      .accumulate = matmul.accumulate};
    narrow.a = pt_narrow_take(pass, linear->narrow, a, matmul.a);
    narrow.b = pt_narrow_take(pass, linear->narrow, b, matmul.b);
    pass->ops->narrow_matmul(pass->device, &narrow);
}

static void make_wide(const struct pt_pass *pass, struct pt_quantize making)
{
    if (making.norm)
        pass->ops->norm(pass->device, making.norm);
    if (making.activation)
        pass->ops->activation(pass->device, making.activation);
    if (making.activation_backward)
        pass->ops->activation_backward(pass->device, making.activation_backward);
}

void pt_linear_make_input(const struct pt_pass *pass, const struct pt_linear *linear,
                          struct pt_quantize making, enum pt_input_use use)
{
    if (linear->narrow && linear->narrow->keeps_input && !pass->chunks.count)
        pt_narrow_prepare(pass, linear->narrow, making, PT_INPUT, use == PT_FOR_FORWARD,
                          use == PT_FOR_WEIGHTS || pt_pass_saves_cheap(pass));
    else
        make_wide(pass, making);
}

void pt_linear_keep_input(const struct pt_pass *pass, const struct pt_linear *linear,
                          struct pt_tensor x)
{
    if (linear->narrow && linear->narrow->keeps_input && pass->chunks.count &&
        pt_pass_saves_cheap(pass))
        pt_narrow_prepare(pass, linear->narrow, (struct pt_quantize){.x = x}, PT_INPUT, false,
                          true);
}

/* Weight gradients take other rows than a chunk's. */
static bool transposes_gradient(const struct pt_pass *pass, const struct pt_linear *linear)
{
    return pass->does.weight_gradient && linear->dweight.data && !pass->chunks.count;
}

/* A bias, an adapter, and weight gradients that a schedule puts off all read the wide one. */
void pt_linear_make_gradient(const struct pt_pass *pass, const struct pt_linear *linear,
                             struct pt_quantize making)
{
    if (linear->narrow && transposes_gradient(pass, linear) && !linear->dbias.data)
        pt_narrow_prepare(pass, linear->narrow, making, PT_GRADIENT, true, true);
    else
        make_wide(pass, making);
}

/* Among narrow layers, one that stays wide has no room of its own for the input. */
bool pt_linear_lost_input(const struct pt_pass *pass, const struct pt_linear *linear, int kept)
{
    return pt_pass_selective(pass) || (pass->buffer[kept].rows && !linear->narrow);
}

static struct pt_tensor scale_inner(const struct pt_pass *pass, struct pt_tensor inner)
{
    const struct pt_lora *lora = &pass->shard->job.model.lora;
    return pt_multiply_by(pass, lora->alpha / lora->rank, inner, inner);
}

/* A part's columns of the layer's output, and of the adapter's inner activations. */
static struct pt_tensor outputs_of(const struct pt_adapter_part *part, struct pt_tensor y)
{
    return pt_cols(y, part->first_output, part->b.rows);
}

static struct pt_tensor inner_of(const struct pt_adapter_part *part, struct pt_tensor inner)
{
    return pt_cols(inner, part->first_inner, part->b.cols);
}

/* Returns x A^T, scaled. */
static struct pt_tensor adapter_inner(const struct pt_pass *pass, const struct pt_adapter *adapter,
                                      struct pt_tensor x)
{
    struct pt_tensor inner = pt_reshape(pass->shared[PT_LORA_INNER], x.rows, adapter->a.rows);
    multiply(pass, (struct pt_matmul){inner, x, adapter->a, .transpose_b = true});
    return scale_inner(pass, inner);
}

/* Returns dy B, scaled. Parts that share their A add up. */
static struct pt_tensor adapter_dinner(const struct pt_pass *pass, const struct pt_adapter *adapter,
                                       struct pt_tensor dy)
{
    struct pt_tensor dinner = pt_reshape(pass->shared[PT_D_LORA_INNER], dy.rows, adapter->a.rows);
    for (int i = 0; i < adapter->part_count; i++) {
        const struct pt_adapter_part *part = &adapter->parts[i];
        bool shared = i > 0 && part->first_inner == part[-1].first_inner;
        multiply(pass, (struct pt_matmul){inner_of(part, dinner), outputs_of(part, dy), part->b,
                                          .accumulate = shared});
    }
    return scale_inner(pass, dinner);
}

void pt_linear_forward(const struct pt_pass *pass, const struct pt_linear *linear,
                       struct pt_tensor y, struct pt_tensor x, bool accumulate)
{
    const struct pt_adapter *adapter = linear->adapter;
    multiply_main(pass, linear,
                  (struct pt_matmul){y, x, linear->weight, linear->bias, .transpose_b = true,
                                     .accumulate = accumulate},
                  PT_INPUT, PT_WEIGHT);
    if (!adapter)
        return;
    struct pt_tensor inner = adapter_inner(pass, adapter, x);
    for (int i = 0; i < adapter->part_count; i++) {
        const struct pt_adapter_part *part = &adapter->parts[i];
        multiply(pass, (struct pt_matmul){outputs_of(part, y), inner_of(part, inner), part->b,
                                          .transpose_b = true, .accumulate = true});
    }
}

void pt_linear_backward_input(const struct pt_pass *pass, const struct pt_linear *linear,
                              struct pt_tensor dx, struct pt_tensor dy, bool accumulate)
{
    const struct pt_adapter *adapter = linear->adapter;
    if (linear->narrow && !linear->narrow->ready[PT_GRADIENT])
        pt_narrow_prepare(pass, linear->narrow, (struct pt_quantize){.x = dy}, PT_GRADIENT, true,
                          transposes_gradient(pass, linear));
    multiply_main(pass, linear,
                  (struct pt_matmul){dx, dy, linear->weight, .accumulate = accumulate}, PT_GRADIENT,
                  PT_WEIGHT_T);
    if (adapter)
        multiply(pass, (struct pt_matmul){dx, adapter_dinner(pass, adapter, dy), adapter->a,
                                          .accumulate = true});
}

static void adapter_weights(const struct pt_pass *pass, const struct pt_adapter *adapter,
                            struct pt_tensor dy, struct pt_tensor x)
{
    struct pt_tensor inner = adapter_inner(pass, adapter, x);
    multiply(pass, (struct pt_matmul){adapter->da, adapter_dinner(pass, adapter, dy), x,
                                      .transpose_a = true, .accumulate = true});
    for (int i = 0; i < adapter->part_count; i++) {
        const struct pt_adapter_part *part = &adapter->parts[i];
        multiply(pass, (struct pt_matmul){part->db, outputs_of(part, dy), inner_of(part, inner),
                                          .transpose_a = true, .accumulate = true});
    }
}

/* Gradient accumulation happens here: each micro-batch but the first adds to dweight. */
void pt_linear_backward_weights(const struct pt_pass *pass, const struct pt_linear *linear,
                                struct pt_tensor dy, struct pt_tensor x)
{
    if (linear->adapter)
        adapter_weights(pass, linear->adapter, dy, x);
    if (!linear->dweight.data)
        return;
    multiply_main(pass, linear,
                  (struct pt_matmul){linear->dweight, dy, x, .transpose_a = true,
                                     .accumulate = !*linear->unwritten},
                  PT_GRADIENT_T, PT_INPUT_T);
    *linear->unwritten = false;
    if (linear->dbias.data)
        pass->ops->sum_rows(pass->device, linear->dbias, dy);
}

/* For the groups of `like`. */
static void multiply_groups(const struct pt_pass *pass, struct pt_grouped_matmul like,
                            enum pt_grouped_pass which, struct pt_tensor x, struct pt_tensor y,
                            struct pt_tensor weights)
{
    like.pass = which;
    like.x = x;
    like.y = y;
    like.weights = weights;
    pass->ops->grouped_matmul(pass->device, &like);
}

/* Experts' adapters have one part. */
static void grouped_adapter(const struct pt_pass *pass, const struct pt_adapter *adapter,
                            struct pt_grouped_matmul op)
{
    const struct pt_adapter_part *part = adapter->parts;
    struct pt_tensor inner = pt_reshape(pass->shared[PT_LORA_INNER], op.x.rows, part->b.cols);
    struct pt_tensor dinner = pt_reshape(pass->shared[PT_D_LORA_INNER], op.x.rows, part->b.cols);
    op.bias = (struct pt_tensor){0};
    if (op.pass != PT_GROUPED_INPUT) {
        multiply_groups(pass, op, PT_GROUPED_FORWARD, op.x, inner, adapter->a);
        scale_inner(pass, inner);
    }
    if (op.pass != PT_GROUPED_FORWARD) {
        multiply_groups(pass, op, PT_GROUPED_INPUT, dinner, op.y, part->b);
        scale_inner(pass, dinner);
    }
    bool of_weights = op.pass == PT_GROUPED_WEIGHTS;
    op.accumulate = !of_weights;
    if (op.pass != PT_GROUPED_FORWARD)
        multiply_groups(pass, op, op.pass, op.x, dinner, of_weights ? adapter->da : adapter->a);
    if (op.pass != PT_GROUPED_INPUT)
        multiply_groups(pass, op, op.pass, inner, op.y, of_weights ? part->db : part->b);
}

void pt_grouped_linear(const struct pt_pass *pass, const struct pt_linear *stacked,
                       struct pt_grouped_matmul grouped)
{
    bool of_weights = grouped.pass == PT_GROUPED_WEIGHTS;
    struct pt_tensor bias = of_weights ? stacked->dbias : stacked->bias;
    grouped.weights = of_weights ? stacked->dweight : stacked->weight;
    if (bias.data && grouped.pass != PT_GROUPED_INPUT)
        grouped.bias = pt_reshape(bias, grouped.starts.cols, grouped.y.cols);
    if (grouped.weights.data)
        pass->ops->grouped_matmul(pass->device, &grouped);
    if (stacked->adapter)
        grouped_adapter(pass, stacked->adapter, grouped);
}
