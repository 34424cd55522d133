#include "common/rendezvous/membership.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/rendezvous/key_value.h"
#include "common/rendezvous/system.h"
#include "common/text.h"

enum stage {
    RUNNING,
    FAILING,   /* the ranks are being told */
    REPORTING, /* they hold the failure, and the speaker is printing it */
    LEAVING,   /* all have said goodbye */
};

struct store_member {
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
    int next_getter;                /* another rank that waits for that key, or -1 */
    bool wants_parts;               /* these three are of a waiting GATHER */
    void *part;
    size_t part_size;
};

struct pt_store_membership {
    struct pt_store_options options;
    char secret[PT_STORE_MAX_SECRET + 1];
    enum stage stage;
    int64_t now, stage_began, checked_at;
    int64_t moved_at;           /* when any rank last made progress */
    int lost;                   /* the rank whose loss is the failure, or -1 */
    int64_t wait_began;         /* of the longest waiting request */
    int came, waiting, settled; /* counts of members */
    int speaker;                /* the rank that reports a failure; -1 if there is none */
    size_t gathered;            /* bytes in the members' parts */
    bool turned_away, timed_out, stalled;
    struct pt_error failure;
    struct pt_kv kv;
    struct pt_kv getters; /* for a key not yet put: the last rank to have asked for it */
    struct store_member *members;
};

static void tell(const struct store_member *member, struct pt_frame frame)
{
    if (member->fd >= 0)
        pt_frame_send(member->fd, &frame);
}

static void settle(struct pt_store_membership *job, struct store_member *member)
{
    job->settled += !member->settled;
    member->settled = true;
}

static void enter(struct pt_store_membership *job, enum stage stage)
{
    job->stage = stage;
    job->stage_began = job->now;
}

#define fail_with(job, status, ...)                                                                \
    do {                                                                                           \
        struct pt_error failure_;                                                                  \
        pt_error_set(&failure_, (status), __VA_ARGS__);                                            \
        pt_membership_fail((job), &failure_);                                                      \
    } while (0)

/* The ranks' heartbeats: the deadlines that they set, and the hang attribution that they serve. */

static void take_heartbeat(struct pt_store_membership *job, struct store_member *member,
                           const struct pt_frame *frame)
{
    uint32_t before = member->heartbeat.progress;
    if (!pt_frame_to_heartbeat(frame, &member->heartbeat))
        return;
    if (member->heartbeat.progress != before || !member->has_heartbeat)
        job->moved_at = job->now;
    member->has_heartbeat = true;
    member->heartbeat_at = job->now;
}

static uint32_t longest_patience(const struct pt_store_membership *job)
{
    int64_t patience = 0;
    for (int rank = 0; rank < job->options.world; rank++)
        patience = pt_max(patience, job->members[rank].heartbeat.patience);
    return (uint32_t)patience;
}

/* `lost` is negative after a stall. */
static void explain(const struct pt_store_membership *job, int lost, struct pt_error *failure)
{
    int world = job->options.world;
    struct pt_testimony *ranks = job->options.explain ? calloc(world, sizeof *ranks) : NULL;
    if (!ranks)
        return;
    int64_t half_patience = longest_patience(job) * INT64_C(500);
    for (int rank = 0; rank < world; rank++) {
        const struct store_member *member = &job->members[rank];
        ranks[rank] = (struct pt_testimony){
            .rank = rank,
            .node = member->node,
            .report = {member->heartbeat.report, member->heartbeat.size},
            .stale = job->now - member->heartbeat_at > half_patience,
            .asking = member->request != 0,
        };
    }
    job->options.explain(&(struct pt_inquiry){ranks, world, lost < 0 ? NULL : &ranks[lost]},
                         failure);
    free(ranks);
}

/* While all goes well: admission and requests. */

static bool enrol(struct pt_store_membership *job, int world)
{
    job->members = calloc((size_t)world, sizeof *job->members);
    if (!job->members)
        return false;
    job->options.world = world;
    for (int rank = 0; rank < world; rank++)
        job->members[rank].fd = -1;
    return true;
}

struct pt_store_membership *pt_membership_new(const struct pt_store_options *options,
                                              const struct pt_error *loss)
{
    struct pt_store_membership *job = calloc(1, sizeof *job);
    if (!job)
        return NULL;
    job->options = *options;
    snprintf(job->secret, sizeof job->secret, "%s", options->secret);
    job->speaker = options->rank;
    job->lost = -1;
    if (options->served_by)
        return job;
    if (!enrol(job, options->world)) {
        free(job);
        return NULL;
    }
    if (loss) {
        settle(job, &job->members[0]);
        pt_membership_fail(job, loss);
    }
    return job;
}

