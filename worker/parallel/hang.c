#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "topology/fabric/hostlist.h"
#include "worker/parallel/progress.h"
#include "worker/parallel/supervisor.h"

/* The stragglers are the ranks in the first of these states that any rank is in. */
enum rank_state {
    STUCK,     /* it waits for nobody */
    UNSEEN,    /* its device does not say where it is */
    STRANDED,  /* it waits for a collective that all members have started */
    ENTANGLED, /* likewise, but another of them is stranded elsewhere, and may hold it up */
    IN_SETUP,  /* it waits in the library's set-up or shutdown */
    WAITING,   /* for a rank that has not got there */
};

static const struct {
    const char *doing, *check;
    bool ends_in_store; /* where ranks then wait for each other, not in a collective */
} activities[PT_ACTIVITY_COUNT] = {
    [PT_ACTIVITY_STARTING] = {"starting up", "its device and the file system", true},
    [PT_ACTIVITY_JOINING] = {"connecting to the others", "the network", false},
    [PT_ACTIVITY_DATA] = {"waiting for its data", "the file system of --data", false},
    [PT_ACTIVITY_COMPUTING] = {"computing", "its device and the kernel's log", false},
    [PT_ACTIVITY_EVALUATING] = {"evaluating", "its device and the file system of --eval-data",
                                false},
    [PT_ACTIVITY_REPORTING] = {"reporting", "the file system of --metrics and of the output",
                               false},
    [PT_ACTIVITY_WRITING] = {"writing a checkpoint", "the file system of --checkpoint", true},
    [PT_ACTIVITY_SNAPSHOT] = {"copying its state for a checkpoint", "its device and its memory",
                              false},
    [PT_ACTIVITY_EXPORTING] = {"exporting", "the file system of --export", true},
    [PT_ACTIVITY_LEAVING] = {"disconnecting", "the network", false},
    [PT_ACTIVITY_CLOSING] = {"closing", "its device", true},
};

static const char *const collective_names[PT_COLLECTIVE_COUNT] = {
    [PT_COLLECTIVE_NONE] = "no collective",
    [PT_COLLECTIVE_ALL_REDUCE] = "an all-reduce",
    [PT_COLLECTIVE_ALL_GATHER] = "an all-gather",
    [PT_COLLECTIVE_REDUCE_SCATTER] = "a reduce-scatter",
    [PT_COLLECTIVE_EXCHANGE] = "an exchange",
};

#define SAY(failure, ...) pt_append((failure)->message, sizeof(failure)->message, __VA_ARGS__)

/* A rank that has given no report, or one that makes no sense, is taken to be starting up. */
static struct pt_rank_progress progress_of(const struct pt_testimony *rank)
{
    struct pt_rank_progress progress;
    if (rank->report.size == sizeof progress) {
        memcpy(&progress, rank->report.data, sizeof progress);
        const struct pt_collective *in = &progress.collective;
        if ((unsigned)progress.activity < PT_ACTIVITY_COUNT &&
            (unsigned)in->kind < PT_COLLECTIVE_COUNT && (unsigned)in->lane < PT_LANE_COUNT &&
            (!in->turns[1] || in->lane == PT_LANE_NEXT_STAGE))
            return progress;
    }
    progress = (struct pt_rank_progress){0};
    for (int lane = 0; lane < PT_LANE_COUNT; lane++)
        progress.lanes[lane] = -1;
    return progress;
}

/* One stage's next lane is the following stage's previous one. */
static int kind_of_lane(int lane)
{
    return lane == PT_LANE_PREVIOUS_STAGE ? PT_LANE_NEXT_STAGE : lane;
}

/* Whether the rank of `other` is needed for the collective of `progress`. */
static bool takes_part(const struct pt_rank_progress *other,
                       const struct pt_rank_progress *progress)
{
    const struct pt_collective *in = &progress->collective;
    for (int i = 0; i < 2; i++)
        for (int lane = 0; in->turns[i] && lane < PT_LANE_COUNT; lane++)
            if (kind_of_lane(lane) == (int)in->lane &&
                other->lanes[lane] == progress->lanes[in->lane + i])
                return true;
    return false;
}

/* Names the collective of another rank: at best, of one that waits for this one. */
static void say_where_peers_are(struct pt_error *failure, const struct pt_inquiry *inquiry,
                                const struct pt_testimony *straggler)
{
    struct pt_rank_progress own = progress_of(straggler), seen = own;
    const struct pt_testimony *peer = NULL;
    int best = 0;
    for (const struct pt_testimony *rank = inquiry->ranks; rank < inquiry->ranks + inquiry->count;
         rank++) {
        struct pt_rank_progress progress = progress_of(rank);
        /* All ranks end up in the world's collective, so it says the least. */
        int merit = 1 + 4 * progress.waiting + 2 * takes_part(&own, &progress) +
                    (progress.collective.lane != PT_LANE_WORLD);
        if (rank != straggler && progress.collective.kind && merit > best) {
            peer = rank;
            seen = progress;
            best = merit;
        }
    }
    if (peer && (seen.waiting || inquiry->lost))
        SAY(failure, "; rank %d %s %s of the %s group", peer->rank,
            !seen.waiting             ? "was last in"
            : inquiry->lost           ? "was in"
            : takes_part(&own, &seen) ? "waits for it in"
                                      : "waits in",
            collective_names[seen.collective.kind], pt_lane_name(seen.collective.lane));
}

/* What is known of the members of one lane. */
struct lane {
    int64_t started; /* the fewest operations that any has */
    bool distracted; /* one is stranded on another lane */
};

