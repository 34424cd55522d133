#include "worker/layers/linear.h"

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
    multiply(pass, (struct pt_matmul){y, x, linear->weight, linear->bias, .transpose_b = true,
                                      .accumulate = accumulate});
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
    multiply(pass, (struct pt_matmul){dx, dy, linear->weight, .accumulate = accumulate});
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
    multiply(pass, (struct pt_matmul){linear->dweight, dy, x, .transpose_a = true,
                                      .accumulate = !*linear->unwritten});
    *linear->unwritten = false;
    if (linear->dbias.data)
        pass->ops->sum_rows(pass->device, linear->dbias, dy);
}

/* For the groups of `like`. */
static void multiply_groups(const struct pt_pass *pass, const struct pt_grouped_matmul *like,
                            enum pt_grouped_pass which, struct pt_tensor x, struct pt_tensor y,
                            struct pt_tensor weights)
{
    struct pt_grouped_matmul grouped = {which, x, y, weights, like->counts, .groups = like->groups};
    pass->ops->grouped_matmul(pass->device, &grouped);
}

/* Experts' adapters have one part. A grouped matmul cannot add to its result, so this does. */
static void grouped_adapter(const struct pt_pass *pass, const struct pt_adapter *adapter,
                            const struct pt_grouped_matmul *op)
{
    const struct pt_adapter_part *part = adapter->parts;
    struct pt_tensor inner = pt_reshape(pass->shared[PT_LORA_INNER], op->x.rows, part->b.cols);
    struct pt_tensor dinner = pt_reshape(pass->shared[PT_D_LORA_INNER], op->x.rows, part->b.cols);
    if (op->pass != PT_GROUPED_INPUT) {
        multiply_groups(pass, op, PT_GROUPED_FORWARD, op->x, inner, adapter->a);
        scale_inner(pass, inner);
    }
    if (op->pass != PT_GROUPED_FORWARD) {
        multiply_groups(pass, op, PT_GROUPED_INPUT, dinner, op->y, part->b);
        scale_inner(pass, dinner);
    }
    if (op->pass == PT_GROUPED_WEIGHTS) {
        multiply_groups(pass, op, op->pass, op->x, dinner, adapter->da);
        multiply_groups(pass, op, op->pass, inner, op->y, part->db);
        return;
    }
    struct pt_tensor result = op->pass == PT_GROUPED_FORWARD ? op->y : op->x;
    struct pt_tensor term = pt_reshape(pass->shared[PT_LORA_TERM], result.rows, result.cols);
    if (op->pass == PT_GROUPED_FORWARD)
        multiply_groups(pass, op, op->pass, inner, term, part->b);
    else
        multiply_groups(pass, op, op->pass, term, dinner, adapter->a);
    pass->ops->add(pass->device, &(struct pt_add){result, result, term});
}

void pt_grouped_linear(const struct pt_pass *pass, const struct pt_linear *stacked,
                       struct pt_grouped_matmul grouped)
{
    bool of_weights = grouped.pass == PT_GROUPED_WEIGHTS;
    struct pt_tensor bias = of_weights ? stacked->dbias : stacked->bias;
    grouped.weights = of_weights ? stacked->dweight : stacked->weight;
    if (bias.data && grouped.pass != PT_GROUPED_INPUT)
        grouped.bias = pt_reshape(bias, grouped.groups, grouped.y.cols);
    if (grouped.weights.data)
        pass->ops->grouped_matmul(pass->device, &grouped);
    if (stacked->adapter)
        grouped_adapter(pass, stacked->adapter, &grouped);
}
