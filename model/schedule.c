/*
 * Every schedule is laid out in ticks. A tick has a slot for each kind of computation, and slots
 * stay empty while the pipeline fills and drains. Both ends of a message put it between the slots
 * that meet in an ideal run, whatever the slots' lengths. So all stages agree on one order of
 * transfers, which rules out deadlock, and no transfer queues behind one that is due later.
 */
#include "model/schedule.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"

/* One micro-batch in one chunk. */
struct item {
    int micro_batch, chunk;
};

static const struct item NOTHING = {-1, 0};

struct builder {
    struct pt_schedule *schedule;
    const struct pt_pipeline *pipeline;
    int stage;
};

/* Leaves out what falls off the ends of the step or of the model. Says whether it added. */
static bool add(const struct builder *builder, enum pt_action_kind kind, struct item item)
{
    const struct pt_pipeline *pipeline = builder->pipeline;
    struct pt_action action = {
        .kind = kind,
        .micro_batch = item.micro_batch,
        .chunk = item.chunk,
        .final = (kind == PT_BACKWARD || kind == PT_BACKWARD_WEIGHTS) &&
                 item.micro_batch == pipeline->micro_batches - 1,
    };
    int pieces = pipeline->stages * pipeline->chunks;
    int piece = item.chunk * pipeline->stages + builder->stage;
    int peer = pt_action_is_transfer(&action) ? piece + pt_transfer_side(&action) : piece;
    if (item.micro_batch < 0 || item.micro_batch >= pipeline->micro_batches ||
        pt_min(piece, peer) < 0 || pt_max(piece, peer) >= pieces)
        return false;
    builder->schedule->actions[builder->schedule->count++] = action;
    return true;
}

/* The first stage sends no gradient, so it gains nothing by finishing that part first. */
static bool splits_backward(const struct pt_pipeline *pipeline, int stage)
{
    return pipeline->kind == PT_SCHEDULE_ZERO_BUBBLE && stage > 0;
}

/*
 * A stage ends a forward pass just as the next one ends a backward pass, and each needs the other's
 * result at once. One of the two has to wait for its own send. Activations go first, which spares
 * the last stage: it holds the head, and so tends to set the pace.
 */
static void lay_out_1f1b(const struct builder *builder)
{
    int lead = builder->pipeline->stages - 1 - builder->stage;
    for (int tick = -lead - 1; tick < builder->pipeline->micro_batches; tick++) {
        struct item forward = {tick + lead, 0}, backward = {tick, 0};
        add(builder, PT_FORWARD, forward);
        add(builder, PT_SEND_OUTPUT, forward);
        add(builder, PT_RECEIVE_GRADIENT, backward);
        add(builder, PT_BACKWARD, backward);
        add(builder, PT_RECEIVE_INPUT, (struct item){forward.micro_batch + 1, 0});
        add(builder, PT_SEND_GRADIENT, backward);
    }
}

/*
 * ZB-H1 (Qi et al., arXiv:2401.10241): stage s puts off its weight gradients by s micro-batches.
 * Gradients are then ready before they are needed, so they go first.
 */
static void lay_out_zero_bubble(const struct builder *builder)
{
    int stage = builder->stage, lead = builder->pipeline->stages - 1 - stage;
    bool split = splits_backward(builder->pipeline, stage);
    for (int tick = -lead - 1; tick < builder->pipeline->micro_batches + stage; tick++) {
        struct item forward = {tick + lead, 0}, backward = {tick, 0};
        add(builder, PT_FORWARD, forward);
        add(builder, PT_RECEIVE_GRADIENT, backward);
        add(builder, PT_SEND_OUTPUT, forward);
        add(builder, split ? PT_BACKWARD_INPUT : PT_BACKWARD, backward);
        add(builder, PT_SEND_GRADIENT, backward);
        add(builder, PT_BACKWARD_WEIGHTS, split ? (struct item){tick - stage, 0} : NOTHING);
        add(builder, PT_RECEIVE_INPUT, (struct item){forward.micro_batch + 1, 0});
    }
}

/*
 * Interleaved, a wave of micro-batches passes through one chunk after another. It must be as long
 * as the pipeline, or the first stage would wait for its return. So a remainder is spread over the
 * waves, and a lone short wave is padded with empty slots.
 */
struct waves {
    int count, length;
    int full; /* the first so many have that length, and the others one less */
};

