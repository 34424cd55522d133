/*
 * Both passes have one shape. Tokens arrive, and are copied to their experts' rows and multiplied,
 * chunk by chunk. The activation runs on all rows. Then each chunk is multiplied again, summed by
 * token and sent back. A rank's own chunk comes first on the way in and last on the way out, so
 * that every exchange has a matmul to run under. With ep=1 there is no other, and nothing is
 * packed.
 *
 * The experts' rows lie by expert and then by chunk, so a weight gradient is one matmul for all
 * chunks. Only the tokens that arrived and the first matmul's result are saved.
 *
 * The buffers hold one round. Forward leaves the last round in them, so backward starts there and
 * recomputes the earlier ones. It ends on round 0, whose weight gradients alone can wait.
 */
#include "worker/layers/experts.h"

#include "worker/layers/linear.h"
#include "worker/layers/mlp.h"

_Static_assert((int)PT_EXPERT_CHUNKS <= PT_MOST_SORT_PARTS, "a chunk is a part of the sort");

/* One of an expert's two matmuls: its parameter, and the buffers on either side of it. */
struct projection {
    int parameter, x, dx, y, dy;
};

/* The gradient of the experts' input borrows the buffer that forward used for their output. */
static const struct projection up = {PT_GATE_UP, PT_EXPERT_INPUT, PT_EXPERT_OUTPUT, PT_UP, PT_D_UP};
static const struct projection down = {PT_DOWN, PT_ACTIVATED, PT_D_ACTIVATED, PT_EXPERT_OUTPUT,
                                       PT_D_EXPERT_OUTPUT};

static bool travels(const struct pt_pass *pass)
{
    return pass->mesh->expert.size > 1;
}

/* A token's route is a row of int32: its choices, and then the bits of its gates. */
static struct pt_tensor as_type(struct pt_tensor table, enum pt_dtype type)
{
    table.type = type;
    return table;
}

static struct pt_tensor choices_in(struct pt_tensor routes)
{
    return pt_cols(routes, 0, routes.cols / 2);
}

static struct pt_tensor gates_in(struct pt_tensor routes)
{
    return as_type(pt_cols(routes, routes.cols / 2, routes.cols / 2), PT_FP32);
}

/* These two are of the tokens that have arrived. */
static struct pt_tensor choices_of(const struct pt_pass *pass)
{
    return travels(pass) ? choices_in(pass->buffer[PT_ARRIVED_ROUTES]) : pass->buffer[PT_CHOICES];
}

static struct pt_tensor gates_of(const struct pt_pass *pass)
{
    return travels(pass) ? gates_in(pass->buffer[PT_ARRIVED_ROUTES]) : pass->buffer[PT_GATES];
}

static struct pt_arrivals arrivals_of(const struct pt_experts *experts, int chunk)
{
    return chunk == PT_ALL_CHUNKS ? experts->round.all : experts->round.chunks[chunk];
}

/* Between this rank's own tokens and their rows for the experts' ranks. */
static struct pt_dispatch packing(const struct pt_pass *pass, struct pt_tensor own,
                                  struct pt_tensor packed)
{
    struct pt_tensor slots = pass->buffer[PT_PACKED_SLOTS];
    int64_t rows = (int64_t)pass->shard->tokens_per_peer * pass->mesh->expert.size;
    return (struct pt_dispatch){own, packed, slots,
                                .skipped = pt_max(pt_tensor_count(slots) - rows, 0)};
}

static void pack(const struct pt_pass *pass, struct pt_tensor own, struct pt_tensor packed)
{
    struct pt_dispatch dispatch = packing(pass, own, packed);
    pass->ops->scatter(pass->device, &dispatch);
}

static void pack_inputs(const struct pt_pass *pass, struct pt_tensor x)
{
    pack(pass, pass->buffer[PT_CHOICES], choices_in(pass->buffer[PT_PACKED_ROUTES]));
    pack(pass, pass->buffer[PT_GATES], gates_in(pass->buffer[PT_PACKED_ROUTES]));
    pack(pass, x, pass->buffer[PT_PACKED]);
}

