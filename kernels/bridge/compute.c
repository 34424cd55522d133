/* The bridge computes nothing itself: each operation goes to the own backend. */
#include "kernels/bridge/state.h"

#define PASS_ON(device, member, ...)                                                               \
    pt_bridge_of(device)->own.backend->compute->member(pt_bridge_of(device)->own.device,           \
                                                       __VA_ARGS__)

/* Defines a member that takes one struct. */
#define OPERATION(member, arguments)                                                               \
    static void member(struct pt_device *device, const struct arguments *op)                       \
    {                                                                                              \
        PASS_ON(device, member, op);                                                               \
    }

OPERATION(add, pt_add)
OPERATION(sum, pt_sum)
OPERATION(matmul, pt_matmul)
OPERATION(grouped_matmul, pt_grouped_matmul)
OPERATION(norm, pt_norm)
OPERATION(norm_backward, pt_norm_backward)
OPERATION(rope, pt_rope)
OPERATION(head_norm, pt_head_norm)
OPERATION(head_norm_backward, pt_head_norm_backward)
OPERATION(activation, pt_activation)
OPERATION(activation_backward, pt_activation_backward)
OPERATION(attention, pt_attention)
OPERATION(attention_backward, pt_attention_backward)
OPERATION(embed, pt_embed)
OPERATION(embed_backward, pt_embed_backward)
OPERATION(logit_stats, pt_logit_stats)
OPERATION(cross_entropy, pt_cross_entropy)
OPERATION(route, pt_routing)
OPERATION(route_backward, pt_route_backward)
OPERATION(scatter, pt_dispatch)
OPERATION(combine, pt_dispatch)
OPERATION(combine_backward, pt_dispatch)
OPERATION(adamw, pt_adamw)

static void fill(struct pt_device *device, struct pt_tensor out, float value)
{
    PASS_ON(device, fill, out, value);
}

static void copy(struct pt_device *device, struct pt_tensor out, struct pt_tensor x)
{
    PASS_ON(device, copy, out, x);
}

static void sum_rows(struct pt_device *device, struct pt_tensor total, struct pt_tensor x)
{
    PASS_ON(device, sum_rows, total, x);
}

/* Not designated, so that the compiler warns of a member that is missing here. */
const struct pt_compute_api pt_bridge_compute_api = {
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
