#include "launcher/step/gate.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/store/system.h"
#include "launcher/process.h"

#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)

static int cannot_open(struct pt_error *error)
{
    return pt_fail(error, "cannot open a local socket: %s; check `ulimit -n`", strerror(errno));
}

int pt_gate_open(struct pt_gate *gate, int others, struct pt_error *error)
{
    /* Binding with no name has the kernel choose an unused one. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t length = sizeof address;
    gate->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (gate->fd < 0 || bind(gate->fd, (struct sockaddr *)&address, PATH_OFFSET) ||
        listen(gate->fd, SOMAXCONN) || getsockname(gate->fd, (struct sockaddr *)&address, &length))
        return cannot_open(error);
    gate->length = length - PATH_OFFSET;
    memcpy(gate->name, address.sun_path, gate->length);
    gate->others = others;
    gate->lines = calloc((size_t)others + 1, sizeof *gate->lines);
    return gate->lines ? 0 : pt_out_of_memory(error);
}

/* Abstract sockets have no permissions of their own. */
static bool is_own(int fd)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) && peer.uid == geteuid();
}

int pt_gate_enter(struct pt_gate *gate, struct pt_bytes name, struct pt_error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = name.size < sizeof address.sun_path ? name.size : sizeof address.sun_path;
    memcpy(address.sun_path, name.data, length);
    gate->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (gate->fd < 0)
        return cannot_open(error);
    if (connect(gate->fd, (struct sockaddr *)&address, (socklen_t)(PATH_OFFSET + length)) ||
        !is_own(gate->fd))
        return pt_fail(error, "cannot reach this node's first task; check that it lives, and that "
                              "the node's tasks share a network namespace");
    return 0;
}

void pt_gate_close(struct pt_gate *gate)
{
    for (int i = 0; i < gate->admitted; i++)
        close(gate->lines[i]);
    if (gate->fd >= 0)
        close(gate->fd);
    free(gate->lines);
    pt_inbox_reset(&gate->inbox);
}

/* Waits for a tick at most; for all of it, if `fd` is -1. */
static bool is_readable(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PT_TICK_MS) > 0;
}

static bool receive(struct pt_gate *gate, int fd, double deadline, struct pt_frame *frame)
{
    enum pt_receipt receipt;
    gate->inbox.limit = PT_STORE_MAX_GATHERED;
    while ((receipt = pt_frame_receive(fd, &gate->inbox, frame)) == PT_RECEIPT_PENDING &&
           pt_now() < deadline)
        is_readable(fd);
    return receipt == PT_RECEIPT_FRAME;
}

void pt_gate_hand_in(struct pt_gate *gate, const struct pt_frame *frame)
{
    pt_frame_send(gate->fd, frame);
}

bool pt_gate_collect(struct pt_gate *gate, int other, double deadline, struct pt_frame *frame)
{
    while (gate->admitted <= other && pt_now() < deadline) {
        int fd = is_readable(gate->fd) ? accept4(gate->fd, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (fd >= 0 && is_own(fd))
            gate->lines[gate->admitted++] = fd;
        else if (fd >= 0)
            close(fd);
    }
    if (other < gate->admitted && receive(gate, gate->lines[other], deadline, frame))
        return true;
    while (pt_now() < deadline)
        is_readable(-1);
    return false;
}

void pt_gate_share(struct pt_gate *gate, struct pt_bytes bytes)
{
    struct pt_frame frame = {.type = PT_FRAME_REPLY, .value = bytes.data, .size = bytes.size};
    for (int i = 0; i < gate->admitted; i++)
        pt_frame_send(gate->lines[i], &frame);
}

bool pt_gate_await(struct pt_gate *gate, double deadline, struct pt_bytes *bytes)
{
    struct pt_frame frame;
    if (!receive(gate, gate->fd, deadline, &frame))
        return false;
    *bytes = (struct pt_bytes){frame.value, frame.size};
    return true;
}