/* Between a chunk of the tokens that have arrived and the experts' rows. */
static struct pt_dispatch sorting(const struct pt_experts *experts, int chunk,
                                  struct pt_tensor arrived, int copies, bool gated)
{
    const struct pt_pass *pass = experts->pass;
    struct pt_arrivals own = arrivals_of(experts, chunk);
    struct pt_dispatch dispatch = {
        .tokens = pt_rows(arrived, own.tokens.first, own.tokens.count),
        .copies = pass->buffer[copies],
        .slots = pt_rows(pass->buffer[PT_SLOTS], own.tokens.first, own.tokens.count),
    };
    dispatch.skipped = pt_tensor_count(dispatch.slots) - own.copies;
    if (gated)
        dispatch.weights = pt_rows(gates_of(pass), own.tokens.first, own.tokens.count);
    return dispatch;
}

static void sort_arrivals(const struct pt_experts *experts)
{
    const struct pt_pass *pass = experts->pass;
    const struct pt_round *round = &experts->round;
    struct pt_sort sort = {
        .choices = pt_rows(choices_of(pass), 0, round->all.tokens.count),
        .first = pass->shard->experts.first,
        .width = 1,
        .slots = pt_rows(pass->buffer[PT_SLOTS], 0, round->all.tokens.count),
        .starts = pass->buffer[PT_EXPERT_STARTS],
        .load = pass->routes.load,
    };
    for (int i = 0; i < round->chunk_count; i++)
        sort.part_ends[i] = round->chunks[i].tokens.first + round->chunks[i].tokens.count;
    pass->ops->sort(pass->device, &sort);
}

/* A matmul for all of this rank's experts. An exchange may be running `beside` it. */
static void multiply(const struct pt_experts *experts, int chunk,
                     const struct projection *projection, enum pt_grouped_pass which, bool beside)
{
    const struct pt_pass *pass = experts->pass;
    struct pt_tensor starts = pass->buffer[PT_EXPERT_STARTS];
    bool all = chunk == PT_ALL_CHUNKS;
    int rows = experts->round.all.copies;
    struct pt_grouped_matmul grouped = {
        .pass = which,
        .x = pt_rows(pass->buffer[which == PT_GROUPED_INPUT ? projection->dx : projection->x], 0,
                     rows),
        .y = pt_rows(pass->buffer[which == PT_GROUPED_FORWARD ? projection->y : projection->dy], 0,
                     rows),
        .starts = pt_rows(starts, all ? 0 : chunk, 1),
        .ends = pt_rows(starts, all ? experts->round.chunk_count : chunk + 1, 1),
        .rows = arrivals_of(experts, chunk).copies,
        .spare = beside ? pt_usage_channels(PT_USAGE_ALL_TO_ALL) : 0,
    };
    pt_grouped_linear(pass, &pass->linear[projection->parameter], grouped);
}

static struct pt_event note(struct pt_experts *experts, struct pt_event event)
{
    experts->latest = event.id ? event : experts->latest;
    return event;
}

/* Starts all chunks on their way. The rank's own is copied last, while the others travel. */
static void dispatch(struct pt_experts *experts, int arrived, int packed)
{
    const struct pt_pass *pass = experts->pass;
    int chunks = experts->round.chunk_count;
    for (int i = 1; travels(pass) && i <= chunks; i++)
        experts->arrivals[i % chunks] =
            note(experts, pt_expert_dispatch(&pass->routes, experts->round.number, i % chunks,
                                             pass->buffer[arrived], pass->buffer[packed]));
}

/* Each chunk as it arrives: up's forward pass, or down's backward pass, which applies the gates. */
static void multiply_arrivals(struct pt_experts *experts, struct pt_tensor arrived, bool forward)
{
    const struct pt_pass *pass = experts->pass;
    int chunks = experts->round.chunk_count;
    for (int chunk = 0; chunk < chunks; chunk++) {
        struct pt_dispatch copies =
            sorting(experts, chunk, arrived, forward ? up.x : down.dy, !forward);
        pt_wait(pass->engine, experts->arrivals[chunk]);
        pass->ops->scatter(pass->device, &copies);
        multiply(experts, chunk, forward ? &up : &down,
                 forward ? PT_GROUPED_FORWARD : PT_GROUPED_INPUT, chunk < chunks - 1);
    }
}

/* Down's forward pass, which applies the gates, or up's backward pass; each chunk then leaves. */
static void multiply_and_return(struct pt_experts *experts, bool forward)
{
    const struct pt_pass *pass = experts->pass;
    struct pt_tensor results = pass->buffer[PT_RESULTS];
    int chunks = experts->round.chunk_count;
    for (int i = 1; i <= chunks; i++) {
        int chunk = i % chunks;
        multiply(experts, chunk, forward ? &down : &up,
                 forward ? PT_GROUPED_FORWARD : PT_GROUPED_INPUT, i > 1);
        if (!travels(pass))
            return;
        struct pt_dispatch sums = sorting(experts, chunk, results, PT_EXPERT_OUTPUT, forward);
        pass->ops->combine(pass->device, &sums);
        note(experts, pt_expert_return(&pass->routes, experts->round.number, chunk,
                                       pass->buffer[forward ? PT_PACKED : PT_D_PACKED], results));
    }
}