void pt_membership_free(struct pt_store_membership *job)
{
    if (!job)
        return;
    pt_kv_clear(&job->kv);
    pt_kv_clear(&job->getters);
    for (int rank = 0; rank < job->options.world; rank++)
        free(job->members[rank].part);
    free(job->members);
    free(job);
}

/* Takes a time that depends on the secret's length alone, not on how much of it was guessed. */
static bool knows_secret(const struct pt_frame *hello, const char *secret)
{
    const unsigned char *guess = hello->value;
    size_t size = strlen(secret);
    if (hello->size != size + PT_HELLO_TERMS)
        return false;
    volatile unsigned char difference = 0;
    for (size_t i = 0; i < size; i++)
        difference |= guess[i] ^ (unsigned char)secret[i];
    return difference == 0;
}

/* A standalone server's job, and its clock, start with the first rank. */
static bool adopt_terms(struct pt_store_membership *job, const struct pt_frame *hello)
{
    const unsigned char *terms = (const unsigned char *)hello->value + hello->size - PT_HELLO_TERMS;
    uint32_t world = pt_read_number(terms, 4), timeout = pt_read_number(terms + 4, 4);
    if (hello->number >= world || world > PT_STORE_MAX_WORLD || timeout < 1 || timeout > INT32_MAX)
        return false;
    job->options.timeout = (int)timeout;
    enter(job, RUNNING);
    return enrol(job, (int)world);
}

int pt_membership_admit(struct pt_store_membership *job, int fd, const struct pt_frame *hello,
                        int64_t now)
{
    job->now = now;
    if (hello->type != PT_FRAME_HELLO || !knows_secret(hello, job->secret) ||
        (!job->members && !adopt_terms(job, hello))) {
        job->turned_away = true;
        return PT_MEMBER_STRANGER;
    }
    pt_frame_send(fd, &(struct pt_frame){.type = PT_FRAME_WELCOME});

    uint32_t rank = hello->number;
    struct store_member *member = rank < (uint32_t)job->options.world ? &job->members[rank] : NULL;
    if (!member || member->came) {
        fail_with(job, PT_BAD_INPUT,
                  "a task on %s claims rank %u, which is %s in this job of %d ranks; give all "
                  "tasks the same WORLD_SIZE and each its own RANK",
                  hello->key, rank, member ? "taken" : "not", job->options.world);
        struct pt_frame failed = pt_frame_from_error(PT_FRAME_FAILED, &job->failure);
        pt_frame_send(fd, &failed);
        return PT_MEMBER_IMPOSTOR;
    }

    member->fd = fd;
    member->came = true;
    member->heard_at = now;
    snprintf(member->node, sizeof member->node, "%s", hello->key);
    job->came++;
    if (job->stage != RUNNING)
        tell(member, pt_frame_from_error(PT_FRAME_FAILED, &job->failure));
    return (int)rank;
}

static void answer(struct pt_store_membership *job, struct store_member *member,
                   struct pt_frame reply)
{
    reply.type = PT_FRAME_REPLY;
    tell(member, reply);
    member->request = 0;
    job->waiting--;
}

/* The start of the list of ranks that wait for a key which is not there, or -1. */
static int first_getter(const struct pt_store_membership *job, const char *key)
{
    int rank = -1;
    size_t size;
    const void *value = pt_kv_get(&job->getters, key, &size);
    if (value)
        memcpy(&rank, value, sizeof rank);
    return rank;
}

static void get(struct pt_store_membership *job, int rank, const char *key)
{
    struct store_member *member = &job->members[rank];
    struct pt_error error;
    size_t size;
    const void *value = pt_kv_get(&job->kv, key, &size);
    if (value) {
        answer(job, member, (struct pt_frame){.value = value, .size = size});
        return;
    }
    snprintf(member->key, sizeof member->key, "%s", key);
    member->next_getter = first_getter(job, key);
    if (pt_kv_put(&job->getters, key, &rank, sizeof rank, &error) < 0)
        pt_membership_fail(job, &error);
}

static void put(struct pt_store_membership *job, struct store_member *member,
                const struct pt_frame *frame)
{
    struct pt_error error;
    size_t size;
    int rank = pt_kv_get(&job->kv, frame->key, &size) ? -1 : first_getter(job, frame->key);
    if (pt_kv_put(&job->kv, frame->key, frame->value, frame->size, &error) < 0) {
        pt_membership_fail(job, &error);
        return;
    }
    answer(job, member, (struct pt_frame){0});
    for (; rank >= 0; rank = job->members[rank].next_getter)
        answer(job, &job->members[rank],
               (struct pt_frame){.value = frame->value, .size = frame->size});
}

