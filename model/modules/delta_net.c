/* Gated DeltaNet: linear attention, whose state is one matrix for each head. It is only planned. */
#include "model/modules/attention.h"

static void parameters(const struct pt_model *model, const struct pt_layer_spec *layer,
                       struct pt_parameter_spec *p)
{
    const struct pt_delta_spec *delta = &layer->attention.delta;
    int64_t hidden = model->hidden, heads = delta->value_heads, values = heads * delta->value_dim;
    int64_t qkv = 2 * (int64_t)delta->key_heads * delta->key_dim + values;
    pt_block_parameters(model, layer, "attention.norm", "attention.post_norm", p);
    p += PT_BLOCK_PARAMETERS;
    *p++ = (struct pt_parameter_spec){"delta.qkv", qkv, hidden, .split = PT_BY_HEADS};
    /* The output's gate, and how fast each head writes and forgets. */
    *p++ = (struct pt_parameter_spec){"delta.gates", values + 2 * heads, hidden,
                                      .split = PT_BY_HEADS, .fused = true};
    *p++ =
        (struct pt_parameter_spec){"delta.convolution", qkv, delta->kernel, .split = PT_BY_HEADS};
    *p++ = (struct pt_parameter_spec){"delta.decay", 2 * heads, 1, PT_SCORE_OFFSET,
                                      .split = PT_BY_HEADS};
    *p++ = (struct pt_parameter_spec){"delta.norm", delta->value_dim, 1, .kind = PT_NORM};
    *p = (struct pt_parameter_spec){"delta.output",     hidden,      values,
                                    PT_RESIDUAL_LINEAR, PT_BY_HEADS, .by_inputs = true};
}

/* A token reads the state by its key, writes to it, and reads it by its query. */
static double flops(const struct pt_layer_spec *layer, int seq)
{
    (void)seq;
    const struct pt_delta_spec *delta = &layer->attention.delta;
    return 3 * 2.0 * delta->value_heads * delta->key_dim * delta->value_dim;
}

const struct pt_module pt_delta_net_module = {.parameters = parameters, .flops = flops};
