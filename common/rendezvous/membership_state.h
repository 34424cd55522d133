/* Private to the roster's files. */
#ifndef PENTAD_COMMON_RENDEZVOUS_MEMBERSHIP_STATE_H
#define PENTAD_COMMON_RENDEZVOUS_MEMBERSHIP_STATE_H

#include "common/rendezvous/membership.h"
#include "common/rendezvous/table.h"

enum stage {
    RUNNING,
    FAILING,   /* the ranks are being told */
    REPORTING, /* they hold the failure, and the speaker is printing it */
    LEAVING,   /* all have said goodbye */
};

struct member {
    int fd; /* -1 before it comes and after it goes */
    bool came, late;
    bool noted;                 /* it holds the failure */
    bool settled;               /* the job's end need not wait for it */
    enum pt_frame_type request; /* the one that it waits on, or 0 */
    int64_t heard_at, heartbeat_at;
    bool has_heartbeat;
    struct pt_heartbeat heartbeat;
    char node[PT_STORE_MAX_KEY + 1];
    char key[PT_STORE_MAX_KEY + 1]; /* of a waiting GET */
    bool wants_parts;               /* these three are of a waiting GATHER */
    void *part;
    size_t part_size;
};

struct pt_roster {
    struct pt_store_options options;
    enum stage stage;
    int64_t now, stage_began, checked_at;
    int64_t moved_at;                    /* when any rank last made progress */
    int lost;                            /* the rank whose loss is the failure, or -1 */
    int64_t wait_began;                  /* of the longest waiting request */
    int came, waiting, getting, settled; /* counts of members */
    int speaker;                         /* the rank that reports a failure; -1 if there is none */
    size_t gathered;                     /* bytes in the members' parts */
    bool turned_away, timed_out, stalled;
    struct pt_error failure;
    struct pt_table table;
    struct member *members;
};

/* roster_heartbeat.c */
void pt_roster_take_heartbeat(struct pt_roster *roster, struct member *member,
                              const struct pt_frame *frame);
uint32_t pt_roster_patience(const struct pt_roster *roster);
/* `lost` is negative after a stall. */
void pt_roster_explain(const struct pt_roster *roster, int lost, struct pt_error *failure);

static inline void tell(const struct member *member, struct pt_frame frame)
{
    if (member->fd >= 0)
        pt_frame_send(member->fd, &frame);
}

static inline void settle(struct pt_roster *roster, struct member *member)
{
    roster->settled += !member->settled;
    member->settled = true;
}

static inline void enter(struct pt_roster *roster, enum stage stage)
{
    roster->stage = stage;
    roster->stage_began = roster->now;
}

#define fail_with(roster, status, ...)                                                             \
    do {                                                                                           \
        struct pt_error failure_;                                                                  \
        pt_error_set(&failure_, (status), __VA_ARGS__);                                            \
        pt_roster_fail((roster), &failure_);                                                       \
    } while (0)

#endif