static void fail_for_memory(struct pt_store_membership *job)
{
    struct pt_error error;
    (void)pt_out_of_memory(&error);
    pt_membership_fail(job, &error);
}

static void keep_part(struct pt_store_membership *job, struct store_member *member,
                      const struct pt_frame *frame)
{
    job->gathered += PT_PART_HEADER + frame->size;
    if (job->gathered > PT_STORE_MAX_GATHERED) {
        fail_with(job, PT_FAILED, "the tasks' records exceed %d MiB together; use PMIx",
                  PT_STORE_MAX_GATHERED >> 20);
    } else if (!(member->part = malloc(frame->size + 1))) {
        fail_for_memory(job);
    } else {
        memcpy(member->part, frame->value, frame->size);
        member->part_size = frame->size;
        member->wants_parts = frame->number;
    }
}

static void hand_out_parts(struct pt_store_membership *job)
{
    struct store_member *members = job->members, *last = members + job->options.world;
    struct pt_frame all = {.size = job->gathered};
    unsigned char *bytes = malloc(all.size), *end = bytes;
    if (!bytes) {
        fail_for_memory(job);
        return;
    }
    for (struct store_member *member = members; member < last; member++) {
        end = pt_parts_write(end, (struct pt_bytes){member->part, member->part_size});
        free(member->part);
        member->part = NULL;
    }
    all.value = bytes;
    job->gathered = 0;
    for (struct store_member *member = members; member < last; member++)
        answer(job, member, member->wants_parts ? all : (struct pt_frame){0});
    free(bytes);
}

/* The rank that reports if rank 0's whole node is lost: the lowest on another, if there is one. */
static uint32_t choose_witness(const struct pt_store_membership *job)
{
    for (int rank = 1; rank < job->options.world; rank++)
        if (strcmp(job->members[rank].node, job->members[0].node) != 0)
            return (uint32_t)rank;
    return 1;
}

static const char *describe_wait(char *text, size_t size, const struct store_member *member)
{
    if (member->request == PT_FRAME_GET)
        snprintf(text, size, "for the key '%s'", member->key);
    else
        snprintf(text, size, "%s",
                 member->request == PT_FRAME_GOODBYE ? "to leave" : "at a barrier");
    return text;
}

/* Every rank waits. Unless all wait for each other at the same point, they would for ever. */
static void release_all(struct pt_store_membership *job)
{
    struct store_member *members = job->members;
    enum pt_frame_type request = members[0].request;
    int world = job->options.world, odd = 1;
    while (odd < world && members[odd].request == request && request != PT_FRAME_GET)
        odd++;
    if (odd < world) {
        char first[PT_STORE_MAX_KEY + 32], second[sizeof first];
        fail_with(job, PT_FAILED,
                  "all ranks wait for each other: rank 0 %s, and rank %d on %s %s; check that they "
                  "run the same program with the same options",
                  describe_wait(first, sizeof first, &members[0]), odd, members[odd].node,
                  describe_wait(second, sizeof second, &members[odd]));
        return;
    }

    if (request == PT_FRAME_GATHER) {
        hand_out_parts(job);
        return;
    }
    struct pt_frame reply = {0};
    if (request == PT_FRAME_ARRIVE)
        reply = (struct pt_frame){.number = choose_witness(job), .key = members[0].node};
    for (int rank = 0; rank < world; rank++)
        answer(job, &members[rank], reply);
    if (request == PT_FRAME_GOODBYE)
        enter(job, LEAVING);
}

static void take_request(struct pt_store_membership *job, int rank, const struct pt_frame *frame)
{
    struct store_member *member = &job->members[rank];
    int world = job->options.world;
    member->request = frame->type;
    if (job->waiting++ == 0)
        job->wait_began = job->now;

    if (frame->type == PT_FRAME_ARRIVE && frame->number != (uint32_t)world) {
        fail_with(job, PT_BAD_INPUT,
                  "rank %d on %s expects %u ranks, and the first expects %d; give all tasks the "
                  "same WORLD_SIZE",
                  rank, member->node, frame->number, world);
    } else if (frame->type == PT_FRAME_PUT) {
        put(job, member, frame);
    } else if (frame->type == PT_FRAME_GATHER) {
        keep_part(job, member, frame);
    } else if (frame->type == PT_FRAME_GET) {
        get(job, rank, frame->key);
    }
    if (job->stage == RUNNING && job->waiting == world)
        release_all(job);
}

