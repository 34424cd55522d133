/* How a job ends: deadlines, the first failure, and who reports it. */
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/rendezvous/membership_state.h"
#include "common/rendezvous/system.h"
#include "common/text.h"

/* Only the first failure counts: the later ones are mostly its echoes. */
void pt_roster_fail(struct pt_roster *roster, const struct pt_error *failure)
{
    if (roster->stage != RUNNING)
        return;
    roster->failure = *failure;
    enter(roster, FAILING);
    for (int rank = 0; rank < roster->options.world; rank++)
        tell(&roster->members[rank], pt_frame_from_error(PT_FRAME_FAILED, failure));
}

static void give_up_on(struct pt_roster *roster, int rank)
{
    settle(roster, &roster->members[rank]);
    if (roster->stage == RUNNING)
        roster->lost = rank;
}

void pt_roster_lose(struct pt_roster *roster, int rank, int64_t now)
{
    struct member *member = &roster->members[rank];
    roster->now = now;
    member->fd = -1;
    give_up_on(roster, rank);
    fail_with(roster, PT_FAILED, PT_RANK_DIED, pt_member_noun(&roster->options), rank,
              member->node);
}

/* Writes "3, 8-15", cut short with "..." if need be. */
static void list_absent(const struct pt_roster *roster, char *text, size_t size)
{
    enum { LONGEST_ITEM = 32 };
    int world = roster->options.world;
    text[0] = '\0';
    for (int rank = 0; rank < world; rank++) {
        if (roster->members[rank].came)
            continue;
        if (strlen(text) + LONGEST_ITEM > size) {
            pt_append(text, size, ", ...");
            return;
        }
        int first = rank;
        while (rank + 1 < world && !roster->members[rank + 1].came)
            rank++;
        pt_append(text, size, "%s%d", text[0] ? ", " : "", first);
        if (rank > first)
            pt_append(text, size, "-%d", rank);
    }
}

static void fail_for_absent(struct pt_roster *roster)
{
    const struct pt_store_options *options = &roster->options;
    char ranks[512];
    list_absent(roster, ranks, sizeof ranks);
    roster->timed_out = true;
    fail_with(roster, PT_FAILED,
              "rank%s %s of %d did not arrive within %d s%s; check that every task starts and can "
              "reach %s port %d, or raise timeout=",
              options->world - roster->came > 1 ? "s" : "", ranks, options->world, options->timeout,
              roster->turned_away ? ", and callers without this step's secret were refused" : "",
              options->address, options->port);
    for (struct member *member = roster->members; member < roster->members + options->world;
         member++) {
        member->late = !member->came;
        if (member->late)
            settle(roster, member);
    }
}

/* A launch has no long work between its meetings, unlike the job that follows it. */
static void fail_for_stall(struct pt_roster *roster)
{
    int rank = 0;
    while (rank < roster->options.world - 1 && roster->members[rank].request)
        rank++;
    fail_with(roster, PT_FAILED,
              "the launch stalled for over %d s, waiting for task %d on %s; check that node and "
              "the report's file system, or raise timeout=",
              roster->options.timeout, rank, roster->members[rank].node);
}

static void check_heartbeats(struct pt_roster *roster)
{
    const struct pt_store_options *options = &roster->options;
    uint32_t patience = pt_roster_patience(roster);
    struct pt_silence allowed = pt_silence_allowed(options->timeout, patience);
    bool stalled = patience && roster->now - roster->moved_at >= patience * INT64_C(1000);
    /* A rank that froze in a stalled job is the cause, whatever its last heartbeat says. */
    int64_t longest = allowed.seconds * (stalled ? INT64_C(500) : INT64_C(1000));
    for (int rank = 0; rank < options->world; rank++) {
        const struct member *member = &roster->members[rank];
        int64_t silence = roster->now - member->heard_at;
        if (member->fd >= 0 && rank != options->rank && silence >= longest) {
            give_up_on(roster, rank);
            fail_with(roster, PT_FAILED, PT_RANK_SILENT, pt_member_noun(options), rank,
                      member->node, (int)pt_min(allowed.seconds, pt_ceil_div(silence, 1000)),
                      allowed.name);
        }
    }
    if (stalled && roster->stage == RUNNING) {
        struct pt_error failure;
        roster->stalled = true;
        pt_error_set(&failure, PT_FAILED, PT_JOB_STALLED, (int)patience);
        pt_roster_explain(roster, -1, &failure);
        pt_roster_fail(roster, &failure);
    }
}

