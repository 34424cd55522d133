#include "launcher/step/gate.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "launcher/process.h"

#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)

int pt_gate_open(struct pt_gate *gate, struct pt_error *error)
{
    /* Binding with no name has the kernel choose an unused one. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t length = sizeof address;
    gate->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (gate->fd < 0 || bind(gate->fd, (struct sockaddr *)&address, PATH_OFFSET) ||
        listen(gate->fd, SOMAXCONN) || getsockname(gate->fd, (struct sockaddr *)&address, &length))
        return pt_fail(error, "cannot open a local socket: %s", strerror(errno));
    gate->length = length - PATH_OFFSET;
    memcpy(gate->name, address.sun_path, gate->length);
    return 0;
}

/* Returns a connection from one of the user's own processes, or -1. */
static int admit(int gate)
{
    struct pollfd request = {.fd = gate, .events = POLLIN};
    int fd = poll(&request, 1, 1000) > 0 ? accept4(gate, NULL, NULL, SOCK_CLOEXEC) : -1;
    struct ucred peer;
    socklen_t length = sizeof peer;
    if (fd >= 0 &&
        (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) || peer.uid != geteuid())) {
        close(fd);
        return -1;
    }
    return fd;
}

int pt_gate_release(struct pt_gate *gate, int others, int timeout, struct pt_error *error)
{
    int *waiting = calloc((size_t)others + 1, sizeof *waiting), count = 0;
    if (!waiting)
        return pt_out_of_memory(error);
    for (double deadline = pt_now() + timeout; count < others && pt_now() < deadline;)
        if ((waiting[count] = admit(gate->fd)) >= 0)
            count++;

    for (int i = 0; i < count; i++) {
        if (count == others)
            send(waiting[i], "", 1, MSG_NOSIGNAL);
        close(waiting[i]);
    }
    free(waiting);
    close(gate->fd);
    if (count < others)
        return pt_fail(error,
                       "%d of this node's tasks did not finish launching within %d s; check "
                       "its load, or raise timeout= in the layout",
                       others - count, timeout);
    return 0;
}

int pt_gate_wait(const char *name, size_t length, struct pt_error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    length = length < sizeof address.sun_path ? length : sizeof address.sun_path;
    memcpy(address.sun_path, name, length);

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return pt_fail(error, "cannot open a local socket: %s", strerror(errno));
    char go;
    ssize_t received = 0;
    if (!connect(fd, (struct sockaddr *)&address, (socklen_t)(PATH_OFFSET + length)))
        received = TEMP_FAILURE_RETRY(read(fd, &go, 1));
    close(fd);
    if (received == 1)
        return 0;
    *error = (struct pt_error){.status = PT_FAILED};
    return -1;
}
