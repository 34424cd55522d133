/*
 * The mixture-of-experts half of a layer. Each rank routes its own tokens, and experts are whole.
 *
 * The experts' buffers hold one round. Forward leaves the last round in them, so backward starts
 * there and recomputes the earlier ones. It ends on round 0, whose weight gradients alone can wait.
 */
#include "worker/layers/units.h"
#include "worker/parallel/expert.h"
#include "worker/parallel/tensor.h"

static const struct pt_norm_site norm = {PT_SLOT_MLP_NORM, PT_MLP_NORMED, PT_MLP_STATS};

/* One of an expert's two products, by the buffers on either side of it. */
struct product {
    enum pt_slot slot;
    enum pt_buffer x, dx, y, dy;
};

/* The gradient of the experts' input borrows the buffer that forward used for their output. */
static const struct product up = {PT_SLOT_UP, PT_EXPERT_INPUT, PT_EXPERT_OUTPUT, PT_UP, PT_D_UP};
static const struct product down = {PT_SLOT_DOWN, PT_ACTIVATED, PT_D_ACTIVATED, PT_EXPERT_OUTPUT,
                                    PT_D_EXPERT_OUTPUT};

/* Runs a product for all of this rank's experts, and returns how many rows they had in all. */
static int multiply(const struct pt_pass *pass, int round, const struct product *product,
                    enum pt_grouped_product which)
{
    const struct pt_linear *stacked = &pass->linear[product->slot];
    const int32_t *counts = pt_expert_rows(pass, round);
    int experts = pass->shard->experts.count, rows = 0;
    for (int i = 0; i < experts; i++)
        rows += counts[i];
    struct pt_grouped_matmul grouped = {
        .product = which,
        .x = pt_rows(pass->buffer[which == PT_GROUPED_INPUT ? product->dx : product->x], 0, rows),
        .y = pt_rows(pass->buffer[which == PT_GROUPED_FORWARD ? product->y : product->dy], 0, rows),
        .weights = which == PT_GROUPED_WEIGHTS ? stacked->dweight : stacked->weight,
        .counts = counts,
        .groups = experts,
    };
    pass->ops->grouped_matmul(pass->device, &grouped);
    return rows;
}

static struct pt_routing routing_of(const struct pt_pass *pass)
{
    return (struct pt_routing){
        .probabilities = pt_cols(pass->buffer[PT_PROBABILITIES], 0, pass->shard->job.model.experts),
        .choices = pass->buffer[PT_CHOICES],
        .weights = pass->buffer[PT_GATES],
        .counts = pass->buffer[PT_EXPERT_COUNTS],
        .first_row = pass->shard->own_tokens.first,
        .length = pass->shard->length,
        .raw_weights = pass->shard->job.model.raw_gates,
    };
}

static struct pt_dispatch plain(const struct pt_pass *pass, struct pt_tensor tokens,
                                enum pt_buffer copies)
{
    return (struct pt_dispatch){
        .tokens = tokens, .copies = pass->buffer[copies], .slots = pass->buffer[PT_SLOTS]};
}

static struct pt_dispatch weighted(const struct pt_pass *pass, struct pt_tensor tokens,
                                   enum pt_buffer copies, enum pt_buffer weights)
{
    struct pt_dispatch dispatch = plain(pass, tokens, copies);
    dispatch.weights = pass->buffer[weights];
    return dispatch;
}

static void sort_tokens(const struct pt_pass *pass)
{
    struct pt_dispatch tokens = plain(pass, pass->buffer[PT_MLP_NORMED], PT_SORTED);
    pass->ops->scatter(pass->device, &tokens);
}

/* The part of a round's forward pass that backward needs. */
static void activate_round(const struct pt_pass *pass, int round)
{
    pt_expert_dispatch(pass, round, up.x, PT_SORTED);
    pt_activation_forward(pass, multiply(pass, round, &up, PT_GROUPED_FORWARD));
}