static void check_deadlines(struct pt_roster *roster)
{
    const struct pt_store_options *options = &roster->options;
    int64_t timeout = options->timeout * INT64_C(1000);

    /* A stand-in has sat out the timeout already. */
    int64_t allowed = options->rank > 0 ? PT_GRACE_MS : timeout;
    if (roster->came < options->world && roster->now - roster->stage_began >= allowed)
        fail_for_absent(roster);

    check_heartbeats(roster);
    if (options->hub && roster->waiting > 0 && roster->now - roster->wait_began >= timeout)
        fail_for_stall(roster);
}

static bool all_settled(const struct pt_roster *roster)
{
    return roster->settled == roster->options.world ||
           roster->now - roster->stage_began >= PT_GRACE_MS;
}

/* A hub's speaker is the lowest rank that has shown that it lives. It gets the roll, if need be. */
static void choose_speaker(struct pt_roster *roster)
{
    int world = roster->options.world;
    unsigned char *roll =
        roster->timed_out ? malloc((size_t)world * (PT_PART_HEADER + PT_STORE_MAX_KEY)) : NULL;
    unsigned char *end = roll;
    for (int rank = 0; rank < world; rank++) {
        const struct member *member = &roster->members[rank];
        if (roster->speaker < 0 && member->noted && member->fd >= 0)
            roster->speaker = rank;
        if (roll)
            end = pt_parts_write(
                end, (struct pt_bytes){member->node, member->late ? 0 : strlen(member->node)});
    }
    struct pt_frame report = {
        .type = PT_FRAME_REPORT, .value = roll, .size = roll ? (size_t)(end - roll) : 0};
    if (roster->speaker >= 0)
        tell(&roster->members[roster->speaker], report);
    free(roll);
}

/* A stalled rank does note the failure, but its exit may wait for the driver for ever. */
static bool may_hang(const struct pt_roster *roster)
{
    for (int rank = 0; rank < roster->options.world; rank++)
        if (roster->members[rank].fd >= 0 && !roster->members[rank].noted)
            return true;
    return roster->timed_out || roster->stalled;
}

void pt_roster_advance(struct pt_roster *roster, int64_t now)
{
    roster->now = now;
    if (roster->stage == RUNNING && now - roster->checked_at >= PT_TICK_MS) {
        roster->checked_at = now;
        check_deadlines(roster);
    }
    /* The report ends a process, so the others must have the failure before it is made. */
    if (roster->stage != FAILING || !all_settled(roster))
        return;
    if (roster->options.hub) {
        enter(roster, REPORTING);
        choose_speaker(roster);
    } else if (roster->members[roster->speaker].came) {
        enter(roster, REPORTING);
        /* Only now, since each survivor has noted the failure with its latest heartbeat. */
        if (roster->lost >= 0)
            pt_roster_explain(roster, roster->lost, &roster->failure);
        struct pt_frame report = pt_frame_from_error(PT_FRAME_REPORT, &roster->failure);
        report.key = may_hang(roster) ? "hang" : NULL;
        tell(&roster->members[roster->speaker], report);
    }
}

bool pt_roster_has_failed(const struct pt_roster *roster)
{
    return roster->failure.status != PT_OK;
}

bool pt_roster_is_over(const struct pt_roster *roster)
{
    /* Closing first could reset a connection whose last reply is still on its way. */
    if (roster->stage == LEAVING)
        return all_settled(roster);
    if (roster->speaker < 0)
        return roster->stage == REPORTING;
    const struct member *speaker = &roster->members[roster->speaker];
    return (speaker->came && speaker->fd < 0) ||
           (roster->options.hub && roster->now - roster->stage_began >= PT_GRACE_MS);
}
