#include "common/rendezvous/protocol.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/*
 * How long a full socket may take nothing. Small frames fill one only when its node is short of
 * memory; large ones do so as a matter of course.
 */
enum { SMALL_PATIENCE_MS = 1000, LARGE_PATIENCE_MS = 20000 };

enum { AT_TYPE = 3, AT_NUMBER = 4, AT_KEY_SIZE = 8, AT_VALUE_SIZE = 10 };

static const unsigned char signature[AT_TYPE] = {'P', 'T', PT_FRAME_VERSION};

/* How many bytes the frame has, as far as is known yet; 0 if it is not one of ours. */
static size_t expected_size(const struct pt_inbox *inbox)
{
    if (inbox->filled < PT_FRAME_HEADER)
        return PT_FRAME_HEADER;
    size_t key_size = pt_read_number(inbox->bytes + AT_KEY_SIZE, 2);
    size_t value_size = pt_read_number(inbox->bytes + AT_VALUE_SIZE, 4);
    if (memcmp(inbox->bytes, signature, sizeof signature) != 0 || key_size > PT_STORE_MAX_KEY ||
        (value_size > PT_STORE_MAX_VALUE && value_size > inbox->limit))
        return 0;
    return PT_FRAME_HEADER + key_size + value_size;
}

/* Where a frame of this size goes; NULL if memory ran out. The header is always in `bytes`. */
static unsigned char *room_for(struct pt_inbox *inbox, size_t size)
{
    if (size <= sizeof inbox->bytes)
        return inbox->bytes;
    if (!inbox->large)
        inbox->large = malloc(size);
    return inbox->large;
}

enum pt_inbox_state pt_frame_receive(int fd, struct pt_inbox *inbox, struct pt_frame *frame)
{
    if (inbox->filled == 0) {
        free(inbox->large);
        inbox->large = NULL;
    }
    for (size_t size; (size = expected_size(inbox)) != inbox->filled;) {
        unsigned char *room = size ? room_for(inbox, size) : NULL;
        if (!room)
            return PT_INBOX_CLOSED;
        ssize_t got = recv(fd, room + inbox->filled, size - inbox->filled, MSG_DONTWAIT);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return PT_INBOX_PENDING;
        if (got <= 0)
            return PT_INBOX_CLOSED;
        inbox->filled += (size_t)got;
    }

    const unsigned char *body = (inbox->large ? inbox->large : inbox->bytes) + PT_FRAME_HEADER;
    size_t key_size = pt_read_number(inbox->bytes + AT_KEY_SIZE, 2);
    memcpy(inbox->key, body, key_size);
    inbox->key[key_size] = '\0';
    *frame = (struct pt_frame){
        .type = inbox->bytes[AT_TYPE],
        .number = pt_read_number(inbox->bytes + AT_NUMBER, 4),
        .key = inbox->key,
        .value = body + key_size,
        .size = pt_read_number(inbox->bytes + AT_VALUE_SIZE, 4),
    };
    inbox->filled = 0;
    return PT_INBOX_FRAME;
}

void pt_inbox_reset(struct pt_inbox *inbox)
{
    free(inbox->large);
    inbox->large = NULL;
    inbox->filled = inbox->limit = 0;
}

static bool send_all(int fd, const unsigned char *bytes, size_t size, int patience)
{
    while (size > 0) {
        ssize_t sent = send(fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent >= 0) {
            bytes += sent;
            size -= (size_t)sent;
            continue;
        }
        struct pollfd room = {.fd = fd, .events = POLLOUT};
        if ((errno != EAGAIN && errno != EINTR) || poll(&room, 1, patience) == 0)
            return false;
    }
    return true;
}

void pt_frame_send(int fd, const struct pt_frame *frame)
{
    size_t key_size = frame->key ? strnlen(frame->key, PT_STORE_MAX_KEY) : 0;
    bool large = frame->size > PT_STORE_MAX_VALUE;
    size_t copied = large ? 0 : frame->size;

    unsigned char bytes[PT_FRAME_MAX];
    memcpy(bytes, signature, sizeof signature);
    bytes[AT_TYPE] = frame->type;
    pt_write_number(bytes + AT_NUMBER, 4, frame->number);
    pt_write_number(bytes + AT_KEY_SIZE, 2, key_size);
    pt_write_number(bytes + AT_VALUE_SIZE, 4, frame->size);
    if (key_size > 0)
        memcpy(bytes + PT_FRAME_HEADER, frame->key, key_size);
    if (copied > 0)
        memcpy(bytes + PT_FRAME_HEADER + key_size, frame->value, copied);

    if (!send_all(fd, bytes, PT_FRAME_HEADER + key_size + copied, SMALL_PATIENCE_MS) ||
        (large && !send_all(fd, frame->value, frame->size, LARGE_PATIENCE_MS)))
        shutdown(fd, SHUT_RDWR);
}

struct pt_frame pt_frame_from_error(enum pt_frame_type type, const struct pt_error *error)
{
    return (struct pt_frame){.type = type,
                             .number = error->status,
                             .value = error->message,
                             .size = strlen(error->message)};
}

void pt_frame_to_error(const struct pt_frame *frame, struct pt_error *error)
{
    /* A failed job must not end with status 0, which is all that exit() keeps of 256. */
    bool valid = frame->number > 0 && frame->number <= UINT8_MAX;
    pt_error_set(error, valid ? (enum pt_status)frame->number : PT_FAILED, "%.*s", (int)frame->size,
                 (const char *)frame->value);
}

struct pt_frame pt_frame_from_heartbeat(enum pt_frame_type type,
                                        const struct pt_heartbeat *heartbeat,
                                        unsigned char value[PT_HEARTBEAT_MAX_VALUE])
{
    pt_write_number(value, PT_HEARTBEAT_TERMS, heartbeat->patience);
    memcpy(value + PT_HEARTBEAT_TERMS, heartbeat->report, heartbeat->size);
    return (struct pt_frame){.type = type,
                             .number = heartbeat->progress,
                             .value = value,
                             .size = PT_HEARTBEAT_TERMS + heartbeat->size};
}

bool pt_frame_to_heartbeat(const struct pt_frame *frame, struct pt_heartbeat *heartbeat)
{
    if (frame->size < PT_HEARTBEAT_TERMS || frame->size > PT_HEARTBEAT_MAX_VALUE)
        return false;
    heartbeat->progress = frame->number;
    heartbeat->patience = pt_read_number(frame->value, PT_HEARTBEAT_TERMS);
    heartbeat->size = (uint32_t)frame->size - PT_HEARTBEAT_TERMS;
    memcpy(heartbeat->report, (const unsigned char *)frame->value + PT_HEARTBEAT_TERMS,
           heartbeat->size);
    return true;
}
