#include "worker/tools/dry_run/replay_state.h"

#include <stdlib.h>

static void watch(const struct pt_playback *playback, const struct pt_player *player,
                  const struct pt_op *op, double start, double end)
{
    struct pt_watcher *watcher = playback->replay->watcher;
    if (player->watched >= 0)
        watcher->see(watcher, player->watched, op, start, end);
}

static struct pt_moment *end_of(const struct pt_player *player, enum pt_stream stream,
                                int64_t ticket)
{
    int64_t reach = player->script->reach;
    return &player->ends[stream * reach + ticket % reach];
}

static void make_playing(struct pt_playback *playback, struct pt_player *player)
{
    player->state = PT_PLAYING;
    player->next_playing = playback->playing;
    playback->playing = player;
}

void pt_player_resume(struct pt_playback *playback, struct pt_player *player)
{
    const struct pt_op *op = player->op;
    if (op->kind != PT_OP_JOIN) {
        struct pt_moment end = player->start;
        end.nominal +=
            playback->replay->rates.latency + (double)op->bytes * player->venue->seconds_per_byte;
        player->clocks[op->stream] = end;
        if (op->stream != PT_STREAM_COMPUTE && player->ends)
            *end_of(player, op->stream, ++player->issued[op->stream]) = end;
        watch(playback, player, op, player->start.nominal, end.nominal);
        playback->replay->calls++;
    }
    player->at++;
    make_playing(playback, player);
}

void pt_venue_resume(struct pt_playback *playback, const struct pt_venue *venue)
{
    struct pt_moment start = {0};
    for (int i = 0; i < venue->members->size; i++)
        start = pt_later(start, pt_member(playback, venue, i)->ready);
    for (int i = 0; i < venue->members->size; i++) {
        pt_member(playback, venue, i)->start = start;
        pt_player_resume(playback, pt_member(playback, venue, i));
    }
}

static int enter_collective(struct pt_playback *playback, struct pt_player *player,
                            struct pt_error *error)
{
    struct pt_venue *venue = player->venue;
    player->state = PT_COLLECTING;
    if (++venue->collecting < venue->members->size)
        return 0;
    const struct pt_player *first = pt_member(playback, venue, 0);
    for (int i = 1; i < venue->members->size; i++) {
        const struct pt_player *other = pt_member(playback, venue, i);
        if (other->op->kind != first->op->kind || other->op->work != first->op->work ||
            other->op->type != first->op->type)
            return pt_fault_collective(first, other, error);
    }
    venue->collecting = 0;
    pt_venue_resume(playback, venue);
    return 0;
}

static int enter_call(struct pt_playback *playback, struct pt_player *player,
                      const struct pt_op *op, struct pt_error *error)
{
    const struct pt_join *join = &player->script->joins[op->join];
    player->op = op;
    player->venue = &playback->venues[pt_pool_number(join->members)];
    player->index = join->index;
    player->ready = pt_later(player->clocks[PT_STREAM_COMPUTE], player->clocks[op->stream]);
    player->start = player->ready;
    return (op->kind == PT_OP_EXCHANGE ? pt_exchange_enter : enter_collective)(playback, player,
                                                                               error);
}

/* Up to the next call that involves other ranks. */
static int play(struct pt_playback *playback, struct pt_player *player, struct pt_error *error)
{
    const struct pt_rates *rates = &playback->replay->rates;
    struct pt_rank_times *times = &playback->replay->times[player->rank];
    struct pt_moment *now = &player->clocks[PT_STREAM_COMPUTE];
    for (; player->at < player->script->length; player->at++) {
        const struct pt_op *op = player->script->ops[player->at];
        double start = now->nominal;
        if (op->kind == PT_OP_COMPUTE) {
            double arithmetic = (double)op->work / rates->flops;
            double memory = (double)op->bytes / rates->memory;
            double seconds = arithmetic > memory ? arithmetic : memory;
            times->busy[op->phase] += seconds;
            now->nominal += seconds;
            now->ideal += op->phase ? seconds : 0;
        } else if (op->kind == PT_OP_WAIT) {
            int64_t ticket = player->issued[op->stream] - op->number;
            *now = pt_later(*now, *end_of(player, op->stream, ticket));
        } else if (op->kind >= PT_OP_JOIN) {
            return enter_call(playback, player, op, error);
        }
        watch(playback, player, op, start, now->nominal);
    }
    player->state = PT_FINISHED;
    times->end = *now;
    return 0;
}

