/*
 * Colours the buffers' lifetimes greedily in the order of the list, which is optimal for intervals:
 * a new copy is used only when all earlier ones are live.
 */
#include "model/schedule_buffers.h"

#include <stdlib.h>
#include <string.h>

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

int pt_schedule_number_buffers(struct pt_schedule *schedule, const struct pt_pipeline *pipeline,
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