static struct waves waves_of(const struct pt_pipeline *pipeline)
{
    int slots = (int)pt_max(pipeline->micro_batches, pipeline->stages);
    int count = slots / pipeline->stages, length = (int)pt_ceil_div(slots, count);
    return (struct waves){count, length, slots - count * (length - 1)};
}

/* What a stage's n-th forward slot holds. Past the last, the micro-batch does not exist. */
static struct item forward_item(const struct waves *waves, int chunks, int slot)
{
    int length = waves->length, first = 0;
    if (slot < 0)
        return NOTHING;
    if (slot >= waves->full * length * chunks) {
        first = waves->full * length--;
        slot -= first * chunks;
    }
    first += slot / (length * chunks) * length;
    return (struct item){first + slot % length, slot / length % chunks};
}

static struct item backward_item(const struct waves *waves, int chunks, int slot)
{
    struct item item = forward_item(waves, chunks, slot);
    item.chunk = chunks - 1 - item.chunk;
    return item;
}

/* All stages pass something on around the ring at once, so each must send and receive together. */
static void add_shift(const struct builder *builder, enum pt_action_kind send, struct item sent,
                      enum pt_action_kind receive, struct item received)
{
    struct pt_schedule *schedule = builder->schedule;
    bool sends = add(builder, send, sent);
    if (add(builder, receive, received) && sends)
        schedule->actions[schedule->count - 2].paired = true;
}

/*
 * Narayanan et al., arXiv:2104.04473. All stages go forward together, then backward together, so
 * activations travel under the backward pass and gradients under the forward pass.
 */
static void lay_out_interleaved(const struct builder *builder)
{
    int stages = builder->pipeline->stages, chunks = builder->pipeline->chunks;
    int stage = builder->stage, previous = (stage + stages - 1) % stages;
    int next = (stage + 1) % stages;
    struct waves waves = waves_of(builder->pipeline);
    int slots = (int)pt_max(builder->pipeline->micro_batches, stages) * chunks;
    int lag = (chunks - 1) * waves.length + 2 * (stages - 1); /* of the first stage's backward */

    for (int tick = 0; tick < slots + lag; tick++) {
        struct item forward = forward_item(&waves, chunks, tick - stage);
        struct item input = forward_item(&waves, chunks, tick - previous);
        input.chunk += previous > stage;
        add(builder, PT_FORWARD, forward);
        add_shift(builder, PT_SEND_OUTPUT, forward, PT_RECEIVE_INPUT, input);

        struct item backward = backward_item(&waves, chunks, tick - lag + stage);
        struct item gradient = backward_item(&waves, chunks, tick - lag + next);
        gradient.chunk -= next < stage;
        add(builder, PT_BACKWARD, backward);
        add_shift(builder, PT_SEND_GRADIENT, backward, PT_RECEIVE_GRADIENT, gradient);
    }
}

static bool consumes(const struct pt_action *computation, const struct pt_action *receive)
{
    bool backward = computation->kind == PT_BACKWARD || computation->kind == PT_BACKWARD_INPUT;
    return computation->micro_batch == receive->micro_batch &&
           computation->chunk == receive->chunk &&
           (receive->kind == PT_RECEIVE_INPUT ? computation->kind == PT_FORWARD : backward);
}

/*
 * Where a receive follows one computation and the next would wait for it, starts it before the
 * first. The order of transfers stays as it is, so this holds up no send.
 */
static void receive_early(struct pt_schedule *schedule)
{
    struct pt_action *end = schedule->actions + schedule->count;
    for (struct pt_action *action = schedule->actions + 1; action < end; action++) {
        if (!pt_action_is_transfer(action) || pt_action_is_send(action) ||
            pt_action_is_transfer(action - 1))
            continue;
        const struct pt_action *computation = action + 1;
        while (pt_action_is_transfer(computation))
            computation++;
        if (consumes(computation, action)) {
            struct pt_action receive = *action;
            action[0] = action[-1];
            action[-1] = receive;
        }
    }
}

static bool is_interleaved(const struct pt_pipeline *pipeline)
{
    return pipeline->kind == PT_SCHEDULE_INTERLEAVED && pipeline->stages > 1;
}

