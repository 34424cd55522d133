#include "common/store/protocol.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "common/arithmetic.h"

/* So little is ever in flight that a socket is full only when its node is short of memory. */
enum { SEND_PATIENCE_MS = 1000 };

enum { AT_TYPE = 3, AT_NUMBER = 4, AT_KEY_SIZE = 8, AT_VALUE_SIZE = 10 };

static const unsigned char signature[AT_TYPE] = {'P', 'T', PT_FRAME_VERSION};

static void write_number(unsigned char *bytes, int width, size_t number)
{
    for (int i = width - 1; i >= 0; i--, number >>= 8)
        bytes[i] = number & 0xff;
}

static uint32_t read_number(const unsigned char *bytes, int width)
{
    uint32_t number = 0;
    for (int i = 0; i < width; i++)
        number = number << 8 | bytes[i];
    return number;
}

/* How many bytes the frame has, as far as is known yet; 0 if it is not one of ours. */
static size_t expected_size(const struct pt_inbox *inbox)
{
    if (inbox->filled < PT_FRAME_HEADER)
        return PT_FRAME_HEADER;
    size_t key_size = read_number(inbox->bytes + AT_KEY_SIZE, 2);
    size_t value_size = read_number(inbox->bytes + AT_VALUE_SIZE, 2);
    if (memcmp(inbox->bytes, signature, sizeof signature) != 0 || key_size > PT_STORE_MAX_KEY ||
        value_size > PT_STORE_MAX_VALUE)
        return 0;
    return PT_FRAME_HEADER + key_size + value_size;
}

enum pt_receipt pt_frame_receive(int fd, struct pt_inbox *inbox, struct pt_frame *frame)
{
    for (size_t size; (size = expected_size(inbox)) != inbox->filled;) {
        if (size == 0)
            return PT_RECEIPT_CLOSED;
        ssize_t got = recv(fd, inbox->bytes + inbox->filled, size - inbox->filled, MSG_DONTWAIT);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return PT_RECEIPT_PENDING;
        if (got <= 0)
            return PT_RECEIPT_CLOSED;
        inbox->filled += (size_t)got;
    }

    size_t key_size = read_number(inbox->bytes + AT_KEY_SIZE, 2);
    memcpy(inbox->key, inbox->bytes + PT_FRAME_HEADER, key_size);
    inbox->key[key_size] = '\0';
    *frame = (struct pt_frame){
        .type = inbox->bytes[AT_TYPE],
        .number = read_number(inbox->bytes + AT_NUMBER, 4),
        .key = inbox->key,
        .value = inbox->bytes + PT_FRAME_HEADER + key_size,
        .size = read_number(inbox->bytes + AT_VALUE_SIZE, 2),
    };
    inbox->filled = 0;
    return PT_RECEIPT_FRAME;
}

static bool send_all(int fd, const unsigned char *bytes, size_t size)
{
    while (size > 0) {
        ssize_t sent = send(fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent >= 0) {
            bytes += sent;
            size -= (size_t)sent;
            continue;
        }
        struct pollfd room = {.fd = fd, .events = POLLOUT};
        if ((errno != EAGAIN && errno != EINTR) || poll(&room, 1, SEND_PATIENCE_MS) == 0)
            return false;
    }
    return true;
}

void pt_frame_send(int fd, const struct pt_frame *frame)
{
    size_t key_size = frame->key ? strnlen(frame->key, PT_STORE_MAX_KEY) : 0;
    size_t value_size = (size_t)pt_min((int64_t)frame->size, PT_STORE_MAX_VALUE);

    unsigned char bytes[PT_FRAME_MAX];
    memcpy(bytes, signature, sizeof signature);
    bytes[AT_TYPE] = frame->type;
    write_number(bytes + AT_NUMBER, 4, frame->number);
    write_number(bytes + AT_KEY_SIZE, 2, key_size);
    write_number(bytes + AT_VALUE_SIZE, 2, value_size);
    if (key_size > 0)
        memcpy(bytes + PT_FRAME_HEADER, frame->key, key_size);
    if (value_size > 0)
        memcpy(bytes + PT_FRAME_HEADER + key_size, frame->value, value_size);

    if (!send_all(fd, bytes, PT_FRAME_HEADER + key_size + value_size))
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
