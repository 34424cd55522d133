#include "launcher/launch/gate.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/rendezvous/system.h"
#include "launcher/process.h"

enum { FIRST_PAUSE_MS = 4, LONGEST_PAUSE_MS = 64 };

/* Returns its length. */
static socklen_t address_of(const struct pt_gate *gate, struct sockaddr_un *address)
{
    size_t length = strlen(gate->name);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path + 1, gate->name, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

int pt_gate_open(struct pt_gate *gate, int others, struct pt_error *error)
{
    struct sockaddr_un address;
    socklen_t length = address_of(gate, &address);
    gate->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    gate->has_fd = gate->fd >= 0;
    if (!gate->has_fd || bind(gate->fd, (struct sockaddr *)&address, length) ||
        listen(gate->fd, SOMAXCONN))
        return pt_fail(error, "cannot open the local socket @%s: %s; see `ss -xlp` and `ulimit -n`",
                       gate->name, strerror(errno));
    gate->others = others;
    gate->lines = calloc((size_t)others + 1, sizeof *gate->lines);
    return gate->lines ? pt_socket_reserve(others, error) : pt_out_of_memory(error);
}

/* Abstract sockets have no permissions of their own. */
static bool is_own(int fd)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) && peer.uid == geteuid();
}

bool pt_gate_enter(struct pt_gate *gate, double deadline)
{
    struct sockaddr_un address;
    socklen_t length = address_of(gate, &address);
    for (int pause = FIRST_PAUSE_MS; pt_now() < deadline;
         pause += pause < LONGEST_PAUSE_MS ? pause : 0) {
        int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (fd >= 0 && !connect(fd, (struct sockaddr *)&address, length) && is_own(fd)) {
            gate->fd = fd;
            gate->has_fd = true;
            return true;
        }
        if (fd >= 0)
            close(fd);
        poll(NULL, 0, pause);
    }
    return false;
}

void pt_gate_close(struct pt_gate *gate)
{
    for (int i = 0; i < gate->admitted; i++)
        close(gate->lines[i].fd);
    if (gate->has_fd)
        close(gate->fd);
    free(gate->lines);
    pt_inbox_reset(&gate->inbox);
}

/* Waits for a tick at most. */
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

static void send_bytes(int fd, enum pt_frame_type type, int number, struct pt_bytes bytes)
{
    pt_frame_send(
        fd, &(struct pt_frame){
                .type = type, .number = (uint32_t)number, .value = bytes.data, .size = bytes.size});
}

void pt_gate_hand_in(struct pt_gate *gate, int position, struct pt_bytes bytes)
{
    send_bytes(gate->fd, PT_FRAME_GATHER, position, bytes);
}

bool pt_gate_collect(struct pt_gate *gate, int other, double deadline, int *position,
                     struct pt_bytes *bytes)
{
    while (gate->admitted <= other && pt_now() < deadline) {
        int fd = is_readable(gate->fd) ? accept4(gate->fd, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (fd >= 0 && is_own(fd))
            gate->lines[gate->admitted++].fd = fd;
        else if (fd >= 0)
            close(fd);
    }
    struct pt_frame frame;
    if (other >= gate->admitted || !receive(gate, gate->lines[other].fd, deadline, &frame) ||
        frame.number < 1 || frame.number > (uint32_t)gate->others)
        return false;
    *position = gate->lines[other].position = (int)frame.number;
    *bytes = (struct pt_bytes){frame.value, frame.size};
    return true;
}

void pt_gate_share(struct pt_gate *gate, const struct pt_blob *parts, int count)
{
    for (int i = 0; i < gate->admitted; i++)
        send_bytes(gate->lines[i].fd, PT_FRAME_REPLY, 0,
                   pt_blob_bytes(parts[count > 1 ? gate->lines[i].position : 0]));
}

bool pt_gate_await(struct pt_gate *gate, double deadline, struct pt_bytes *bytes)
{
    struct pt_frame frame;
    if (!receive(gate, gate->fd, deadline, &frame))
        return false;
    *bytes = (struct pt_bytes){frame.value, frame.size};
    return true;
}
