/*
 * The store's frames, over socket pairs, and what the membership does with them. The first byte
 * picks the server. Then come moves: a letter, a caller's number, a length and that many bytes.
 *
 *     H  greets with the secret; the bytes are the rank, the world, the timeout and the node
 *     F  sends a frame; the bytes are its type, its number, the key's size, the key and the value
 *     W  writes the bytes as they are
 *     C  hangs up
 *     T  lets a second pass for each byte
 *     I  is no move: the bytes are the invitation that a task finds in its environment
 */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/rendezvous/membership.h"
#include "common/rendezvous/server.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "secret"

enum { CALLERS = 4, MOVE_HEADER = 3, LARGEST_PART = 2 * PT_STORE_MAX_VALUE };

struct caller {
    bool connected;
    int own, served; /* the ends of its connection */
    int rank;
    struct pt_inbox requests, replies;
};

struct job {
    struct pt_store_membership *membership;
    int64_t now;
    struct caller callers[CALLERS];
};

static void hang_up(struct job *job, struct caller *caller)
{
    if (!caller->connected)
        return;
    if (caller->rank >= 0)
        pt_membership_lose(job->membership, caller->rank, job->now);
    close(caller->own);
    close(caller->served);
    pt_inbox_reset(&caller->requests);
    pt_inbox_reset(&caller->replies);
    caller->connected = false;
}

static int socket_of(struct caller *caller)
{
    int pair[2];
    if (!caller->connected) {
        FUZZ_REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair));
        *caller = (struct caller){.connected = true,
                                  .own = pair[0],
                                  .served = pair[1],
                                  .rank = PT_MEMBER_STRANGER,
                                  .replies.limit = PT_STORE_MAX_GATHERED};
    }
    return caller->own;
}

/* All that the server says must be whole frames of its own kinds, and none for a stranger. */
static void take_replies(struct caller *caller)
{
    struct pt_frame frame;
    enum pt_inbox_state receipt;
    while ((receipt = pt_frame_receive(caller->own, &caller->replies, &frame)) == PT_INBOX_FRAME) {
        FUZZ_REQUIRE(caller->rank != PT_MEMBER_STRANGER);
        FUZZ_REQUIRE(frame.type >= PT_FRAME_PING && frame.type <= PT_FRAME_REPORT);
        struct pt_error failure;
        pt_frame_to_error(&frame, &failure);
        FUZZ_REQUIRE(failure.status != PT_OK);
    }
    FUZZ_REQUIRE(receipt == PT_INBOX_PENDING && !caller->replies.filled);
}

/* A server makes room for the world that a holder of the secret names: gigabytes, at the limit. */
static bool names_vast_world(const struct pt_frame *hello)
{
    if (hello->size < PT_HELLO_TERMS)
        return false;
    uint32_t world =
        pt_read_number((const uint8_t *)hello->value + hello->size - PT_HELLO_TERMS, 4);
    return world > UINT8_MAX && world <= PT_STORE_MAX_WORLD;
}

/* As the server does, when a socket is readable. */
static void serve(struct job *job, struct caller *caller)
{
    while (caller->connected) {
        struct pt_frame frame;
        enum pt_inbox_state receipt = pt_frame_receive(caller->served, &caller->requests, &frame);
        if (receipt == PT_INBOX_PENDING)
            return;
        if (receipt == PT_INBOX_FRAME && caller->rank >= 0)
            pt_membership_handle(job->membership, caller->rank, &frame, job->now);
        else if (receipt == PT_INBOX_FRAME && caller->rank == PT_MEMBER_STRANGER &&
                 !names_vast_world(&frame))
            caller->rank = pt_membership_admit(job->membership, caller->served, &frame, job->now);
        take_replies(caller);
        if (receipt == PT_INBOX_CLOSED || caller->rank == PT_MEMBER_STRANGER)
            hang_up(job, caller);
        else if (caller->rank >= 0)
            caller->requests.limit = LARGEST_PART;
    }
}

static void send_frame(int fd, struct pt_frame frame, const uint8_t *key, size_t key_size)
{
    char *text = fuzz_string(key, key_size);
    frame.key = text;
    pt_frame_send(fd, &frame);
    free(text);
}

