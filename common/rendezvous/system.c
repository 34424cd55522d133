#include "common/rendezvous/system.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/arithmetic.h"

enum {
    CONNECT_MS = 4000,         /* for one address: enough to send a lost SYN twice more */
    OTHER_FILES_WANTED = 1024, /* what the rest of the program would normally have had */
    OTHER_FILES_NEEDED = 64,
};

static int resolve(const char *address, int port, struct addrinfo **list, struct pt_error *error)
{
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int code = getaddrinfo(address, service, &hints, list);
    if (code == 0)
        return 0;
    pt_error_set(error, PT_FAILED, "%s", gai_strerror(code));
    errno = EADDRNOTAVAIL;
    return -1;
}

static void enable(int fd, int level, int option)
{
    int on = 1;
    setsockopt(fd, level, option, &on, sizeof on);
}

static int new_socket(const struct addrinfo *at)
{
    int fd = socket(at->ai_family, at->ai_socktype | SOCK_NONBLOCK | SOCK_CLOEXEC, at->ai_protocol);
    if (fd < 0)
        return -1;
    /* Also when connecting: the kernel may lend us the very port that rank 0 is about to bind. */
    enable(fd, SOL_SOCKET, SO_REUSEADDR);
    enable(fd, IPPROTO_TCP, TCP_NODELAY); /* accepted sockets inherit it */
    if (at->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    return fd;
}

static int discard(int fd, int code, struct pt_error *error)
{
    if (fd >= 0)
        close(fd);
    pt_error_set(error, PT_FAILED, "%s", strerror(code));
    errno = code;
    return -1;
}

static int listen_on(const char *address, int port, struct pt_error *error)
{
    struct addrinfo *list;
    if (resolve(address, port, &list, error) < 0)
        return -1;
    int fd = -1;
    for (const struct addrinfo *at = list; at && fd < 0; at = at->ai_next) {
        fd = new_socket(at);
        if (fd >= 0 && bind(fd, at->ai_addr, at->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
            break;
        int code = errno;
        fd = discard(fd, code, error);
        if (code == EADDRINUSE) /* on a later address, ranks would find the other server first */
            break;
    }
    freeaddrinfo(list);
    return fd;
}

int pt_socket_listen(const char *address, int port, struct pt_error *error)
{
    if (address)
        return listen_on(address, port, error);
    int fd = listen_on("::", port, error); /* takes IPv4 too, where there is IPv6 at all */
    return fd >= 0 || errno == EADDRINUSE ? fd : listen_on("0.0.0.0", port, error);
}

int pt_socket_port(int listener)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } own = {.v6 = {0}};
    socklen_t size = sizeof own;
    getsockname(listener, &own.any, &size);
    return ntohs(own.any.sa_family == AF_INET ? own.v4.sin_port : own.v6.sin6_port);
}

/* TCP allows it, and it happens to those who keep calling a closed port of their own node. */
static bool connected_to_itself(int fd)
{
    struct sockaddr_storage near = {0}, far = {0};
    socklen_t near_size = sizeof near, far_size = sizeof far;
    return getsockname(fd, (struct sockaddr *)&near, &near_size) == 0 &&
           getpeername(fd, (struct sockaddr *)&far, &far_size) == 0 &&
           memcmp(&near, &far, near_size) == 0;
}

/* Returns an errno value. */
static int await_connection(int fd, struct pt_stopwatch *watch, int64_t deadline)
{
    deadline = pt_min(deadline, pt_stopwatch_read(watch) + CONNECT_MS);
    struct pollfd done = {.fd = fd, .events = POLLOUT};
    while (poll(&done, 1, PT_TICK_MS) <= 0)
        if (pt_stopwatch_read(watch) >= deadline)
            return ETIMEDOUT;

    int code = 0;
    socklen_t size = sizeof code;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &size) < 0)
        return errno;
    return code == 0 && connected_to_itself(fd) ? ECONNREFUSED : code;
}

int pt_socket_connect(const char *address, int port, struct pt_stopwatch *watch, int64_t deadline,
                      struct pt_error *error)
{
    struct addrinfo *list;
    if (resolve(address, port, &list, error) < 0)
        return -1;
    int fd = -1;
    for (const struct addrinfo *at = list; at && fd < 0; at = at->ai_next) {
        fd = new_socket(at);
        bool begun =
            fd >= 0 && (connect(fd, at->ai_addr, at->ai_addrlen) == 0 || errno == EINPROGRESS);
        int code = begun ? await_connection(fd, watch, deadline) : errno;
        if (code != 0)
            fd = discard(fd, code, error);
    }
    freeaddrinfo(list);
    return fd;
}

int pt_socket_reserve(int count, struct pt_error *error)
{
    struct rlimit limit;
    rlim_t wanted = (rlim_t)count + OTHER_FILES_WANTED, needed = (rlim_t)count + OTHER_FILES_NEEDED;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return pt_fail(error, "cannot read the limit on open files: %s", strerror(errno));
    if (limit.rlim_cur >= wanted)
        return 0;

    limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
    if (limit.rlim_cur < needed || setrlimit(RLIMIT_NOFILE, &limit) < 0)
        return pt_refuse(error,
                         "hearing from every rank takes %llu open files, but the hard limit "
                         "is %llu; raise `ulimit -Hn`, or LimitNOFILE in slurmd's unit file",
                         (unsigned long long)needed, (unsigned long long)limit.rlim_max);
    return 0;
}

int pt_thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct pt_error *error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code != 0)
        return pt_fail(error, "cannot start a thread: %s; check `ulimit -u`", strerror(code));
    return 0;
}