/* Adds up the results for this rank's own tokens. */
static void collect(const struct pt_experts *experts, struct pt_tensor own, bool accumulate,
                    bool forward)
{
    const struct pt_pass *pass = experts->pass;
    struct pt_dispatch sums =
        travels(pass) ? packing(pass, own, pass->buffer[forward ? PT_PACKED : PT_D_PACKED])
                      : sorting(experts, 0, own, PT_EXPERT_OUTPUT, forward);
    sums.accumulate = accumulate;
    pt_wait(pass->engine, experts->latest);
    pass->ops->combine(pass->device, &sums);
}

/* Its transfers reuse the buffers of the round before. */
static void begin_round(struct pt_experts *experts, int number)
{
    pt_wait(experts->pass->engine, experts->latest);
    experts->round = pt_expert_round(&experts->pass->routes, number);
}

static struct pt_tensor inputs_of(const struct pt_experts *experts)
{
    return travels(experts->pass) ? experts->pass->buffer[PT_ARRIVED] : experts->x;
}

/* The part of a round's forward pass that backward needs. */
static void activate(struct pt_experts *experts)
{
    const struct pt_pass *pass = experts->pass;
    struct pt_event routes = {0};
    if (travels(pass))
        routes = note(experts, pt_expert_dispatch(&pass->routes, experts->round.number,
                                                  PT_ALL_CHUNKS, pass->buffer[PT_ARRIVED_ROUTES],
                                                  pass->buffer[PT_PACKED_ROUTES]));
    dispatch(experts, PT_ARRIVED, PT_PACKED);
    pt_wait(pass->engine, routes);
    sort_arrivals(experts);
    multiply_arrivals(experts, inputs_of(experts), true);
    pt_activation_forward(pass, PT_UP, experts->round.all.copies);
}

struct pt_experts pt_experts_forward_begin(const struct pt_pass *pass, struct pt_tensor x)
{
    struct pt_experts experts = {pass, .x = x};
    if (!travels(pass))
        return experts;
    struct pt_sort by_rank = {
        .choices = pass->buffer[PT_CHOICES],
        .width = pass->shard->experts.count,
        .slots = pass->buffer[PT_PACKED_SLOTS],
        .starts = pass->buffer[PT_PACKED_STARTS],
        .part_ends = {(int)x.rows},
        .sizes = pt_rows(pass->buffer[PT_SIZES],
                         (int64_t)pass->mesh->expert.index * pass->mesh->expert.size,
                         pass->mesh->expert.size),
    };
    pass->ops->sort(pass->device, &by_rank);
    experts.latest = pt_all_gather(&pass->mesh->expert, pass->buffer[PT_SIZES], by_rank.sizes);
    pack_inputs(pass, x);
    return experts;
}

int pt_experts_forward(struct pt_experts *experts, bool outputs, struct pt_error *error)
{
    const struct pt_pass *pass = experts->pass;
    if (pt_expert_plan(&pass->routes, experts->latest, pass->buffer[PT_SIZES], error))
        return -1;
    int rounds = *pass->routes.rounds;
    for (int round = outputs ? 0 : rounds - 1; round < rounds; round++) {
        begin_round(experts, round);
        activate(experts);
        if (outputs)
            multiply_and_return(experts, true);
    }
    return 0;
}

void pt_experts_forward_end(struct pt_experts *experts, struct pt_tensor y, bool accumulate)
{
    collect(experts, y, accumulate, true);
}

static bool trains(const struct pt_pass *pass, const struct projection *projection)
{
    const struct pt_linear *stacked = &pass->linear[projection->parameter];
    return stacked->dweight.data || stacked->adapter;
}

/* Copies the saved tokens to the experts' rows again, for up's weight gradient. */
static void restore_inputs(const struct pt_experts *experts)
{
    struct pt_dispatch copies = sorting(experts, PT_ALL_CHUNKS, inputs_of(experts), up.x, false);
    if (trains(experts->pass, &up))
        experts->pass->ops->scatter(experts->pass->device, &copies);
}