static void greet(int fd, const uint8_t *bytes, size_t size)
{
    unsigned char value[sizeof SECRET - 1 + PT_HELLO_TERMS] = SECRET;
    pt_write_number(value + strlen(SECRET), 4, bytes[1]);
    pt_write_number(value + strlen(SECRET) + 4, 4, bytes[2]);
    struct pt_frame hello = {PT_FRAME_HELLO, bytes[0], .value = value, .size = sizeof value};
    send_frame(fd, hello, bytes + 3, size - 3);
}

/* With the top bit of its type set, a frame has a value too large for an inbox's own room. */
static void request(int fd, const uint8_t *bytes, size_t size)
{
    static const unsigned char large[PT_FRAME_MAX];
    size_t key_size = pt_min(bytes[2], (int64_t)size - 3);
    struct pt_frame frame = {bytes[0] & 0x7f, bytes[1], .value = bytes + 3 + key_size,
                             .size = size - 3 - key_size};
    if (bytes[0] & 0x80) {
        frame.value = large;
        frame.size = sizeof large;
    }
    send_frame(fd, frame, bytes + 3, key_size);
}

static void read_invitation(const uint8_t *bytes, size_t size)
{
    struct pt_invitation invitation;
    char *text = fuzz_string(bytes, size);
    FUZZ_REQUIRE(!setenv(PT_RENDEZVOUS_VARIABLE, text, 1));
    if (pt_invitation_take(&invitation))
        FUZZ_REQUIRE(invitation.port > 0 && strlen(invitation.secret) == PT_SECRET_SIZE - 1);
    free(text);
}

static void move(struct job *job, int letter, struct caller *caller, const uint8_t *bytes,
                 size_t size)
{
    if (letter == 'H' && size >= 3)
        greet(socket_of(caller), bytes, size);
    else if (letter == 'F' && size >= 3)
        request(socket_of(caller), bytes, size);
    else if (letter == 'W')
        FUZZ_REQUIRE(write(socket_of(caller), bytes, size) == (ssize_t)size);
    else if (letter == 'C')
        hang_up(job, caller);
    else if (letter == 'T')
        job->now += 1000 * (int64_t)size;
    else if (letter == 'I')
        read_invitation(bytes, size);
    else
        return;
    serve(job, caller);
    pt_membership_advance(job->membership, job->now);
    for (int i = 0; i < CALLERS; i++)
        if (job->callers[i].connected)
            take_replies(&job->callers[i]);
}

static void explain(const struct pt_inquiry *inquiry, struct pt_error *failure)
{
    for (int i = 0; i < inquiry->count; i++) {
        const struct pt_testimony *rank = &inquiry->ranks[i];
        FUZZ_REQUIRE(rank->report.size <= PT_HEARTBEAT_MAX_REPORT);
        pt_error_prefix(failure, "%s", rank->node);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct pt_error loss = {PT_FAILED, "rank 0 is lost"};
    if (!size)
        return 0;
    /* A server, rank 0, or the stand-in for a rank 0 that never came (1) or was lost (2). */
    int rank = *data % 4 - 1;
    const struct pt_store_options options = {.address = "here",
                                             .secret = SECRET,
                                             .rank = rank,
                                             .world = rank < 0 ? 0 : 3,
                                             .timeout = rank < 0 ? 0 : 9,
                                             .explain = explain,
                                             .served_by = rank < 0 ? "srun" : NULL};
    struct job job = {.membership = pt_membership_new(&options, rank == 2 ? &loss : NULL)};
    FUZZ_REQUIRE(job.membership);

    const uint8_t *at = data + 1, *end = data + size;
    while (end - at >= MOVE_HEADER && !pt_membership_is_over(job.membership)) {
        size_t length = pt_min(at[2], end - at - MOVE_HEADER);
        move(&job, at[0], &job.callers[at[1] % CALLERS], at + MOVE_HEADER, length);
        at += MOVE_HEADER + length;
    }
    for (int i = 0; i < CALLERS; i++)
        hang_up(&job, &job.callers[i]);
    pt_membership_free(job.membership);
    return 0;
}
