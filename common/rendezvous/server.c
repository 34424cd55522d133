#include "common/rendezvous/server.h"

#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/rendezvous/membership.h"
#include "common/rendezvous/system.h"
#include "common/text.h"

enum {
    SPARE_PEERS = 32, /* beyond the ranks; with more callers, the oldest stranger makes way */
    EVENTS_AT_ONCE = 64,
    LISTENER = -1, /* in place of a peer's index */
    OWN_PEER = 0,
};

struct peer {
    int fd;                 /* -1 if the slot is free */
    int rank;               /* or PT_MEMBER_STRANGER, until it has greeted */
    int64_t serial;         /* orders the peers by age */
    struct pt_inbox *inbox; /* apart, so that looking through the slots stays cheap */
};

struct pt_server {
    pthread_t thread;
    int listener, epoll;
    struct pt_store_membership *membership;
    struct pt_stopwatch watch;
    int own, port; /* the caller's connection, and the listener's port */
    bool standalone;
    size_t largest_part; /* these two are a standalone server's */
    void (*end_job)(void);
    int64_t accepted;
    int capacity;
    struct peer *peers;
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

static void close_peer(const struct pt_server *server, struct peer *peer)
{
    close_socket(server, &peer->fd);
    if (peer->inbox)
        pt_inbox_reset(peer->inbox);
    free(peer->inbox);
    peer->inbox = NULL;
}

static void drop(struct pt_server *server, struct peer *peer)
{
    close_peer(server, peer);
    if (peer->rank >= 0)
        pt_membership_lose(server->membership, peer->rank, server->watch.elapsed);
}

/* Gives every rank a slot and a file. It moves the peers. */
static int make_room(struct pt_server *server, struct pt_error *error)
{
    int capacity = pt_membership_world(server->membership) + SPARE_PEERS;
    if (capacity == server->capacity)
        return 0;
    struct peer *peers = realloc(server->peers, (size_t)capacity * sizeof *peers);
    if (!peers)
        return pt_out_of_memory(error);
    server->peers = peers;
    while (server->capacity < capacity)
        peers[server->capacity++] = (struct peer){.fd = -1};
    /* srun's limits pass to its tasks, so they stay as they are until those have started. */
    return capacity > SPARE_PEERS ? pt_socket_reserve(capacity, error) : 0;
}

/* Frees a slot and a file. If that was a slow rank after all, it will call again. */
static struct peer *evict_stranger(struct pt_server *server)
{
    struct peer *oldest = NULL;
    for (int i = OWN_PEER + 1; i < server->capacity; i++) {
        struct peer *peer = &server->peers[i];
        if (peer->fd >= 0 && peer->rank == PT_MEMBER_STRANGER &&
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
    struct pt_inbox *inbox = calloc(1, sizeof *inbox);
    if (!peer || !inbox || watch_socket(server, fd, (int)(peer - server->peers)) < 0) {
        free(inbox);
        close(fd);
        return -1;
    }
    *peer = (struct peer){
        .fd = fd, .rank = PT_MEMBER_STRANGER, .serial = server->accepted++, .inbox = inbox};
    return 0;
}

/* One a round, so that a flood of callers cannot evict a rank whose greeting waits to be read. */
static void accept_one(struct pt_server *server)
{
    int fd = accept4(server->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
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
    enum pt_inbox_state receipt = pt_frame_receive(peer->fd, peer->inbox, &frame);
    if (receipt == PT_INBOX_PENDING)
        return;

    if (receipt == PT_INBOX_FRAME && peer->rank >= 0)
        pt_membership_handle(server->membership, peer->rank, &frame, now);
    else if (receipt == PT_INBOX_FRAME && peer->rank == PT_MEMBER_STRANGER)
        peer->rank = pt_membership_admit(server->membership, peer->fd, &frame, now);
    if (receipt == PT_INBOX_CLOSED || peer->rank == PT_MEMBER_STRANGER)
        drop(server, peer);
    else if (peer->rank >= 0)
        peer->inbox->limit = server->largest_part;
}

/* With all ranks in, nobody else has business here; and a stand-in may need the port. */
static void close_doors(struct pt_server *server)
{
    close_socket(server, &server->listener);
    while (evict_stranger(server))
        continue;
}

static void close_from(struct pt_server *server, int first_peer)
{
    close_socket(server, &server->listener);
    for (int i = first_peer; i < server->capacity; i++)
        close_peer(server, &server->peers[i]);
}

static void serve_round(struct pt_server *server)
{
    /* In srun it may wait for days in the queue, or for a step that uses PMIx after all. */
    int patience = pt_membership_world(server->membership) ? PT_TICK_MS : -1;
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(server->epoll, events, EVENTS_AT_ONCE, patience);
    int64_t now = pt_stopwatch_read(&server->watch);
    for (int i = 0; i < count; i++) {
        if (events[i].data.fd == LISTENER)
            accept_one(server);
        else
            read_one(server, &server->peers[events[i].data.fd], now);
    }

    struct pt_error error;
    if (make_room(server, &error) < 0)
        pt_membership_fail(server->membership, &error);
    pt_membership_advance(server->membership, now);
    if (server->listener >= 0 && !pt_membership_expects_more(server->membership))
        close_doors(server);
}

static bool is_closed(const struct pt_server *server)
{
    return server->standalone && server->peers[OWN_PEER].fd < 0;
}

static void *serve(void *argument)
{
    struct pt_server *server = argument;
    pt_stopwatch_read(&server->watch);
    while (!pt_membership_is_over(server->membership) && !is_closed(server))
        serve_round(server);

    if (server->end_job && pt_membership_has_failed(server->membership) && !is_closed(server)) {
        close_from(server, OWN_PEER + 1);
        struct pollfd closed = {.fd = server->peers[OWN_PEER].fd, .events = POLLIN};
        if (poll(&closed, 1, PT_GRACE_MS) == 0)
            server->end_job();
    }
    close_from(server, OWN_PEER);
    return NULL;
}

static void free_server(struct pt_server *server)
{
    close_from(server, OWN_PEER);
    if (server->epoll >= 0)
        close(server->epoll);
    pt_membership_free(server->membership);
    free(server->peers);
    free(server);
}

/* Sets `own` even if it fails later. */
static int open_sockets(struct pt_server *server, struct pt_error *error)
{
    int pair[2] = {-1, -1};
    server->epoll = epoll_create1(EPOLL_CLOEXEC);
    bool done = server->epoll >= 0 && watch_socket(server, server->listener, LISTENER) == 0 &&
                socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0 &&
                add_peer(server, pair[0]) == 0;
    server->own = pair[1];
    if (!done)
        return pt_fail(error, "cannot open the store's sockets: %s; check `ulimit -n`",
                       strerror(errno));
    return 0;
}

static struct pt_server *start_thread(const struct pt_server *draft, struct pt_error *error)
{
    struct pt_server *server = malloc(sizeof *server);
    if (!server) {
        close(draft->listener);
        pt_membership_free(draft->membership);
        (void)pt_out_of_memory(error);
        return NULL;
    }
    *server = *draft;
    server->epoll = server->own = -1;
    if ((server->membership ? make_room(server, error) : pt_out_of_memory(error)) < 0 ||
        open_sockets(server, error) < 0 ||
        pt_thread_start(&server->thread, serve, server, error) < 0) {
        if (server->own >= 0)
            close(server->own);
        free_server(server);
        return NULL;
    }
    return server;
}

int pt_server_start(const struct pt_store_options *store, const struct pt_error *loss, int listener,
                    struct pt_server **server, struct pt_error *error)
{
    struct pt_server draft = {.listener = listener, .membership = pt_membership_new(store, loss)};
    *server = start_thread(&draft, error);
    return *server ? (*server)->own : -1;
}

void pt_server_join(struct pt_server *server)
{
    if (!server)
        return;
    pthread_join(server->thread, NULL);
    free_server(server);
}

static int listen_within(const char *address, struct pt_ports ports, struct pt_error *error)
{
    for (int attempt = 0; attempt < pt_ports_count(ports); attempt++) {
        int fd = pt_socket_listen(address, pt_ports_candidate(ports, attempt), error);
        if (fd >= 0)
            return fd;
        if (errno != EADDRINUSE || !ports.first)
            return pt_fail(error, "cannot listen on %s: %s; check this host's network",
                           address ? address : "any address", error->message);
    }
    return pt_fail(error, "no port from %d to %d is free; try again later, or widen the range",
                   ports.first, ports.last);
}

int pt_server_open(const struct pt_server_options *options, struct pt_server **server,
                   struct pt_error *error)
{
    int listener = listen_within(options->address, options->ports, error);
    if (listener < 0)
        return -1;
    struct pt_store_options store = {.address = "the store server on", /* for messages */
                                     .port = pt_socket_port(listener),
                                     .secret = options->secret,
                                     .rank = -1,
                                     .served_by = "the store server"};
    struct pt_server draft = {.listener = listener,
                              .membership = pt_membership_new(&store, NULL),
                              .port = store.port,
                              .standalone = true,
                              .largest_part = options->largest_part,
                              .end_job = options->end_job};
    *server = start_thread(&draft, error);
    return *server ? 0 : -1;
}

int pt_server_port(const struct pt_server *server)
{
    return server->port;
}

void pt_server_close(struct pt_server *server)
{
    if (!server)
        return;
    shutdown(server->own, SHUT_RDWR); /* in case a forked child has a copy */
    close(server->own);
    pt_server_join(server);
}

enum { TEXT_SIZE = sizeof "local:65535:" + PT_SECRET_SIZE };

static const char *const kinds[] = {[PT_INVITATION_OFFERED] = "auto",
                                    [PT_INVITATION_BINDING] = "tcp",
                                    [PT_INVITATION_LOCAL] = "local"};

int pt_rendezvous_open(const struct pt_rendezvous_options *options, struct pt_server **server,
                       struct pt_error *error)
{
    char secret[PT_SECRET_SIZE], text[TEXT_SIZE];
    struct pt_server_options server_options = {.address = options->address,
                                               .ports = options->ports,
                                               .secret = secret,
                                               .largest_part = PT_LARGEST_RECORD,
                                               .end_job = options->end_step};
    if (pt_secret_make(secret, error) || pt_server_open(&server_options, server, error))
        return -1;
    snprintf(text, sizeof text, "%s:%u:%s", kinds[options->kind], (uint16_t)pt_server_port(*server),
             secret);
    if (!setenv(PT_RENDEZVOUS_VARIABLE, text, 1))
        return 0;
    pt_server_close(*server);
    *server = NULL;
    return pt_out_of_memory(error);
}

bool pt_invitation_take(struct pt_invitation *invitation)
{
    const char *value = getenv(PT_RENDEZVOUS_VARIABLE);
    char text[TEXT_SIZE], *rest = text;
    snprintf(text, sizeof text, "%s", value ? value : "");
    unsetenv(PT_RENDEZVOUS_VARIABLE);

    const char *mode = strsep(&rest, ":"), *port = strsep(&rest, ":");
    int64_t number;
    if (!rest || strlen(rest) != PT_SECRET_SIZE - 1 ||
        !pt_parse_integer(port, 1, UINT16_MAX, &number))
        return false;
    *invitation = (struct pt_invitation){.port = (int)number};
    for (int kind = 0; kind < PT_COUNT(kinds); kind++)
        if (!strcmp(mode, kinds[kind]))
            invitation->kind = kind;
    memcpy(invitation->secret, rest, PT_SECRET_SIZE);
    return true;
}