static void restore_activations(const struct pt_experts *experts)
{
    if (pt_pass_selective(experts->pass))
        pt_activation_forward(experts->pass, PT_UP, experts->round.all.copies);
}

static void gates_backward(struct pt_experts *experts)
{
    const struct pt_pass *pass = experts->pass;
    struct pt_tensor bias = pass->linear[PT_DOWN].bias;
    int tokens = experts->round.all.tokens.count, copies = experts->round.all.copies;
    struct pt_combine_backward gates = {
        .dlog_weights =
            pt_rows(pass->buffer[travels(pass) ? PT_D_ARRIVED_GATES : PT_D_GATES], 0, tokens),
        .slots = pt_rows(pass->buffer[PT_SLOTS], 0, tokens),
        .x = pt_rows(pass->buffer[down.x], 0, copies),
        .dx = pt_rows(pass->buffer[down.dx], 0, copies),
    };
    if (bias.data) {
        gates.dcopies = pt_rows(pass->buffer[down.dy], 0, copies);
        gates.bias = pt_reshape(bias, pass->shard->experts.count, gates.dcopies.cols);
        gates.choices = pt_rows(choices_of(pass), 0, tokens);
        gates.first = pass->shard->experts.first;
    }
    pass->ops->combine_backward(pass->device, &gates);
    if (travels(pass)) /* as int32, which can be copied whatever its alignment */
        note(experts, pt_expert_return(&pass->routes, experts->round.number, PT_ALL_CHUNKS,
                                       as_type(pass->buffer[PT_D_PACKED_GATES], PT_INT32),
                                       as_type(gates.dlog_weights, PT_INT32)));
}

/* Each row of PT_D_PACKED leaves as the gradient of an output, and returns as that of an input. */
static void round_backward(struct pt_experts *experts, struct pt_tensor dy)
{
    const struct pt_pass *pass = experts->pass;
    bool last = experts->round.number == 0;
    multiply_arrivals(experts, travels(pass) ? pass->buffer[PT_RESULTS] : dy, false);
    gates_backward(experts);
    pt_activation_backward(pass, PT_UP, experts->round.all.copies);
    multiply_and_return(experts, false);
    if (!last || pass->does.weight_gradient)
        multiply(experts, PT_ALL_CHUNKS, &down, PT_GROUPED_WEIGHTS, false);
    if (!last)
        multiply(experts, PT_ALL_CHUNKS, &up, PT_GROUPED_WEIGHTS, false);
}

struct pt_experts pt_experts_backward_begin(const struct pt_pass *pass, struct pt_tensor dy)
{
    struct pt_experts experts = {.pass = pass};
    begin_round(&experts, *pass->routes.rounds - 1);
    if (travels(pass))
        pack(pass, dy, pass->buffer[PT_D_PACKED]);
    dispatch(&experts, PT_RESULTS, PT_D_PACKED);
    return experts;
}

void pt_experts_backward(struct pt_experts *experts, struct pt_tensor x, struct pt_tensor dy)
{
    const struct pt_pass *pass = experts->pass;
    int last = experts->round.number;
    experts->x = x;
    if (!pass->does.recomputed && (last > 0 || pass->does.weight_gradient))
        restore_inputs(experts);
    restore_activations(experts);
    round_backward(experts, dy);
    if (last > 0)
        pack_inputs(pass, x);
    for (int round = last - 1; round >= 0; round--) {
        begin_round(experts, round);
        activate(experts);
        dispatch(experts, PT_RESULTS, PT_D_PACKED);
        round_backward(experts, dy);
    }
}

void pt_experts_backward_end(struct pt_experts *experts, struct pt_tensor dx, bool accumulate)
{
    const struct pt_pass *pass = experts->pass;
    collect(experts, dx, accumulate, false);
    if (!travels(pass))
        return;
    struct pt_dispatch gates =
        packing(pass, pass->buffer[PT_D_GATES], pass->buffer[PT_D_PACKED_GATES]);
    pass->ops->combine(pass->device, &gates);
}

void pt_experts_backward_weights(const struct pt_pass *pass, struct pt_tensor x)
{
    struct pt_experts experts = {pass, x, .round = pt_expert_round(&pass->routes, 0)};
    if (!pass->does.input_gradient) {
        restore_inputs(&experts);
        restore_activations(&experts);
        multiply(&experts, PT_ALL_CHUNKS, &down, PT_GROUPED_WEIGHTS, false);
    }
    multiply(&experts, PT_ALL_CHUNKS, &up, PT_GROUPED_WEIGHTS, false);
}
