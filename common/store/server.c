#include "common/store/server.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/store/roster.h"
#include "common/store/system.h"

enum {
    SPARE_PEERS = 32, /* beyond the ranks; with more callers, the oldest stranger makes way */
    EVENTS_AT_ONCE = 64,
    LISTENER = -1, /* in place of a peer's index */
    OWN_PEER = 0,
};

struct peer {
    int fd;                 /* -1 if the slot is free */
    int rank;               /* or PT_ROSTER_STRANGER, until it has greeted */
    int64_t serial;         /* orders the peers by age */
    struct pt_inbox *inbox; /* apart, so that looking through the slots stays cheap */
};

struct pt_server {
    pthread_t thread;
    int listener, epoll;
    struct pt_roster *roster;
    struct pt_stopwatch watch;
    struct pt_inbox *inboxes;
    int64_t accepted;
    int capacity;
    struct peer peers[];
};

static int watch_socket(const struct pt_server *server, int fd, int index)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = index};
    return epoll_ctl(server->epoll, EPOLL_CTL_ADD, fd, &event);
}

static void close_socket(const struct pt_server *server, int *fd)
{
    if (*fd < 0)
        return;
    /* close() alone does neither while a forked child has a copy. */
    epoll_ctl(server->epoll, EPOLL_CTL_DEL, *fd, NULL);
    shutdown(*fd, SHUT_RDWR);
    close(*fd);
    *fd = -1;
}

static void drop(struct pt_server *server, struct peer *peer)
{
    close_socket(server, &peer->fd);
    if (peer->rank >= 0)
        pt_roster_lose(server->roster, peer->rank, server->watch.elapsed);
}

/* Frees a slot and a file. If that was a slow rank after all, it will call again. */
static struct peer *evict_stranger(struct pt_server *server)
{
    struct peer *oldest = NULL;
    for (int i = OWN_PEER + 1; i < server->capacity; i++) {
        struct peer *peer = &server->peers[i];
        if (peer->fd >= 0 && peer->rank == PT_ROSTER_STRANGER &&
            (!oldest || peer->serial < oldest->serial))
            oldest = peer;
    }
    if (oldest)
        drop(server, oldest);
    return oldest;
}

static struct peer *find_slot(struct pt_server *server)
{
    for (int i = 0; i < server->capacity; i++) {
        struct peer *peer = &server->peers[(server->accepted + i) % server->capacity];
        if (peer->fd < 0)
            return peer;
    }
    return evict_stranger(server);
}

/* Closes the socket if it cannot. */
static int add_peer(struct pt_server *server, int fd)
{
    struct peer *peer = find_slot(server);
    if (!peer || watch_socket(server, fd, (int)(peer - server->peers)) < 0) {
        close(fd);
        return -1;
    }
    peer->fd = fd;
    peer->rank = PT_ROSTER_STRANGER;
    peer->serial = server->accepted++;
    peer->inbox->filled = 0;
    return 0;
}

/* One a round, so that a flood of callers cannot evict a rank whose greeting waits to be read. */
static void accept_one(struct pt_server *server)
{
    int fd = pt_socket_accept(server->listener);
    if (fd >= 0)
        add_peer(server, fd);
    else if ((errno == EMFILE || errno == ENFILE) && !evict_stranger(server))
        poll(NULL, 0, PT_TICK_MS); /* the listener stays ready, and we would spin */
}

static void read_one(struct pt_server *server, struct peer *peer, int64_t now)
{
    if (peer->fd < 0) /* evicted earlier in this round */
        return;
    struct pt_frame frame;
    enum pt_receipt receipt = pt_frame_receive(peer->fd, peer->inbox, &frame);
    if (receipt == PT_RECEIPT_PENDING)
        return;

    if (receipt == PT_RECEIPT_FRAME && peer->rank >= 0)
        pt_roster_handle(server->roster, peer->rank, &frame, now);
    else if (receipt == PT_RECEIPT_FRAME && peer->rank == PT_ROSTER_STRANGER)
        peer->rank = pt_roster_admit(server->roster, peer->fd, &frame, now);
    if (receipt == PT_RECEIPT_CLOSED || peer->rank == PT_ROSTER_STRANGER)
        drop(server, peer);
}