static int play_all(struct pt_playback *playback, struct pt_error *error)
{
    int world = playback->replay->recording->world;
    while (playback->playing) {
        struct pt_player *player = playback->playing;
        playback->playing = player->next_playing;
        if (play(playback, player, error))
            return -1;
        for (int rank = 0, stalled = !playback->playing; stalled && rank < world; rank++)
            if (playback->players[rank].state == PT_PARKED &&
                pt_exchange_post(playback, &playback->players[rank], error))
                return -1;
    }
    for (int rank = 0; rank < world; rank++)
        if (playback->players[rank].state != PT_FINISHED)
            return pt_fault_deadlock(playback, &playback->players[rank], error);
    return 0;
}

static double seconds_per_byte(const struct pt_rates *rates, const struct pt_members *members)
{
    for (int i = 1; i < members->size; i++)
        if (members->ranks[i] / rates->node != members->ranks[0] / rates->node)
            return 1 / rates->far;
    return 1 / rates->near;
}

/* A rank joins only groups that list it, and each once. So if as many join as are listed, all do.
 */
static int seat_groups(struct pt_playback *playback, struct pt_error *error)
{
    const struct pt_recording *recording = playback->replay->recording;
    for (int rank = 0; rank < recording->world; rank++) {
        for (int i = 0; i < recording->scripts[rank].join_count; i++) {
            const struct pt_members *members = recording->scripts[rank].joins[i].members;
            playback->venues[pt_pool_number(members)].members = members;
            playback->venues[pt_pool_number(members)].joined++;
        }
    }
    for (size_t i = 0; i < recording->groups.count; i++) {
        struct pt_venue *venue = &playback->venues[i];
        if (!venue->members)
            continue;
        if (venue->joined != venue->members->size)
            return pt_fault_membership(playback, venue->members, error);
        venue->seconds_per_byte = seconds_per_byte(&playback->replay->rates, venue->members);
    }
    return 0;
}

static int seat_players(struct pt_playback *playback, struct pt_error *error)
{
    struct pt_replay *replay = playback->replay;
    for (int rank = replay->recording->world - 1; rank >= 0; rank--) {
        struct pt_player *player = &playback->players[rank];
        const struct pt_script *script = &replay->recording->scripts[rank];
        *player = (struct pt_player){.script = script, .rank = rank, .watched = -1};
        replay->times[rank] = (struct pt_rank_times){0};
        make_playing(playback, player);
        if (script->reach &&
            !(player->ends = calloc(script->reach, PT_STREAM_COUNT * sizeof *player->ends)))
            return pt_out_of_memory(error);
    }
    for (int i = 0; replay->watcher && i < replay->watcher->count; i++)
        playback->players[replay->watcher->ranks[i]].watched = i;
    return 0;
}

static void free_playback(struct pt_playback *playback)
{
    const struct pt_recording *recording = playback->replay->recording;
    for (int rank = 0; playback->players && rank < recording->world; rank++) {
        free(playback->players[rank].ends);
        free(playback->players[rank].matched);
    }
    free(playback->players);
    free(playback->venues);
    pt_pool_free(&playback->rounds);
}

int pt_replay_run(struct pt_replay *replay, struct pt_error *error)
{
    struct pt_playback playback = {
        .replay = replay,
        .players = calloc(replay->recording->world, sizeof(struct pt_player)),
        .venues = calloc(replay->recording->groups.count + 1, sizeof(struct pt_venue)),
    };
    replay->calls = 0;
    bool failed = !playback.players || !playback.venues
                      ? pt_out_of_memory(error)
                      : seat_groups(&playback, error) || seat_players(&playback, error) ||
                            play_all(&playback, error);
    free_playback(&playback);
    return failed ? -1 : 0;
}