/* `table` is [world, PT_LANE_COUNT]. NULL if the rank has no such lane. */
static struct lane *find_lane(struct lane *table, int world,
                              const struct pt_rank_progress *progress, int lane)
{
    int rank = lane < PT_LANE_COUNT ? progress->lanes[lane] : -1;
    return rank >= 0 && rank < world ? &table[(int64_t)rank * PT_LANE_COUNT + kind_of_lane(lane)]
                                     : NULL;
}

static enum rank_state classify(const struct pt_testimony *rank, struct lane *table, int world)
{
    struct pt_rank_progress progress = progress_of(rank);
    const struct pt_collective *in = &progress.collective;
    if (!progress.waiting &&
        (progress.activity == PT_ACTIVITY_JOINING || progress.activity == PT_ACTIVITY_LEAVING))
        return IN_SETUP;
    if (!progress.waiting && rank->asking && activities[progress.activity].ends_in_store)
        return WAITING;
    /* A driver that does not answer may only be busy with its main thread's wait. */
    if (rank->stale && rank->report.size && progress.activity != PT_ACTIVITY_CLOSING)
        return UNSEEN;
    if (!progress.waiting)
        return STUCK;
    bool entangled = false;
    for (int i = 0; i < 2; i++) {
        const struct lane *lane = find_lane(table, world, &progress, (int)in->lane + i);
        if (!lane || !in->turns[i])
            continue;
        if (lane->started < in->turns[i])
            return WAITING;
        entangled |= lane->distracted;
    }
    return entangled ? ENTANGLED : STRANDED;
}

static void survey_lanes(struct lane *table, const struct pt_inquiry *inquiry)
{
    int world = inquiry->count;
    for (int64_t i = 0; i < (int64_t)world * PT_LANE_COUNT; i++)
        table[i] = (struct lane){.started = INT64_MAX};
    for (int rank = 0; rank < world; rank++) {
        struct pt_rank_progress progress = progress_of(&inquiry->ranks[rank]);
        for (int i = 0; i < PT_LANE_COUNT; i++) {
            struct lane *lane = find_lane(table, world, &progress, i);
            if (lane)
                lane->started = pt_min(lane->started, progress.started[i]);
        }
    }
    for (int rank = 0; rank < world; rank++) {
        struct pt_rank_progress progress = progress_of(&inquiry->ranks[rank]);
        enum rank_state state = classify(&inquiry->ranks[rank], table, world);
        for (int i = 0; (state == STRANDED || state == ENTANGLED) && i < PT_LANE_COUNT; i++) {
            struct lane *lane = find_lane(table, world, &progress, i);
            if (lane && kind_of_lane(i) != (int)progress.collective.lane)
                lane->distracted = true;
        }
    }
}

static void name_straggler(struct pt_error *failure, const struct pt_inquiry *inquiry,
                           const struct pt_testimony *first, int count, enum rank_state state)
{
    struct pt_rank_progress progress = progress_of(first);
    const char *check = activities[progress.activity].check;
    SAY(failure, ": rank %d on %s", first->rank, first->node);
    if (count > 1)
        SAY(failure, ", like %d more,", count - 1);
    if (state == UNSEEN) {
        SAY(failure, " gets no answer from its device");
        check = activities[PT_ACTIVITY_COMPUTING].check;
    } else if (progress.waiting) {
        SAY(failure, " is in %s of the %s group that %s",
            collective_names[progress.collective.kind], pt_lane_name(progress.collective.lane),
            state < WAITING ? "all its ranks have started, but that does not finish"
                            : "another rank never starts");
        check = "the network";
    } else {
        SAY(failure, " is stuck %s", activities[progress.activity].doing);
    }
    if (progress.step)
        SAY(failure, ", at step %lld", (long long)progress.step);
    if (state <= UNSEEN)
        say_where_peers_are(failure, inquiry, first);
    SAY(failure, "; check %s, or raise --stall-timeout", check);
}

/* `names` has room for all ranks. */
static void explain_stall(struct pt_error *failure, const struct pt_inquiry *inquiry,
                          struct lane *lanes, const char **names)
{
    const struct pt_testimony *first = NULL;
    enum rank_state worst = WAITING;
    int count = 0;
    survey_lanes(lanes, inquiry);
    for (int rank = 0; rank < inquiry->count; rank++) {
        enum rank_state state = classify(&inquiry->ranks[rank], lanes, inquiry->count);
        if (!first || state < worst) {
            first = &inquiry->ranks[rank];
            worst = state;
            count = 0;
        }
        if (state == worst)
            names[count++] = inquiry->ranks[rank].node;
    }
    if (!first)
        return;
    name_straggler(failure, inquiry, first, count, worst);

    struct pt_node_list nodes = pt_node_list_of(names, count);
    for (int rank = 0; rank < inquiry->count; rank++)
        names[rank] = inquiry->ranks[rank].node;
    if (nodes.count > 1 && nodes.count == pt_node_list_of(names, inquiry->count).count)
        SAY(failure, "; all %d nodes are hit, so excluding some will not help", nodes.count);
    else if (nodes.text[0])
        SAY(failure, PT_BLAME "%s", nodes.text);
}

void pt_explain_hang(const struct pt_inquiry *inquiry, struct pt_error *failure)
{
    if (inquiry->lost) {
        say_where_peers_are(failure, inquiry, inquiry->lost);
        SAY(failure, PT_BLAME "%s", inquiry->lost->node);
    } else {
        struct lane *lanes = calloc(inquiry->count, PT_LANE_COUNT * sizeof *lanes);
        const char **names = calloc(inquiry->count, sizeof *names);
        if (lanes && names)
            explain_stall(failure, inquiry, lanes, names);
        free(lanes);
        free(names);
    }
    pt_make_plain(failure->message);
}