int pt_moe_forward(const struct pt_pass *pass, struct pt_error *error)
{
    struct pt_routing routing = routing_of(pass);
    pt_norm_forward(pass, norm, pass->buffer[PT_MIDDLE]);
    pt_linear_forward(pass, &pass->linear[PT_SLOT_ROUTER], pass->buffer[PT_PROBABILITIES],
                      pass->buffer[PT_MLP_NORMED]);
    pass->ops->route(pass->device, &routing);
    if (pt_expert_plan(pass, error))
        return -1;
    /* The balance loss is about whole sequences, however tp and cp have cut them. */
    pt_all_reduce(&pass->mesh->sequence, routing.counts);

    sort_tokens(pass);
    for (int round = 0, rounds = pt_expert_rounds(pass); round < rounds; round++) {
        activate_round(pass, round);
        multiply(pass, round, &down, PT_GROUPED_FORWARD);
        pt_expert_return(pass, round, PT_RETURNED, down.y);
    }
    if (pass->replaying)
        return 0;
    struct pt_dispatch mixed = weighted(pass, pass->buffer[PT_BRANCH], PT_RETURNED, PT_GATES);
    pass->ops->combine(pass->device, &mixed);
    pass->carry->residual = pass->buffer[PT_MIDDLE];
    return 0;
}

static void round_backward_weights(const struct pt_pass *pass, int round)
{
    int rows = multiply(pass, round, &up, PT_GROUPED_WEIGHTS);
    if (pt_pass_selective(pass))
        pt_activation_forward(pass, rows);
    multiply(pass, round, &down, PT_GROUPED_WEIGHTS);
}

/* Each row of PT_D_SORTED leaves as the gradient of an output, and returns as that of an input. */
static void experts_backward(const struct pt_pass *pass)
{
    int last = pt_expert_rounds(pass) - 1;
    if (last > 0) {
        pt_norm_restore(pass, norm, pass->buffer[PT_MIDDLE]);
        sort_tokens(pass);
    }
    for (int round = last; round >= 0; round--) {
        if (round < last)
            activate_round(pass, round);
        pt_expert_dispatch(pass, round, down.dy, PT_D_SORTED);
        pt_activation_backward(pass, multiply(pass, round, &down, PT_GROUPED_INPUT));
        multiply(pass, round, &up, PT_GROUPED_INPUT);
        pt_expert_return(pass, round, PT_D_SORTED, up.dx);
        if (round > 0)
            round_backward_weights(pass, round);
    }
}

static void router_backward(const struct pt_pass *pass)
{
    struct pt_dispatch gates = weighted(pass, pass->doutput, PT_RETURNED, PT_D_GATES);
    pass->ops->combine_backward(pass->device, &gates);
    struct pt_route_backward backward = {
        .routing = routing_of(pass),
        .dlogits = pass->buffer[PT_D_ROUTER],
        .dweights = gates.weights,
        .balance = pt_cols(pass->buffer[PT_TOKEN_LOSSES], 0, pass->shard->own_tokens.count),
        .balance_scale = pass->balance_scale,
    };
    pass->ops->route_backward(pass->device, &backward);
    pt_pass_tally(pass, PT_TOTAL_BALANCE, backward.balance);
    pt_linear_backward_input(pass, &pass->linear[PT_SLOT_ROUTER], pass->buffer[PT_BRANCH],
                             backward.dlogits, true);
}

void pt_moe_backward(const struct pt_pass *pass)
{
    struct pt_dispatch outputs = weighted(pass, pass->doutput, PT_D_SORTED, PT_GATES);
    struct pt_dispatch inputs = plain(pass, pass->buffer[PT_BRANCH], PT_D_SORTED);
    pass->ops->scatter(pass->device, &outputs);
    experts_backward(pass);
    pass->ops->combine(pass->device, &inputs);
    router_backward(pass);
    pt_norm_backward(pass, norm, pass->buffer[PT_D_MIDDLE], pass->buffer[PT_MIDDLE], pass->doutput);
    if (!pass->deferring)
        pt_moe_backward_weights(pass);
}

void pt_moe_backward_weights(const struct pt_pass *pass)
{
    pt_prefetch_gradient(pass, pass->buffer[PT_D_MIDDLE]);
    round_backward_weights(pass, 0);
    pt_norm_restore(pass, norm, pass->buffer[PT_MIDDLE]);
    pt_linear_backward_weights(pass, &pass->linear[PT_SLOT_ROUTER], pass->buffer[PT_D_ROUTER],
                               pass->buffer[PT_MLP_NORMED]);
}