/* With all ranks in, nobody else has business here; and a stand-in may need the port. */
static void close_doors(struct pt_server *server)
{
    close_socket(server, &server->listener);
    while (evict_stranger(server))
        continue;
}

static void close_all(struct pt_server *server)
{
    close_socket(server, &server->listener);
    for (int i = 0; i < server->capacity; i++)
        close_socket(server, &server->peers[i].fd);
}

static void *serve(void *argument)
{
    struct pt_server *server = argument;
    pt_stopwatch_read(&server->watch);
    while (!pt_roster_is_over(server->roster)) {
        struct epoll_event events[EVENTS_AT_ONCE];
        int count = epoll_wait(server->epoll, events, EVENTS_AT_ONCE, PT_TICK_MS);
        int64_t now = pt_stopwatch_read(&server->watch);
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd == LISTENER)
                accept_one(server);
            else
                read_one(server, &server->peers[events[i].data.fd], now);
        }
        pt_roster_advance(server->roster, now);
        if (server->listener >= 0 && !pt_roster_expects_more(server->roster))
            close_doors(server);
    }
    close_all(server);
    return NULL;
}

static void free_server(struct pt_server *server)
{
    close_all(server);
    if (server->epoll >= 0)
        close(server->epoll);
    pt_roster_free(server->roster);
    free(server->inboxes);
    free(server);
}

static struct pt_server *new_server(const struct pt_store_options *options,
                                    const struct pt_error *loss)
{
    int capacity = options->world + SPARE_PEERS;
    struct pt_server *server = calloc(1, sizeof *server + (size_t)capacity * sizeof(struct peer));
    if (!server)
        return NULL;
    server->listener = server->epoll = -1;
    server->roster = pt_roster_new(options, loss);
    server->inboxes = calloc((size_t)capacity, sizeof *server->inboxes);
    if (!server->roster || !server->inboxes) {
        free_server(server);
        return NULL;
    }
    server->capacity = capacity;
    for (int i = 0; i < capacity; i++)
        server->peers[i] = (struct peer){.fd = -1, .inbox = &server->inboxes[i]};
    return server;
}

/* Sets `own` even if it fails later. */
static int open_sockets(struct pt_server *server, const struct pt_store_options *options, int *own,
                        struct pt_error *error)
{
    server->listener = pt_socket_listen(options->address, options->port, error);
    if (server->listener < 0)
        return pt_fail(error,
                       "rank %d on %s cannot listen on %s port %d: %s; it needs an address of its "
                       "own node and a free port",
                       options->rank, options->node, options->address, options->port,
                       error->message);
    if (pt_socket_reserve(server->capacity, error) < 0)
        return -1;

    int pair[2] = {-1, -1};
    server->epoll = epoll_create1(EPOLL_CLOEXEC);
    bool done = server->epoll >= 0 && watch_socket(server, server->listener, LISTENER) == 0 &&
                socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0 &&
                add_peer(server, pair[0]) == 0;
    *own = pair[1];
    if (!done)
        return pt_fail(error, "cannot open the store's sockets: %s; check `ulimit -n`",
                       strerror(errno));
    return 0;
}

int pt_server_start(const struct pt_store_options *options, const struct pt_error *loss,
                    struct pt_server **server, struct pt_error *error)
{
    struct pt_server *fresh = new_server(options, loss);
    if (!fresh)
        return pt_out_of_memory(error);
    int own = -1;
    if (open_sockets(fresh, options, &own, error) < 0 ||
        pt_thread_start(&fresh->thread, serve, fresh, error) < 0) {
        if (own >= 0)
            close(own);
        free_server(fresh);
        return -1;
    }
    *server = fresh;
    return own;
}

void pt_server_join(struct pt_server *server)
{
    if (!server)
        return;
    pthread_join(server->thread, NULL);
    free_server(server);
}
