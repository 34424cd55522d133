/*
 * The mixture-of-experts half of a layer. Each rank routes its own tokens, and experts are whole.
 *
 * The experts' buffers hold one round. Forward leaves the last round in them, so backward starts
 * there and recomputes the earlier ones. It ends on round 0, whose weight gradients alone can wait.
 */
#include "worker/layers/block.h"
#include "worker/layers/mlp.h"

/* One of an expert's two matmuls: its parameter, and the buffers on either side of it. */
struct projection {
    int parameter, x, dx, y, dy;
};

/* The gradient of the experts' input borrows the buffer that forward used for their output. */
static const struct projection up = {PT_GATE_UP, PT_EXPERT_INPUT, PT_EXPERT_OUTPUT, PT_UP, PT_D_UP};
static const struct projection down = {PT_DOWN, PT_ACTIVATED, PT_D_ACTIVATED, PT_EXPERT_OUTPUT,
                                       PT_D_EXPERT_OUTPUT};

static struct pt_routes routes_of(const struct pt_pass *pass)
{
    struct pt_routes routes = pass->routes;
    routes.counts = pass->buffer[PT_EXPERT_COUNTS];
    routes.all_counts = pass->buffer[PT_ALL_COUNTS];
    routes.choices = pass->buffer[PT_CHOICES];
    routes.slots = pass->buffer[PT_SLOTS];
    routes.transit = pass->buffer[PT_TRANSIT];
    routes.transit_slots = pass->buffer[PT_TRANSIT_SLOTS];
    return routes;
}

/* Runs a matmul for all of this rank's experts, and returns how many rows they had in all. */
static int multiply(const struct pt_pass *pass, int round, const struct projection *projection,
                    enum pt_grouped_pass which)
{
    const struct pt_linear *stacked = &pass->linear[projection->parameter];
    const int32_t *counts = pt_expert_rows(&pass->routes, round);
    int experts = pass->shard->experts.count, rows = 0;
    for (int i = 0; i < experts; i++)
        rows += counts[i];
    struct pt_grouped_matmul grouped = {
        .pass = which,
        .x = pt_rows(pass->buffer[which == PT_GROUPED_INPUT ? projection->dx : projection->x], 0,
                     rows),
        .y = pt_rows(pass->buffer[which == PT_GROUPED_FORWARD ? projection->y : projection->dy], 0,
                     rows),
        .counts = counts,
        .groups = experts,
    };
    pt_grouped_linear(pass, stacked, grouped);
    return rows;
}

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

static struct pt_dispatch plain(const struct pt_pass *pass, struct pt_tensor tokens, int copies)
{
    return (struct pt_dispatch){
        .tokens = tokens, .copies = pass->buffer[copies], .slots = pass->buffer[PT_SLOTS]};
}

static struct pt_dispatch weighted(const struct pt_pass *pass, struct pt_tensor tokens, int copies,
                                   int weights)
{
    struct pt_dispatch dispatch = plain(pass, tokens, copies);
    dispatch.weights = pass->buffer[weights];
    return dispatch;
}

static void sort_tokens(const struct pt_pass *pass, struct pt_tensor x)
{
    struct pt_dispatch tokens = plain(pass, x, PT_SORTED);
    pass->ops->scatter(pass->device, &tokens);
}

/* The part of a round's forward pass that backward needs. */
static void activate_round(const struct pt_pass *pass, int round)
{
    struct pt_routes routes = routes_of(pass);
    pt_expert_dispatch(&routes, round, pass->buffer[up.x], pass->buffer[PT_SORTED]);
    pt_activation_forward(pass, PT_UP, multiply(pass, round, &up, PT_GROUPED_FORWARD));
}

/* Adds their output to y, if that is wanted. */
static void shared_experts_forward(const struct pt_pass *pass, struct pt_tensor y,
                                   struct pt_tensor x)
{
    if (!pass->spec->mlp.shared_experts)
        return;
    pt_linear_forward(pass, &pass->linear[PT_SHARED_GATE_UP], pass->buffer[PT_SHARED_UP], x, false);
    pt_activation_forward(pass, PT_SHARED_UP, x.rows);
    if (y.data)
        pt_linear_forward(pass, &pass->linear[PT_SHARED_DOWN], y, pass->buffer[PT_SHARED_ACTIVATED],
                          true);
}

/* Adds to the input's gradient. */
static void shared_experts_backward(const struct pt_pass *pass)
{
    struct pt_tensor dy = pt_branch_gradient(pass);
    if (!pass->spec->mlp.shared_experts)
        return;
    pt_linear_backward_input(pass, &pass->linear[PT_SHARED_DOWN],
                             pass->buffer[PT_D_SHARED_ACTIVATED], dy, false);
    pt_activation_backward(pass, PT_SHARED_UP, dy.rows);
    pt_linear_backward_input(pass, &pass->linear[PT_SHARED_GATE_UP], pass->shared[PT_BRANCH],
                             pass->buffer[PT_D_SHARED_UP], true);
}

