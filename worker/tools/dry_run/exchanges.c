/*
 * Matching sends with receives.
 *
 * An exchange ends once each of its messages has met its twin.
 *
 * Experts repeat the same all-to-all in every layer. So a rank at what
 * may be one is parked until its whole group is, or until no rank can move. If the very same
 * operations have matched in that group before, they are not compared again.
 */
#include "worker/tools/dry_run/replay_state.h"

#include <stdlib.h>
#include <string.h>

static bool names(const struct pt_op *op, int peer)
{
    for (int i = 0; i < op->number; i++)
        if (op->messages[i].peer == peer)
            return true;
    return false;
}

int pt_exchange_awaited(const struct pt_player *player)
{
    for (int i = 0; i < player->op->number; i++)
        if (!player->matched[i])
            return player->op->messages[i].peer;
    return -1;
}

/* The player's open message that goes to, or comes from, `peer`; or -1. */
static int open_message(const struct pt_player *player, int peer, bool send)
{
    for (int i = 0; i < player->op->number; i++)
        if (player->op->messages[i].peer == peer && player->op->messages[i].send == send &&
            !player->matched[i])
            return i;
    return -1;
}

static void settle(struct pt_playback *playback, struct pt_player *player, int message,
                   const struct pt_player *peer)
{
    player->matched[message] = true;
    player->start = pt_later(player->start, peer->ready);
    if (--player->unmatched == 0)
        pt_player_resume(playback, player);
}

/* Matches a player's messages with those that wait for them. */
static int offer(struct pt_playback *playback, struct pt_player *player, struct pt_error *error)
{
    player->state = PT_EXCHANGING;
    for (int i = 0; i < player->op->number; i++) {
        const struct pt_op_message *own = &player->op->messages[i];
        struct pt_player *peer = pt_member(playback, player->venue, own->peer);
        if (peer->state != PT_EXCHANGING || peer->venue != player->venue)
            continue;
        int twin = open_message(peer, player->index, !own->send);
        if (twin < 0)
            continue;
        const struct pt_op_message *theirs = &peer->op->messages[twin];
        if (own->count != theirs->count || own->type != theirs->type)
            return pt_fault_message(player, i, peer, twin, error);
        settle(playback, peer, twin, player);
        settle(playback, player, i, peer);
    }
    return 0;
}

static bool prepare(struct pt_player *player)
{
    int count = player->op->number;
    if (count > player->room) {
        free(player->matched);
        player->matched = malloc(count * sizeof *player->matched);
        player->room = count;
    }
    if (!player->matched)
        return false;
    memset(player->matched, 0, count * sizeof *player->matched);
    player->unmatched = count;
    return true;
}

int pt_exchange_post(struct pt_playback *playback, struct pt_player *player, struct pt_error *error)
{
    if (!prepare(player))
        return pt_out_of_memory(error);
    player->venue->parked--;
    return offer(playback, player, error);
}

/* Whether the members' exchanges have just ended together, and each named all the others. */
static bool was_all_to_all(const struct pt_playback *playback, const struct pt_venue *venue)
{
    for (int i = 0; i < venue->members->size; i++) {
        const struct pt_player *player = pt_member(playback, venue, i);
        for (int peer = 0; peer < venue->members->size; peer++)
            if (player->state != PT_PLAYING || (peer != i && !names(player->op, peer)))
                return false;
    }
    return true;
}

/* `round` is the venue, and then each member's operation. */
static int play_round(struct pt_playback *playback, struct pt_venue *venue, const void **round,
                      struct pt_error *error)
{
    size_t size = (venue->members->size + 1) * sizeof *round;
    if (pt_pool_find(&playback->rounds, round, size)) {
        venue->parked = 0;
        pt_venue_resume(playback, venue);
        return 0;
    }
    for (int i = 0; i < venue->members->size; i++)
        if (pt_exchange_post(playback, pt_member(playback, venue, i), error))
            return -1;
    if (was_all_to_all(playback, venue) && !pt_pool_add(&playback->rounds, round, size))
        return pt_out_of_memory(error);
    return 0;
}

int pt_exchange_enter(struct pt_playback *playback, struct pt_player *player,
                      struct pt_error *error)
{
    struct pt_venue *venue = player->venue;
    int size = venue->members->size;
    player->state = PT_PARKED;
    venue->parked++;
    if (player->op->number < size - 1 || player->op->number <= 2)
        return pt_exchange_post(playback, player, error);
    if (venue->parked < size)
        return 0;
    const void **round = malloc((size + 1) * sizeof *round);
    if (!round)
        return pt_out_of_memory(error);
    round[0] = venue;
    for (int i = 0; i < size; i++)
        round[i + 1] = pt_member(playback, venue, i)->op;
    int status = play_round(playback, venue, round, error);
    free(round);
    return status;
}
