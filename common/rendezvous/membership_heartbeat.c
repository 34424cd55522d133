/* The ranks' heartbeats: the deadlines that they set, and the inquiry that they serve. */
#include <stdlib.h>

#include "common/arithmetic.h"
#include "common/rendezvous/membership_state.h"

void pt_roster_take_heartbeat(struct pt_roster *roster, struct member *member,
                              const struct pt_frame *frame)
{
    uint32_t before = member->heartbeat.progress;
    if (!pt_frame_to_heartbeat(frame, &member->heartbeat))
        return;
    if (member->heartbeat.progress != before || !member->has_heartbeat)
        roster->moved_at = roster->now;
    member->has_heartbeat = true;
    member->heartbeat_at = roster->now;
}

uint32_t pt_roster_patience(const struct pt_roster *roster)
{
    int64_t patience = 0;
    for (int rank = 0; rank < roster->options.world; rank++)
        patience = pt_max(patience, roster->members[rank].heartbeat.patience);
    return (uint32_t)patience;
}

void pt_roster_explain(const struct pt_roster *roster, int lost, struct pt_error *failure)
{
    int world = roster->options.world;
    struct pt_testimony *ranks = roster->options.explain ? calloc(world, sizeof *ranks) : NULL;
    if (!ranks)
        return;
    int64_t half_patience = pt_roster_patience(roster) * INT64_C(500);
    for (int rank = 0; rank < world; rank++) {
        const struct member *member = &roster->members[rank];
        ranks[rank] = (struct pt_testimony){
            .rank = rank,
            .node = member->node,
            .report = {member->heartbeat.report, member->heartbeat.size},
            .stale = roster->now - member->heartbeat_at > half_patience,
            .asking = member->request != 0,
        };
    }
    roster->options.explain(&(struct pt_inquiry){ranks, world, lost < 0 ? NULL : &ranks[lost]},
                            failure);
    free(ranks);
}