/* A bound on the boundary buffers that an end of the ring fills early, if waves are long. */
static int waiting_boundaries(const struct pt_pipeline *pipeline, int stage, int64_t in_flight)
{
    struct waves waves = waves_of(pipeline);
    bool last = stage == pipeline->stages - 1;
    bool more_to_come = in_flight < (int64_t)pipeline->micro_batches * pipeline->chunks;
    int received = last || (stage == 0 && more_to_come) ? waves.length - pipeline->stages : 0;
    int losses = last && waves.full < waves.count ? pipeline->chunks - 1 : 0;
    return received + (int)pt_min(losses, waves.length);
}

struct pt_schedule pt_schedule_copies(const struct pt_pipeline *pipeline, int stage)
{
    int64_t micro_batches = pipeline->micro_batches, chunks = pipeline->chunks;
    int64_t later = pipeline->stages - 1 - stage, in_flight = later + 1;
    struct pt_schedule copies = {0};
    if (is_interleaved(pipeline)) {
        in_flight = (chunks - 1) * pt_min(waves_of(pipeline).length, micro_batches) + 2 * later + 1;
        copies.boundaries = waiting_boundaries(pipeline, stage, in_flight);
    } else if (splits_backward(pipeline, stage)) {
        in_flight = pipeline->stages;
        copies.kept = (int)pt_min(stage + 1, micro_batches);
    }
    copies.in_flight = (int)pt_min(in_flight, micro_batches * chunks);

    /*
     * The peak is in a backward pass. Each saved copy has its input, and each kept one its doutput.
     * The pass has its dinput, the latest output is still there, and a receive may have started.
     */
    bool receiving = pipeline->stages > 1 && micro_batches * chunks > 1 && !copies.kept;
    copies.boundaries += copies.in_flight + (int)pt_max(copies.kept, 1) + 2 + receiving;
    return copies;
}

/* What one micro-batch has in one chunk: its boundaries, and then these. */
enum { SAVED = PT_BOUNDARY_COUNT, KEPT, BUFFER_COUNT };

enum {
    IN = 1 << PT_IN,
    OUT = 1 << PT_OUT,
    D_OUT = 1 << PT_D_OUT,
    D_IN = 1 << PT_D_IN,
    S = 1 << SAVED,
    K = 1 << KEPT,
};

/* The buffers that an action uses, and those of them that it is the last to use. */
struct use {
    unsigned all, last;
};

static struct use use_of(enum pt_action_kind kind, bool first_piece, bool last_piece)
{
    unsigned unsent_output = last_piece ? OUT : 0, unsent_gradient = first_piece ? D_IN : 0;
    unsigned input_pass = S | IN | unsent_output | D_OUT | D_IN;
    unsigned weights_pass = S | IN | D_OUT | unsent_gradient;
    const struct use uses[] = {
        [PT_FORWARD] = {S | IN | OUT, 0},
        [PT_BACKWARD] = {input_pass, weights_pass | unsent_output},
        [PT_BACKWARD_INPUT] = {input_pass | K, unsent_output},
        [PT_BACKWARD_WEIGHTS] = {weights_pass | K, weights_pass | K},
        [PT_RECEIVE_INPUT] = {IN, 0},
        [PT_SEND_OUTPUT] = {OUT, OUT},
        [PT_RECEIVE_GRADIENT] = {D_OUT, 0},
        [PT_SEND_GRADIENT] = {D_IN, D_IN},
    };
    return uses[kind];
}

/* A stack of the free copies. */
struct pool {
    int *free;
    int count;
};

struct colouring {
    int (*held)[BUFFER_COUNT]; /* by micro-batch and chunk; -1 before the first use */
    struct pool boundaries, saved, kept;
    /* The buffer of the latest send. It stays taken through the next computation, so that runs
     * beside the send. */
    int sending;
};

static struct pool fill_pool(int **space, int count)
{
    struct pool pool = {*space, count};
    for (int i = 0; i < count; i++)
        pool.free[i] = count - 1 - i;
    *space += count;
    return pool;
}

static struct pool *pool_of(struct colouring *colouring, int buffer)
{
    return buffer == SAVED  ? &colouring->saved
           : buffer == KEPT ? &colouring->kept
                            : &colouring->boundaries;
}

static void release(struct pool *pool, int copy)
{
    pool->free[pool->count++] = copy;
}

