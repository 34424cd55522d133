/* What the files of the replay share. */
#ifndef PENTAD_WORKER_TOOLS_DRY_RUN_REPLAY_STATE_H
#define PENTAD_WORKER_TOOLS_DRY_RUN_REPLAY_STATE_H

#include "worker/tools/dry_run/replay.h"

enum pt_player_state {
    PT_PLAYING,
    PT_COLLECTING, /* in a join or a collective */
    PT_PARKED,     /* at an exchange that its peers have not been told of */
    PT_EXCHANGING,
    PT_FINISHED,
};

/* One rank. */
struct pt_player {
    const struct pt_script *script;
    int64_t at; /* the operation that it is in, or does next */
    enum pt_player_state state;
    int rank, watched; /* its place in the watcher's list, or -1 */
    struct pt_player *next_playing;

    struct pt_moment clocks[PT_STREAM_COUNT];
    int64_t issued[PT_STREAM_COUNT];
    struct pt_moment *ends; /* [PT_STREAM_COUNT, reach]: rings of the latest operations' ends */

    /* Of the call that it is in. */
    const struct pt_op *op;
    struct pt_venue *venue;
    int index;
    struct pt_moment ready, start; /* its own streams, and its peers' too */
    bool *matched;                 /* for each message */
    int room, unmatched;
};

/* One group. */
struct pt_venue {
    const struct pt_members *members;
    double seconds_per_byte;
    int joined, collecting, parked; /* members */
};

struct pt_playback {
    struct pt_replay *replay;
    struct pt_player *players;
    struct pt_venue *venues; /* by the pool's number of their members */
    struct pt_player *playing;
    struct pt_pool rounds; /* all-to-all exchanges that have matched before */
};

static inline struct pt_player *pt_member(const struct pt_playback *playback,
                                          const struct pt_venue *venue, int index)
{
    return &playback->players[venue->members->ranks[index]];
}

/* replay.c. Ends the player's call, which began at its `start`, and lets it play on. */
void pt_player_resume(struct pt_playback *playback, struct pt_player *player);
/* Likewise for all members, whose calls begin once the last is ready. */
void pt_venue_resume(struct pt_playback *playback, const struct pt_venue *venue);

/* exchanges.c. The player has come to an exchange. */
int pt_exchange_enter(struct pt_playback *playback, struct pt_player *player,
                      struct pt_error *error);
/* Tells the peers of a parked player's exchange, and matches what can be. */
int pt_exchange_post(struct pt_playback *playback, struct pt_player *player,
                     struct pt_error *error);
/* The index of a peer that an exchanging player is waiting for. */
int pt_exchange_awaited(const struct pt_player *player);

/* faults.c. Each words a failure, and returns -1. */
int pt_fault_membership(const struct pt_playback *playback, const struct pt_members *members,
                        struct pt_error *error);
int pt_fault_collective(const struct pt_player *a, const struct pt_player *b,
                        struct pt_error *error);
int pt_fault_message(const struct pt_player *a, int of_a, const struct pt_player *b, int of_b,
                     struct pt_error *error);
int pt_fault_deadlock(const struct pt_playback *playback, const struct pt_player *stuck,
                      struct pt_error *error);

#endif
