/*
 * The mixture-of-experts half of a layer. Each rank routes its own tokens, and experts are whole.
 * The shared experts run while the routed ones' transfers are under way.
 */
#include "worker/layers/block.h"
#include "worker/layers/experts.h"
#include "worker/layers/mlp.h"

/* Of this rank's own tokens. Left out if the data can have none. */
static struct pt_tensor padding_of(const struct pt_pass *pass)
{
    const struct pt_shard *shard = pass->shard;
    if (!pt_batch_marks_padding(&shard->job))
        return (struct pt_tensor){0};
    return pt_cols(pt_pass_batch(pass, pt_batch_rows(&shard->job) - 1), shard->own_tokens.first,
                   shard->own_tokens.count);
}

static struct pt_routing routing_of(const struct pt_pass *pass)
{
    const struct pt_router_spec *router = &pass->spec->mlp.router;
    return (struct pt_routing){
        .probabilities = pt_cols(pass->buffer[PT_PROBABILITIES], 0, pass->spec->mlp.experts),
        .choices = pass->buffer[PT_CHOICES],
        .weights = pass->buffer[PT_GATES],
        .counts = pass->buffer[PT_EXPERT_COUNTS],
        .first_row = pass->shard->own_tokens.first,
        .length = pass->shard->length,
        .raw_weights = pass->spec->mlp.raw_gates,
        .sigmoid = router->sigmoid,
        .scale = pt_scales(router->scale) ? (float)router->scale : 1,
        .logit_bias = pass->linear[PT_ROUTER].bias,
        .balancing_bias = pass->linear[PT_BALANCING_BIAS].weight,
        .groups = router->groups,
        .top_groups = router->top_groups,
        .padding = padding_of(pass),
    };
}

static bool has_shared(const struct pt_pass *pass)
{
    return pass->spec->mlp.shared_experts > 0;
}

/* Writes the input's gradient. */
static void shared_experts_backward(const struct pt_pass *pass, struct pt_tensor dy)
{
    pt_linear_backward_input(pass, &pass->linear[PT_SHARED_DOWN],
                             pass->buffer[PT_D_SHARED_ACTIVATED], dy, false);
    pt_activation_backward(pass, PT_SHARED_UP, dy.rows);
    pt_linear_backward_input(pass, &pass->linear[PT_SHARED_GATE_UP], pass->shared[PT_BRANCH],
                             pass->buffer[PT_D_SHARED_UP], false);
}

static void shared_experts_weights(const struct pt_pass *pass, struct pt_tensor x)
{
    if (pt_pass_selective(pass))
        pt_activation_forward(pass, PT_SHARED_UP, x.rows);
    pt_linear_backward_weights(pass, &pass->linear[PT_SHARED_DOWN], pt_branch_gradient(pass),
                               pass->buffer[PT_SHARED_ACTIVATED]);
    pt_linear_backward_weights(pass, &pass->linear[PT_SHARED_GATE_UP], pass->buffer[PT_D_SHARED_UP],
                               x);
}

static int forward(const struct pt_pass *pass, struct pt_error *error)
{
    struct pt_routing routing = routing_of(pass);
    struct pt_tensor x = pt_branch_enter(pass), y = pt_branch_output(pass);
    bool outputs = !pass->does.recomputed || !pt_recompute_stops_short(pass->spec);
    /* The logits stay in fp32, so route() adds their bias. */
    struct pt_linear router = {.weight = pass->linear[PT_ROUTER].weight};
    pt_linear_forward(pass, &router, pass->buffer[PT_PROBABILITIES], x, false);
    pass->ops->route(pass->device, &routing);

    struct pt_experts experts = pt_experts_forward_begin(pass, x);
    if (has_shared(pass)) {
        pt_linear_forward(pass, &pass->linear[PT_SHARED_GATE_UP], pass->buffer[PT_SHARED_UP], x,
                          false);
        pt_activation_forward(pass, PT_SHARED_UP, x.rows);
    }
    /* The balance loss is about whole sequences, however tp and cp have cut them. */
    pt_all_reduce(&pass->mesh->sequence, routing.counts);
    if (pt_experts_forward(&experts, outputs, error))
        return -1;
    if (!outputs)
        return 0;
    if (has_shared(pass))
        pt_linear_forward(pass, &pass->linear[PT_SHARED_DOWN], y, pass->buffer[PT_SHARED_ACTIVATED],
                          false);
    pt_experts_forward_end(&experts, y, has_shared(pass));
    pt_branch_leave(pass);
    return 0;
}

static void router_backward(const struct pt_pass *pass)
{
    struct pt_route_backward backward = {
        .routing = routing_of(pass),
        .dlogits = pass->buffer[PT_D_ROUTER],
        .dlog_weights = pass->buffer[PT_D_GATES],
        .balance = pt_cols(pass->shared[PT_TOKEN_LOSSES], 0, pass->shard->own_tokens.count),
        .balance_scale = pass->balance_scale,
    };
    /* The counts are those of whole sequences, so one of the ranks that share them adds them. */
    if (pass->mesh->sequence.index == 0)
        backward.load = pass->linear[PT_BALANCING_BIAS].dweight;
    pass->ops->route_backward(pass->device, &backward);
    pt_pass_add_total(pass, PT_TOTAL_BALANCE, backward.balance);
    pt_linear_backward_input(pass, &pass->linear[PT_ROUTER], pass->shared[PT_BRANCH],
                             backward.dlogits, true);
}

static void finish_weights(const struct pt_pass *pass, struct pt_tensor x)
{
    if (pass->prefetches)
        pt_prefetch_gradient(pass->tp, pass->dinput, pass->prefetches);
    pt_experts_backward_weights(pass, x);
    pt_linear_backward_weights(pass, &pass->linear[PT_ROUTER], pass->buffer[PT_D_ROUTER], x);
    if (has_shared(pass))
        shared_experts_weights(pass, x);
}

static void backward(const struct pt_pass *pass)
{
    pt_branch_leave_backward(pass);
    struct pt_tensor x = {0}, dy = pt_branch_gradient(pass);
    struct pt_experts experts = pt_experts_backward_begin(pass, dy);
    if (pass->does.weight_gradient || *pass->routes.rounds > 1)
        x = pt_branch_input(pass);
    if (has_shared(pass))
        shared_experts_backward(pass, dy);
    pt_experts_backward(&experts, x, dy);
    pt_experts_backward_end(&experts, pass->shared[PT_BRANCH], has_shared(pass));
    router_backward(pass);
    pt_branch_enter_backward(pass);
    if (pass->does.weight_gradient)
        finish_weights(pass, x);
}

static void backward_weights(const struct pt_pass *pass)
{
    finish_weights(pass, pt_branch_input(pass));
}

const struct pt_module_code pt_moe_code = {NULL, forward, backward, backward_weights};