void pt_membership_handle(struct pt_store_membership *job, int rank, const struct pt_frame *frame,
                          int64_t now)
{
    struct store_member *member = &job->members[rank];
    job->now = member->heard_at = now;
    bool is_request = frame->type >= PT_FRAME_ARRIVE && frame->type <= PT_FRAME_GOODBYE;

    if (frame->type == PT_FRAME_PING) {
        take_heartbeat(job, member, frame);
        tell(member, (struct pt_frame){.type = PT_FRAME_PING});
    } else if (frame->type == PT_FRAME_NOTED) {
        take_heartbeat(job, member, frame);
        member->noted = true;
        settle(job, member);
    } else if (frame->type == PT_FRAME_ABORT) {
        struct pt_error failure;
        pt_frame_to_error(frame, &failure);
        pt_membership_fail(job, &failure);
    } else if (!is_request || member->request) {
        fail_with(job, PT_FAILED,
                  "rank %d on %s sent a message of type %d out of turn; check that all nodes have "
                  "the same version of pentad",
                  rank, member->node, (int)frame->type);
    } else if (job->stage == RUNNING) {
        take_request(job, rank, frame);
    }
}

int pt_membership_world(const struct pt_store_membership *job)
{
    return job->options.world;
}

bool pt_membership_expects_more(const struct pt_store_membership *job)
{
    return !job->members || job->came < job->options.world;
}

/* How a job ends: deadlines, the first failure, and who reports it. */

/* Only the first failure counts: the later ones are mostly its echoes. */
void pt_membership_fail(struct pt_store_membership *job, const struct pt_error *failure)
{
    if (job->stage != RUNNING)
        return;
    job->failure = *failure;
    enter(job, FAILING);
    for (int rank = 0; rank < job->options.world; rank++)
        tell(&job->members[rank], pt_frame_from_error(PT_FRAME_FAILED, failure));
}

static void give_up_on(struct pt_store_membership *job, int rank)
{
    settle(job, &job->members[rank]);
    if (job->stage == RUNNING)
        job->lost = rank;
}

void pt_membership_lose(struct pt_store_membership *job, int rank, int64_t now)
{
    struct store_member *member = &job->members[rank];
    job->now = now;
    member->fd = -1;
    give_up_on(job, rank);
    fail_with(job, PT_FAILED, PT_RANK_DIED, pt_member_noun(&job->options), rank, member->node);
}

/* Writes "3, 8-15", cut short with "..." if need be. */
static void list_absent(const struct pt_store_membership *job, char *text, size_t size)
{
    enum { LONGEST_ITEM = 32 };
    int world = job->options.world;
    text[0] = '\0';
    for (int rank = 0; rank < world; rank++) {
        if (job->members[rank].came)
            continue;
        if (strlen(text) + LONGEST_ITEM > size) {
            pt_append(text, size, ", ...");
            return;
        }
        int first = rank;
        while (rank + 1 < world && !job->members[rank + 1].came)
            rank++;
        pt_append(text, size, "%s%d", text[0] ? ", " : "", first);
        if (rank > first)
            pt_append(text, size, "-%d", rank);
    }
}

static void fail_for_absent(struct pt_store_membership *job)
{
    const struct pt_store_options *options = &job->options;
    char ranks[512];
    list_absent(job, ranks, sizeof ranks);
    job->timed_out = true;
    fail_with(job, PT_FAILED,
              "rank%s %s of %d did not arrive within %d s%s; check that every task starts and can "
              "reach %s port %d, or raise timeout=",
              options->world - job->came > 1 ? "s" : "", ranks, options->world, options->timeout,
              job->turned_away ? ", and callers without this step's secret were refused" : "",
              options->address, options->port);
    for (struct store_member *member = job->members; member < job->members + options->world;
         member++) {
        member->late = !member->came;
        if (member->late)
            settle(job, member);
    }
}

/* A launch has no long work between its rounds, unlike the job that follows it. */
static void fail_for_stall(struct pt_store_membership *job)
{
    int rank = 0;
    while (rank < job->options.world - 1 && job->members[rank].request)
        rank++;
    fail_with(job, PT_FAILED,
              "the launch stalled for over %d s, waiting for task %d on %s; check that node and "
              "the report's file system, or raise timeout=",
              job->options.timeout, rank, job->members[rank].node);
}

