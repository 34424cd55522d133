#include "model/timeline.h"

#include <stdlib.h>

/* One stage: a compute stream and a transfer stream, fed from one list. */
struct player {
    struct pt_schedule schedule;
    int issued;     /* actions that the list has got past */
    int finished;   /* no transfer before this action is still under way */
    double now;     /* on the compute stream */
    double stream;  /* when the latest finished exchange ended */
    double busy;    /* computing, so far */
    double *times;  /* by action: when a transfer was issued; once finished, when it ended */
    int *transfers; /* by boundary buffer: 1 + the action that is its latest transfer, or 0 */
};

/* When one end of a message started it. */
struct post {
    bool started;
    double time;
};

struct play {
    const struct pt_timeline *timeline;
    struct player *players;
    struct post (*posts)[2][2]; /* by micro-batch and link; gradient or not; sending end or not */
};

static double later(double a, double b)
{
    return a > b ? a : b;
}

static int piece_of(const struct play *play, int stage, const struct pt_action *action)
{
    return action->chunk * play->timeline->pipeline.stages + stage;
}

/* Starts one end of a message. If the other has started too, puts off `end` until it arrives. */
static bool post(const struct play *play, int stage, const struct pt_action *transfer, double start,
                 double *end)
{
    const struct pt_pipeline *pipeline = &play->timeline->pipeline;
    int link = piece_of(play, stage, transfer) - (pt_transfer_side(transfer) < 0);
    size_t message = (size_t)transfer->micro_batch * pipeline->stages * pipeline->chunks + link;
    struct post *ends = play->posts[message][pt_transfer_boundary(transfer) >= PT_D_OUT];
    bool send = pt_action_is_send(transfer);
    ends[send] = (struct post){true, start};
    *end = later(*end, later(start, ends[!send].time) + play->timeline->pieces[link].transfer);
    return ends[!send].started;
}

/* Finishes as many of the issued exchanges as the peers allow. */
static void run_transfers(const struct play *play, int stage)
{
    struct player *player = &play->players[stage];
    const struct pt_action *actions = player->schedule.actions;
    while (player->finished < player->issued) {
        int next = player->finished;
        if (!pt_action_is_transfer(&actions[next])) {
            player->finished++;
            continue;
        }
        double start = later(player->stream, player->times[next]), end = start;
        bool met = true;
        do
            met &= post(play, stage, &actions[next], start, &end);
        while (actions[next++].paired);
        if (!met)
            return;
        player->stream = end;
        while (player->finished < next)
            player->times[player->finished++] = end;
    }
}

static double duration_of(const struct pt_piece_times *piece, enum pt_action_kind kind)
{
    if (kind == PT_FORWARD)
        return piece->forward;
    return (kind == PT_BACKWARD_WEIGHTS ? 0 : piece->backward_input) +
           (kind == PT_BACKWARD_INPUT ? 0 : piece->backward_weights);
}

static bool compute(const struct play *play, int stage, const struct pt_action *action)
{
    struct player *player = &play->players[stage];
    for (int i = 0; i < PT_BOUNDARY_COUNT; i++) {
        int transfer = action->boundaries[i] < 0 ? 0 : player->transfers[action->boundaries[i]];
        if (transfer > player->finished)
            return false;
        if (transfer)
            player->now = later(player->now, player->times[transfer - 1]);
    }
    double duration =
        duration_of(&play->timeline->pieces[piece_of(play, stage, action)], action->kind);
    player->now += duration;
    player->busy += duration;
    player->issued++;
    return true;
}

/* Issues the next computation or exchange, unless that has to wait for a peer. */
static bool issue(const struct play *play, int stage)
{
    struct player *player = &play->players[stage];
    const struct pt_action *action = &player->schedule.actions[player->issued];
    enum pt_exchange_calls calls = play->timeline->calls;
    if (calls == PT_CALLS_BLOCK || (calls == PT_CALLS_ONE_DEEP && pt_action_is_transfer(action))) {
        if (player->finished < player->issued)
            return false;
        player->now = later(player->now, player->stream);
    }
    if (!pt_action_is_transfer(action))
        return compute(play, stage, action);
    do {
        player->times[player->issued++] = player->now;
        player->transfers[action->boundaries[pt_transfer_boundary(action)]] = player->issued;
    } while (action++->paired);
    return true;
}

static bool advance(const struct play *play, int stage)
{
    const struct player *player = &play->players[stage];
    int before = player->issued + player->finished;
    do
        run_transfers(play, stage);
    while (player->issued < player->schedule.count && issue(play, stage));
    return player->issued + player->finished > before;
}

static int seat(struct player *player, const struct pt_pipeline *pipeline, int stage,
                struct pt_error *error)
{
    if (pt_schedule_build(&player->schedule, pipeline, stage, error))
        return -1;
    player->times = calloc(player->schedule.count, sizeof *player->times);
    player->transfers = calloc(player->schedule.boundaries, sizeof *player->transfers);
    return player->times && player->transfers ? 0 : pt_out_of_memory(error);
}

static int run(const struct play *play, double *makespan, double *idle, struct pt_error *error)
{
    int stages = play->timeline->pipeline.stages;
    for (int stage = 0; stage < stages; stage++)
        if (seat(&play->players[stage], &play->timeline->pipeline, stage, error))
            return -1;
    for (bool moved = true; moved;) {
        moved = false;
        for (int stage = 0; stage < stages; stage++)
            moved |= advance(play, stage);
    }

    *makespan = 0;
    for (int stage = 0; stage < stages; stage++) {
        const struct player *player = &play->players[stage];
        if (player->finished < player->schedule.count)
            return pt_fail(error, "the pipeline schedule deadlocks at action %d of stage %d",
                           player->finished, stage);
        *makespan = later(*makespan, later(player->now, player->stream));
    }
    for (int stage = 0; idle && stage < stages; stage++)
        idle[stage] = *makespan - play->players[stage].busy;
    return 0;
}

int pt_timeline_play(const struct pt_timeline *timeline, double *makespan, double *idle,
                     struct pt_error *error)
{
    const struct pt_pipeline *pipeline = &timeline->pipeline;
    size_t messages = (size_t)pipeline->micro_batches * pipeline->stages * pipeline->chunks;
    struct play play = {
        .timeline = timeline,
        .players = calloc(pipeline->stages, sizeof *play.players),
        .posts = calloc(messages, sizeof *play.posts),
    };
    int status =
        play.players && play.posts ? run(&play, makespan, idle, error) : pt_out_of_memory(error);
    for (int stage = 0; play.players && stage < pipeline->stages; stage++) {
        pt_schedule_free(&play.players[stage].schedule);
        free(play.players[stage].times);
        free(play.players[stage].transfers);
    }
    free(play.players);
    free(play.posts);
    return status;
}
