/* The roster while all goes well: admission and requests. */
#include "common/rendezvous/membership.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/rendezvous/membership_state.h"

static bool enrol(struct pt_roster *roster, int world)
{
    roster->members = calloc((size_t)world, sizeof *roster->members);
    if (!roster->members)
        return false;
    roster->options.world = world;
    for (int rank = 0; rank < world; rank++)
        roster->members[rank].fd = -1;
    return true;
}

struct pt_roster *pt_roster_new(const struct pt_store_options *options, const struct pt_error *loss)
{
    struct pt_roster *roster = calloc(1, sizeof *roster);
    if (!roster)
        return NULL;
    roster->options = *options;
    roster->speaker = options->rank;
    roster->lost = -1;
    if (options->hub)
        return roster;
    if (!enrol(roster, options->world)) {
        free(roster);
        return NULL;
    }
    if (loss) {
        settle(roster, &roster->members[0]);
        pt_roster_fail(roster, loss);
    }
    return roster;
}

void pt_roster_free(struct pt_roster *roster)
{
    if (!roster)
        return;
    pt_table_clear(&roster->table);
    for (int rank = 0; rank < roster->options.world; rank++)
        free(roster->members[rank].part);
    free(roster->members);
    free(roster);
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

/* A hub's job, and its clock, start with the first rank. */
static bool adopt_terms(struct pt_roster *roster, const struct pt_frame *hello)
{
    const unsigned char *terms = (const unsigned char *)hello->value + hello->size - PT_HELLO_TERMS;
    uint32_t world = pt_read_number(terms, 4), timeout = pt_read_number(terms + 4, 4);
    if (hello->number >= world || world > PT_STORE_MAX_WORLD || timeout < 1 || timeout > INT32_MAX)
        return false;
    roster->options.timeout = (int)timeout;
    enter(roster, RUNNING);
    return enrol(roster, (int)world);
}

int pt_roster_admit(struct pt_roster *roster, int fd, const struct pt_frame *hello, int64_t now)
{
    roster->now = now;
    if (hello->type != PT_FRAME_HELLO || !knows_secret(hello, roster->options.secret) ||
        (!roster->members && !adopt_terms(roster, hello))) {
        roster->turned_away = true;
        return PT_ROSTER_STRANGER;
    }
    pt_frame_send(fd, &(struct pt_frame){.type = PT_FRAME_WELCOME});

    uint32_t rank = hello->number;
    struct member *member = rank < (uint32_t)roster->options.world ? &roster->members[rank] : NULL;
    if (!member || member->came) {
        fail_with(roster, PT_BAD_INPUT,
                  "a task on %s claims rank %u, which is %s in this job of %d ranks; give all "
                  "tasks the same WORLD_SIZE and each its own RANK",
                  hello->key, rank, member ? "taken" : "not", roster->options.world);
        struct pt_frame failed = pt_frame_from_error(PT_FRAME_FAILED, &roster->failure);
        pt_frame_send(fd, &failed);
        return PT_ROSTER_IMPOSTOR;
    }

    member->fd = fd;
    member->came = true;
    member->heard_at = now;
    snprintf(member->node, sizeof member->node, "%s", hello->key);
    roster->came++;
    if (roster->stage != RUNNING)
        tell(member, pt_frame_from_error(PT_FRAME_FAILED, &roster->failure));
    return (int)rank;
}

static void answer(struct pt_roster *roster, struct member *member, struct pt_frame reply)
{
    reply.type = PT_FRAME_REPLY;
    tell(member, reply);
    roster->getting -= member->request == PT_FRAME_GET;
    member->request = 0;
    roster->waiting--;
}

static void answer_get(struct pt_roster *roster, struct member *member)
{
    size_t size = 0;
    const void *value = pt_table_get(&roster->table, member->key, &size);
    if (value)
        answer(roster, member, (struct pt_frame){.value = value, .size = size});
}

static void put(struct pt_roster *roster, struct member *member, const struct pt_frame *frame)
{
    struct pt_error error;
    if (pt_table_put(&roster->table, frame->key, frame->value, frame->size, &error) < 0) {
        pt_roster_fail(roster, &error);
        return;
    }
    answer(roster, member, (struct pt_frame){0});
    for (int rank = 0; roster->getting > 0 && rank < roster->options.world; rank++) {
        struct member *other = &roster->members[rank];
        if (other->request == PT_FRAME_GET && strcmp(other->key, frame->key) == 0)
            answer_get(roster, other);
    }
}

static void fail_for_memory(struct pt_roster *roster)
{
    struct pt_error error;
    (void)pt_out_of_memory(&error);
    pt_roster_fail(roster, &error);
}

static void keep_part(struct pt_roster *roster, struct member *member, const struct pt_frame *frame)
{
    roster->gathered += PT_PART_HEADER + frame->size;
    if (roster->gathered > PT_STORE_MAX_GATHERED) {
        fail_with(roster, PT_FAILED, "the tasks' records exceed %d MiB together; use PMIx",
                  PT_STORE_MAX_GATHERED >> 20);
    } else if (!(member->part = malloc(frame->size + 1))) {
        fail_for_memory(roster);
    } else {
        memcpy(member->part, frame->value, frame->size);
        member->part_size = frame->size;
        member->wants_parts = frame->number;
    }
}

static void hand_out_parts(struct pt_roster *roster)
{
    struct member *members = roster->members, *last = members + roster->options.world;
    struct pt_frame all = {.size = roster->gathered};
    unsigned char *bytes = malloc(all.size), *end = bytes;
    if (!bytes) {
        fail_for_memory(roster);
        return;
    }
    for (struct member *member = members; member < last; member++) {
        end = pt_parts_write(end, (struct pt_bytes){member->part, member->part_size});
        free(member->part);
        member->part = NULL;
    }
    all.value = bytes;
    roster->gathered = 0;
    for (struct member *member = members; member < last; member++)
        answer(roster, member, member->wants_parts ? all : (struct pt_frame){0});
    free(bytes);
}

/* The rank that reports if rank 0's whole node is lost: the lowest on another, if there is one. */
static uint32_t choose_witness(const struct pt_roster *roster)
{
    for (int rank = 1; rank < roster->options.world; rank++)
        if (strcmp(roster->members[rank].node, roster->members[0].node) != 0)
            return (uint32_t)rank;
    return 1;
}

static const char *describe_wait(char *text, size_t size, const struct member *member)
{
    if (member->request == PT_FRAME_GET)
        snprintf(text, size, "for the key '%s'", member->key);
    else
        snprintf(text, size, "%s",
                 member->request == PT_FRAME_GOODBYE ? "to leave" : "at a barrier");
    return text;
}

/* Every rank waits. Unless all wait for each other at the same point, they would for ever. */
static void release_all(struct pt_roster *roster)
{
    struct member *members = roster->members;
    enum pt_frame_type request = members[0].request;
    int world = roster->options.world, odd = 1;
    while (odd < world && members[odd].request == request && request != PT_FRAME_GET)
        odd++;
    if (odd < world) {
        char first[PT_STORE_MAX_KEY + 32], second[sizeof first];
        fail_with(roster, PT_FAILED,
                  "all ranks wait for each other: rank 0 %s, and rank %d on %s %s; check that they "
                  "run the same program with the same options",
                  describe_wait(first, sizeof first, &members[0]), odd, members[odd].node,
                  describe_wait(second, sizeof second, &members[odd]));
        return;
    }

    if (request == PT_FRAME_GATHER) {
        hand_out_parts(roster);
        return;
    }
    struct pt_frame reply = {0};
    if (request == PT_FRAME_ARRIVE)
        reply = (struct pt_frame){.number = choose_witness(roster), .key = members[0].node};
    for (int rank = 0; rank < world; rank++)
        answer(roster, &members[rank], reply);
    if (request == PT_FRAME_GOODBYE)
        enter(roster, LEAVING);
}

static void take_request(struct pt_roster *roster, int rank, const struct pt_frame *frame)
{
    struct member *member = &roster->members[rank];
    int world = roster->options.world;
    member->request = frame->type;
    roster->getting += frame->type == PT_FRAME_GET;
    if (roster->waiting++ == 0)
        roster->wait_began = roster->now;

    if (frame->type == PT_FRAME_ARRIVE && frame->number != (uint32_t)world) {
        fail_with(roster, PT_BAD_INPUT,
                  "rank %d on %s expects %u ranks, and the first expects %d; give all tasks the "
                  "same WORLD_SIZE",
                  rank, member->node, frame->number, world);
    } else if (frame->type == PT_FRAME_PUT) {
        put(roster, member, frame);
    } else if (frame->type == PT_FRAME_GATHER) {
        keep_part(roster, member, frame);
    } else if (frame->type == PT_FRAME_GET) {
        snprintf(member->key, sizeof member->key, "%s", frame->key);
        answer_get(roster, member);
    }
    if (roster->stage == RUNNING && roster->waiting == world)
        release_all(roster);
}

void pt_roster_handle(struct pt_roster *roster, int rank, const struct pt_frame *frame, int64_t now)
{
    struct member *member = &roster->members[rank];
    roster->now = member->heard_at = now;
    bool is_request = frame->type >= PT_FRAME_ARRIVE && frame->type <= PT_FRAME_GOODBYE;

    if (frame->type == PT_FRAME_PING) {
        pt_roster_take_heartbeat(roster, member, frame);
        tell(member, (struct pt_frame){.type = PT_FRAME_PING});
    } else if (frame->type == PT_FRAME_NOTED) {
        pt_roster_take_heartbeat(roster, member, frame);
        member->noted = true;
        settle(roster, member);
    } else if (frame->type == PT_FRAME_ABORT) {
        struct pt_error failure;
        pt_frame_to_error(frame, &failure);
        pt_roster_fail(roster, &failure);
    } else if (!is_request || member->request) {
        fail_with(roster, PT_FAILED,
                  "rank %d on %s sent a message of type %d out of turn; check that all nodes have "
                  "the same version of pentad",
                  rank, member->node, (int)frame->type);
    } else if (roster->stage == RUNNING) {
        take_request(roster, rank, frame);
    }
}

int pt_roster_world(const struct pt_roster *roster)
{
    return roster->options.world;
}

bool pt_roster_expects_more(const struct pt_roster *roster)
{
    return !roster->members || roster->came < roster->options.world;
}