static void check_heartbeats(struct pt_store_membership *job)
{
    const struct pt_store_options *options = &job->options;
    uint32_t patience = longest_patience(job);
    struct pt_silence allowed = pt_silence_allowed(options->timeout, patience);
    bool stalled = patience && job->now - job->moved_at >= patience * INT64_C(1000);
    /* A rank that froze in a stalled job is the cause, whatever its last heartbeat says. */
    int64_t longest = allowed.seconds * (stalled ? INT64_C(500) : INT64_C(1000));
    for (int rank = 0; rank < options->world; rank++) {
        const struct store_member *member = &job->members[rank];
        int64_t silence = job->now - member->heard_at;
        if (member->fd >= 0 && rank != options->rank && silence >= longest) {
            give_up_on(job, rank);
            fail_with(job, PT_FAILED, PT_RANK_SILENT, pt_member_noun(options), rank, member->node,
                      (int)pt_min(allowed.seconds, pt_ceil_div(silence, 1000)), allowed.name);
        }
    }
    if (stalled && job->stage == RUNNING) {
        struct pt_error failure;
        job->stalled = true;
        pt_error_set(&failure, PT_FAILED, PT_JOB_STALLED, (int)patience);
        explain(job, -1, &failure);
        pt_membership_fail(job, &failure);
    }
}

static void check_deadlines(struct pt_store_membership *job)
{
    const struct pt_store_options *options = &job->options;
    int64_t timeout = options->timeout * INT64_C(1000);

    /* A stand-in has sat out the timeout already. */
    int64_t allowed = options->rank > 0 ? PT_GRACE_MS : timeout;
    if (job->came < options->world && job->now - job->stage_began >= allowed)
        fail_for_absent(job);

    check_heartbeats(job);
    if (options->served_by && job->waiting > 0 && job->now - job->wait_began >= timeout)
        fail_for_stall(job);
}

static bool all_settled(const struct pt_store_membership *job)
{
    return job->settled == job->options.world || job->now - job->stage_began >= PT_GRACE_MS;
}

/* At a standalone server, the lowest rank that has shown that it lives. It may get the roll. */
static void choose_speaker(struct pt_store_membership *job)
{
    int world = job->options.world;
    unsigned char *roll =
        job->timed_out ? malloc((size_t)world * (PT_PART_HEADER + PT_STORE_MAX_KEY)) : NULL;
    unsigned char *end = roll;
    for (int rank = 0; rank < world; rank++) {
        const struct store_member *member = &job->members[rank];
        if (job->speaker < 0 && member->noted && member->fd >= 0)
            job->speaker = rank;
        if (roll)
            end = pt_parts_write(
                end, (struct pt_bytes){member->node, member->late ? 0 : strlen(member->node)});
    }
    struct pt_frame report = {
        .type = PT_FRAME_REPORT, .value = roll, .size = roll ? (size_t)(end - roll) : 0};
    if (job->speaker >= 0)
        tell(&job->members[job->speaker], report);
    free(roll);
}

/* A stalled rank does note the failure, but its exit may wait for the driver for ever. */
static bool may_hang(const struct pt_store_membership *job)
{
    for (int rank = 0; rank < job->options.world; rank++)
        if (job->members[rank].fd >= 0 && !job->members[rank].noted)
            return true;
    return job->timed_out || job->stalled;
}

void pt_membership_advance(struct pt_store_membership *job, int64_t now)
{
    job->now = now;
    if (job->stage == RUNNING && now - job->checked_at >= PT_TICK_MS) {
        job->checked_at = now;
        check_deadlines(job);
    }
    /* The report ends a process, so the others must have the failure before it is made. */
    if (job->stage != FAILING || !all_settled(job))
        return;
    if (job->options.served_by) {
        enter(job, REPORTING);
        choose_speaker(job);
    } else if (job->members[job->speaker].came) {
        enter(job, REPORTING);
        /* Only now, since each survivor has noted the failure with its latest heartbeat. */
        if (job->lost >= 0)
            explain(job, job->lost, &job->failure);
        struct pt_frame report = pt_frame_from_error(PT_FRAME_REPORT, &job->failure);
        report.key = may_hang(job) ? "hang" : NULL;
        tell(&job->members[job->speaker], report);
    }
}

bool pt_membership_has_failed(const struct pt_store_membership *job)
{
    return job->failure.status != PT_OK;
}

bool pt_membership_is_over(const struct pt_store_membership *job)
{
    /* Closing first could reset a connection whose last reply is still on its way. */
    if (job->stage == LEAVING)
        return all_settled(job);
    if (job->speaker < 0)
        return job->stage == REPORTING;
    const struct store_member *speaker = &job->members[job->speaker];
    return (speaker->came && speaker->fd < 0) ||
           (job->options.served_by && job->now - job->stage_began >= PT_GRACE_MS);
}