static bool take(struct colouring *colouring, int *held, struct use use, struct pt_action *action)
{
    for (int buffer = 0; buffer < BUFFER_COUNT; buffer++) {
        struct pool *pool = pool_of(colouring, buffer);
        bool used = use.all >> buffer & 1;
        if (used && held[buffer] < 0) {
            if (!pool->count)
                return false;
            held[buffer] = pool->free[--pool->count];
        }
        if (buffer < PT_BOUNDARY_COUNT)
            action->boundaries[buffer] = used ? held[buffer] : -1;
    }
    action->saved = use.all & S ? held[SAVED] : 0;
    action->kept = use.all & K ? held[KEPT] : 0;
    return true;
}

static void give_back(struct colouring *colouring, const int *held, struct use use,
                      const struct pt_action *action)
{
    if (pt_action_is_send(action))
        colouring->sending = held[pt_transfer_boundary(action)];
    if (pt_action_is_transfer(action))
        return;
    if (colouring->sending >= 0)
        release(&colouring->boundaries, colouring->sending);
    colouring->sending = -1;
    for (int buffer = 0; buffer < BUFFER_COUNT; buffer++)
        if (use.last >> buffer & 1)
            release(pool_of(colouring, buffer), held[buffer]);
}

static bool colour(struct colouring *colouring, struct pt_schedule *schedule,
                   const struct pt_pipeline *pipeline, int stage)
{
    for (int i = 0; i < schedule->count; i++) {
        struct pt_action *action = &schedule->actions[i];
        int piece = action->chunk * pipeline->stages + stage;
        int *held = colouring->held[action->micro_batch * pipeline->chunks + action->chunk];
        struct use use =
            use_of(action->kind, piece == 0, piece == pipeline->stages * pipeline->chunks - 1);
        if (!take(colouring, held, use, action))
            return false;
        give_back(colouring, held, use, action);
    }
    return true;
}

/*
 * Fills in the actions' `saved`, `kept` and `boundaries`. It colours the buffers' lifetimes
 * greedily in the order of the list, which is optimal for intervals.
 */
static int number_buffers(struct pt_schedule *schedule, const struct pt_pipeline *pipeline,
                          int stage, struct pt_error *error)
{
    size_t held = (size_t)pipeline->micro_batches * pipeline->chunks * BUFFER_COUNT;
    int *memory = reallocarray(
        NULL, held + schedule->boundaries + schedule->in_flight + schedule->kept, sizeof(int));
    if (!memory)
        return pt_out_of_memory(error);
    memset(memory, -1, held * sizeof(int));

    int *space = memory + held;
    struct colouring colouring = {.held = (int(*)[BUFFER_COUNT])memory, .sending = -1};
    colouring.boundaries = fill_pool(&space, schedule->boundaries);
    colouring.saved = fill_pool(&space, schedule->in_flight);
    colouring.kept = fill_pool(&space, schedule->kept);
    bool fits = colour(&colouring, schedule, pipeline, stage);
    free(memory);
    return fits ? 0 : pt_fail(error, "pipeline stage %d needs more buffers than planned", stage);
}

int pt_schedule_build(struct pt_schedule *schedule, const struct pt_pipeline *pipeline, int stage,
                      struct pt_error *error)
{
    enum { ACTIONS_PER_ITEM = 7, MOST_ITEMS = 1 << 20 };
    *schedule = (struct pt_schedule){0};
    if (pipeline->chunks > 1 && !is_interleaved(pipeline))
        return pt_refuse(error, "vpp=%d needs schedule=interleaved and pp of at least 2",
                         pipeline->chunks);
    if (pt_max(pipeline->micro_batches, pipeline->stages) * pipeline->chunks > MOST_ITEMS)
        return pt_refuse(error,
                         "%d micro-batches are too many for one step, which takes at most %d; "
                         "raise mbs or dp",
                         pipeline->micro_batches, MOST_ITEMS / pipeline->chunks);

    *schedule = pt_schedule_copies(pipeline, stage);
    schedule->actions = reallocarray(NULL, (size_t)pipeline->micro_batches * pipeline->chunks,
                                     sizeof(struct pt_action[ACTIONS_PER_ITEM]));
    if (!schedule->actions)
        return pt_out_of_memory(error);

    struct builder builder = {schedule, pipeline, stage};
    if (is_interleaved(pipeline))
        lay_out_interleaved(&builder);
    else if (pipeline->kind == PT_SCHEDULE_ZERO_BUBBLE)
        lay_out_zero_bubble(&builder);
    else
        lay_out_1f1b(&builder);
    receive_early(schedule);
    return number_buffers(schedule, pipeline, stage, error);
}

void pt_schedule_free(struct pt_schedule *schedule)
{
    free(schedule->actions);
}