static void shared_experts_weights(const struct pt_pass *pass, struct pt_tensor x)
{
    if (!pass->spec->mlp.shared_experts)
        return;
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
    struct pt_routes routes = routes_of(pass);
    struct pt_tensor x = pt_branch_enter(pass);
    /* The logits stay in fp32, so route() adds their bias. */
    struct pt_linear router = {.weight = pass->linear[PT_ROUTER].weight};
    pt_linear_forward(pass, &router, pass->buffer[PT_PROBABILITIES], x, false);
    pass->ops->route(pass->device, &routing);
    if (pt_expert_plan(&routes, error))
        return -1;
    /* The balance loss is about whole sequences, however tp and cp have cut them. */
    pt_all_reduce(&pass->mesh->sequence, routing.counts);

    sort_tokens(pass, x);
    for (int round = 0, rounds = pt_expert_rounds(&routes); round < rounds; round++) {
        activate_round(pass, round);
        multiply(pass, round, &down, PT_GROUPED_FORWARD);
        pt_expert_return(&routes, round, pass->buffer[PT_RETURNED], pass->buffer[down.y]);
    }
    if (pass->does.recomputed && pt_recompute_stops_short(pass->spec)) {
        shared_experts_forward(pass, (struct pt_tensor){0}, x);
        return 0;
    }
    struct pt_dispatch mixed = weighted(pass, pt_branch_output(pass), PT_RETURNED, PT_GATES);
    pass->ops->combine(pass->device, &mixed);
    shared_experts_forward(pass, mixed.tokens, x);
    pt_branch_leave(pass);
    return 0;
}

static void round_backward_weights(const struct pt_pass *pass, int round)
{
    int rows = multiply(pass, round, &up, PT_GROUPED_WEIGHTS);
    if (pt_pass_selective(pass))
        pt_activation_forward(pass, PT_UP, rows);
    multiply(pass, round, &down, PT_GROUPED_WEIGHTS);
}

/* Each row of PT_D_SORTED leaves as the gradient of an output, and returns as that of an input. */
static void experts_backward(const struct pt_pass *pass)
{
    struct pt_routes routes = routes_of(pass);
    int last = pt_expert_rounds(&routes) - 1;
    if (last > 0)
        sort_tokens(pass, pt_branch_input(pass));
    for (int round = last; round >= 0; round--) {
        if (round < last)
            activate_round(pass, round);
        pt_expert_dispatch(&routes, round, pass->buffer[down.dy], pass->buffer[PT_D_SORTED]);
        pt_activation_backward(pass, PT_UP, multiply(pass, round, &down, PT_GROUPED_INPUT));
        multiply(pass, round, &up, PT_GROUPED_INPUT);
        pt_expert_return(&routes, round, pass->buffer[PT_D_SORTED], pass->buffer[up.dx]);
        if (round > 0)
            round_backward_weights(pass, round);
    }
}

static void router_backward(const struct pt_pass *pass)
{
    struct pt_dispatch gates = weighted(pass, pt_branch_gradient(pass), PT_RETURNED, PT_D_GATES);
    pass->ops->combine_backward(pass->device, &gates);
    struct pt_route_backward backward = {
        .routing = routing_of(pass),
        .dlogits = pass->buffer[PT_D_ROUTER],
        .dweights = gates.weights,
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

static void backward_weights(const struct pt_pass *pass)
{
    if (pass->prefetches)
        pt_prefetch_gradient(pass->tp, pass->dinput);
    round_backward_weights(pass, 0);
    struct pt_tensor x = pt_branch_input(pass);
    pt_linear_backward_weights(pass, &pass->linear[PT_ROUTER], pass->buffer[PT_D_ROUTER], x);
    shared_experts_weights(pass, x);
}

static void backward(const struct pt_pass *pass)
{
    struct pt_dispatch outputs = weighted(pass, pt_branch_gradient(pass), PT_D_SORTED, PT_GATES);
    struct pt_dispatch inputs = plain(pass, pass->shared[PT_BRANCH], PT_D_SORTED);
    pt_branch_leave_backward(pass);
    pass->ops->scatter(pass->device, &outputs);
    experts_backward(pass);
    pass->ops->combine(pass->device, &inputs);
    router_backward(pass);
    shared_experts_backward(pass);
    pt_branch_enter_backward(pass);
    if (pass->does.weight_gradient)
        backward_weights(pass);
}

const struct pt_module_code pt_moe_code = {NULL, forward, backward, backward_weights};
