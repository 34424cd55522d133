#include "common/rendezvous/client.h"

#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/rendezvous/membership.h"
#include "common/rendezvous/server.h"
#include "common/rendezvous/system.h"

/* A rank's connection to the server. */
struct server_link {
    const struct pt_store_options *options;
    int fd;                   /* -1 if there is no connection */
    struct pt_server *server; /* if this rank runs it */
    bool refused;             /* the last call was */
    struct pt_stopwatch watch;
    struct pt_inbox inbox;
};

enum {
    PINGS_PER_TIMEOUT = 8,
    LONGEST_PING_MS = 2000,
    FIRST_PAUSE_MS = 5,
    LEAST_PATIENCE_MS = 5000,
    TURN_MS = 400, /* between the ranks' turns to stand in, or to report */
};

/* Waits for a frame, for a tick at most. */
static enum pt_inbox_state receive(struct server_link *link, struct pt_frame *frame)
{
    poll(&(struct pollfd){.fd = link->fd, .events = POLLIN}, 1, PT_TICK_MS);
    return pt_frame_receive(link->fd, &link->inbox, frame);
}

/* Also ends the server, if this rank runs it. */
static void hang_up(struct server_link *link)
{
    if (link->fd >= 0) {
        shutdown(link->fd, SHUT_RDWR); /* in case a forked child has a copy */
        close(link->fd);
    }
    link->fd = -1;
    pt_inbox_reset(&link->inbox);
    pt_server_join(link->server);
    link->server = NULL;
}

static int greet(struct server_link *link, int64_t deadline, struct pt_error *error)
{
    const struct pt_store_options *options = link->options;
    unsigned char value[PT_STORE_MAX_SECRET + PT_HELLO_TERMS];
    size_t length = strlen(options->secret);
    memcpy(value, options->secret, length);
    pt_write_number(value + length, 4, (size_t)options->world);
    pt_write_number(value + length + 4, 4, (size_t)options->timeout);
    struct pt_frame frame = {.type = PT_FRAME_HELLO,
                             .number = (uint32_t)options->rank,
                             .key = options->node,
                             .value = value,
                             .size = length + PT_HELLO_TERMS};
    pt_frame_send(link->fd, &frame);

    enum pt_inbox_state receipt;
    do
        receipt = receive(link, &frame);
    while (receipt == PT_INBOX_PENDING && pt_stopwatch_read(&link->watch) < deadline);
    if (receipt == PT_INBOX_FRAME && frame.type == PT_FRAME_WELCOME) {
        link->inbox.limit = options->served_by ? PT_STORE_MAX_GATHERED : 0;
        return 0;
    }

    hang_up(link);
    return pt_fail(error, "%s",
                   receipt == PT_INBOX_PENDING
                       ? "what listens there does not answer"
                       : "what listens there is another job, program or version of pentad");
}

/* Starts the server here, and connects to it. For `loss`, see pt_membership_new(). */
static int host_server(struct server_link *link, const struct pt_error *loss,
                       struct pt_error *error)
{
    const struct pt_store_options *options = link->options;
    int listener = pt_socket_listen(options->address, options->port, error);
    if (listener < 0)
        return pt_fail(error,
                       "rank %d on %s cannot listen on %s port %d: %s; it needs an address of its "
                       "own node and a free port",
                       options->rank, options->node, options->address, options->port,
                       error->message);
    link->fd = pt_server_start(options, loss, listener, &link->server, error);
    return link->fd < 0 ? -1 : greet(link, INT64_MAX, error);
}

static int call(struct server_link *link, int64_t deadline, struct pt_error *error)
{
    const struct pt_store_options *options = link->options;
    link->fd = pt_socket_connect(options->address, options->port, &link->watch, deadline, error);
    link->refused = link->fd < 0 && errno == ECONNREFUSED;
    /* Hanging up on a server that has just admitted us would look like our death. */
    return link->fd < 0 ? -1 : greet(link, deadline + PT_TICK_MS, error);
}

static int keep_calling(struct server_link *link, int64_t deadline, struct pt_error *error)
{
    for (int64_t pause = FIRST_PAUSE_MS; call(link, deadline, error) < 0;
         pause = pt_min(2 * pause, PT_TICK_MS)) {
        /* A standalone server listens before its ranks start, so one that refuses is gone. */
        if (pt_stopwatch_read(&link->watch) >= deadline ||
            (link->refused && link->options->served_by))
            return -1;
        poll(NULL, 0, (int)pause);
    }
    return 0;
}

/* Keeps calling the server, for as long as the timeout allows. */
static int dial(struct server_link *link, struct pt_error *error)
{
    const struct pt_store_options *options = link->options;
    int64_t patience = options->timeout * INT64_C(1000);
    /* A standalone server is there from the start. Giving up early puts the cause first. */
    if (options->served_by)
        patience = pt_min(patience, pt_max(patience / 2, LEAST_PATIENCE_MS));
    if (keep_calling(link, pt_stopwatch_read(&link->watch) + patience, error) == 0)
        return 0;
    if (options->served_by)
        return pt_fail(error,
                       "%s cannot reach %s at %s port %d (%s); if a firewall is between, open a "
                       "range of ports and name it with ports= in plugstack.conf",
                       options->node, options->served_by, options->address, options->port,
                       error->message);
    return pt_fail(error,
                   "rank 0 did not arrive within %d s: rank %d on %s cannot reach it at %s port %d "
                   "(%s); check that it starts and that no firewall is between, or raise timeout=",
                   options->timeout, options->rank, options->node, options->address, options->port,
                   error->message);
}

/* Rank 1 goes at once, then 2, then 3-4, 5-8, and so on. */
static int64_t turn_of(int rank)
{
    int64_t delay = 0;
    for (int rest = rank - 1; rest > 0; rest /= 2)
        delay += TURN_MS;
    return delay;
}

/*
 * With no witness named, nobody knows who else lives, and no message would be worse than several.
 * So a few ranks report in turn; the first to exit normally has Slurm end the rest.
 */
static bool may_report(const struct pt_store_options *options, int witness)
{
    int rank = options->rank;
    return witness ? rank == witness : (rank & (rank - 1)) == 0 || rank == options->world - 1;
}

struct pt_client {
    pthread_t thread;

    /* The thread's own, except that others send on the link while `usable` is set. */
    struct server_link link;
    int witness;
    char first_node[PT_STORE_MAX_KEY + 1]; /* rank 0's */
    bool may_hang;                         /* some other rank may never exit */

    pthread_mutex_t lock; /* for sending, and for all below */
    pthread_cond_t changed;
    bool usable;
    struct pt_heartbeat heartbeat;
    bool heartbeat_is_new;
    enum pt_frame_type request; /* the one under way, or 0 */
    size_t reply_size;
    unsigned char *reply;
    bool ended;              /* after goodbye, or after on_failure has returned */
    struct pt_error failure; /* the thread's own until then */
};

/* How a conversation with a server ended. */
enum parting { LEFT, FAILED, CLOSED, SILENT };

static void send_frame(struct pt_client *client, struct pt_frame frame)
{
    pthread_mutex_lock(&client->lock);
    pt_frame_send(client->link.fd, &frame);
    pthread_mutex_unlock(&client->lock);
}

/* Sends a PING or a NOTED. */
static void send_heartbeat(struct pt_client *client, enum pt_frame_type type)
{
    unsigned char value[PT_HEARTBEAT_MAX_VALUE];
    pthread_mutex_lock(&client->lock);
    struct pt_frame frame = client->heartbeat_is_new
                                ? pt_frame_from_heartbeat(type, &client->heartbeat, value)
                                : (struct pt_frame){.type = type};
    client->heartbeat_is_new = false;
    pt_frame_send(client->link.fd, &frame);
    pthread_mutex_unlock(&client->lock);
}

static struct pt_silence silence_allowed(struct pt_client *client)
{
    pthread_mutex_lock(&client->lock);
    uint32_t patience = client->heartbeat.patience;
    pthread_mutex_unlock(&client->lock);
    return pt_silence_allowed(client->link.options->timeout, patience);
}

/* Returns whether that was the last reply. Without memory for it, the job fails. */
static bool accept_reply(struct pt_client *client, const struct pt_frame *reply)
{
    unsigned char *value = malloc(reply->size + 1);
    if (!value) {
        struct pt_error error;
        (void)pt_out_of_memory(&error);
        send_frame(client, pt_frame_from_error(PT_FRAME_ABORT, &error));
        return false;
    }
    pthread_mutex_lock(&client->lock);
    enum pt_frame_type request = client->request;
    if (request == PT_FRAME_ARRIVE) {
        client->witness = (int)reply->number;
        snprintf(client->first_node, sizeof client->first_node, "%s", reply->key);
        client->usable = true;
    }
    free(client->reply);
    client->reply = memcpy(value, reply->value, reply->size);
    client->reply_size = reply->size;
    client->request = 0;
    pthread_cond_broadcast(&client->changed);
    pthread_mutex_unlock(&client->lock);
    return request == PT_FRAME_GOODBYE;
}

static enum parting converse(struct pt_client *client)
{
    struct server_link *link = &client->link;
    int64_t pinged_at = pt_stopwatch_read(&link->watch), owed_since = -1;
    for (;;) {
        struct pt_frame frame;
        enum pt_inbox_state receipt = receive(link, &frame);
        int64_t now = pt_stopwatch_read(&link->watch);
        if (receipt == PT_INBOX_CLOSED)
            return CLOSED;
        if (receipt == PT_INBOX_FRAME) {
            owed_since = -1;
            if (frame.type == PT_FRAME_FAILED) {
                pt_frame_to_error(&frame, &client->failure);
                return FAILED;
            }
            if (frame.type == PT_FRAME_REPLY && accept_reply(client, &frame))
                return LEFT;
        }
        /* From the first ping that is unanswered, since the limit may have shrunk meanwhile. */
        int64_t timeout = silence_allowed(client).seconds * INT64_C(1000);
        if (owed_since >= 0 && now - owed_since >= timeout && !link->server)
            return SILENT;
        if (now - pinged_at >= pt_min(timeout / PINGS_PER_TIMEOUT, LONGEST_PING_MS)) {
            send_heartbeat(client, PT_FRAME_PING);
            owed_since = owed_since < 0 ? now : owed_since;
            pinged_at = now;
        }
    }
}

/* Converses on a new link. Afterwards the link is the thread's alone. */
static enum parting attend(struct pt_client *client)
{
    uint32_t world = (uint32_t)client->link.options->world;
    send_frame(client, (struct pt_frame){.type = PT_FRAME_ARRIVE, .number = world});
    enum parting outcome = converse(client);
    pthread_mutex_lock(&client->lock);
    client->usable = false;
    pthread_mutex_unlock(&client->lock);
    return outcome;
}

/*
 * Holds the failure until the server's rank has reported it and hung up, or has been given long
 * enough: the first rank to exit may get all the others killed. Returns whether we are that rank.
 * A standalone server chooses the rank, and gives it `roll`, which lasts as long as the link.
 */
static bool await_turn(struct pt_client *client, struct pt_bytes *roll)
{
    struct server_link *link = &client->link;
    send_heartbeat(client, PT_FRAME_NOTED);
    int64_t deadline =
        pt_stopwatch_read(&link->watch) + PT_GRACE_MS + link->options->timeout * INT64_C(1000);
    while (pt_stopwatch_read(&link->watch) < deadline) {
        struct pt_frame frame;
        enum pt_inbox_state receipt = receive(link, &frame);
        if (receipt == PT_INBOX_CLOSED)
            break;
        if (receipt == PT_INBOX_FRAME && frame.type == PT_FRAME_REPORT) {
            client->may_hang |= frame.key[0] != '\0';
            if (link->options->served_by)
                *roll = (struct pt_bytes){frame.value, frame.size};
            else
                pt_frame_to_error(&frame, &client->failure);
            return true;
        }
    }
    return link->server != NULL;
}

/*
 * Without rank 0, the others still need one voice. The ranks on its node try to take over its
 * port, lowest first, and the rest call the winner. If none can, the witness reports, while the
 * others give it time to. `failure` says what became of rank 0. Returns whether we are to report.
 */
static bool go_on_without_first(struct pt_client *client, bool it_came)
{
    struct server_link *link = &client->link;
    const struct pt_store_options *options = link->options;
    bool reports = may_report(options, client->witness);
    int64_t now = pt_stopwatch_read(&link->watch);
    int64_t turn = now + turn_of(options->rank);
    int64_t give_up = PT_GRACE_MS + (reports ? turn : now + turn_of(options->world) + PT_GRACE_MS);

    struct pt_error ignored; /* the loss of rank 0 is the news, not what follows from it */
    hang_up(link);
    if (keep_calling(link, turn, &ignored) &&
        host_server(link, it_came ? &client->failure : NULL, &ignored) &&
        keep_calling(link, give_up, &ignored))
        return reports;
    struct pt_bytes roll;
    return attend(client) == FAILED ? await_turn(client, &roll) : options->rank == 1;
}

/* The other ranks' heartbeats were lost with rank 0, so this one's has to do. */
static void lose_first(struct pt_client *client, enum parting outcome)
{
    const struct pt_store_options *options = client->link.options;
    struct pt_silence allowed = silence_allowed(client);
    if (outcome == CLOSED)
        pt_error_set(&client->failure, PT_FAILED, PT_RANK_DIED, "rank", 0, client->first_node);
    else
        pt_error_set(&client->failure, PT_FAILED, PT_RANK_SILENT, "rank", 0, client->first_node,
                     allowed.seconds, allowed.name);
    pthread_mutex_lock(&client->lock);
    struct pt_heartbeat heartbeat = client->heartbeat;
    pthread_mutex_unlock(&client->lock);
    struct pt_testimony ranks[] = {
        {.node = client->first_node},
        {.rank = options->rank,
         .node = options->node,
         .report = {heartbeat.report, heartbeat.size}},
    };
    if (options->explain)
        options->explain(&(struct pt_inquiry){ranks, PT_COUNT(ranks), &ranks[0]}, &client->failure);
}

static void fail_among_ranks(struct pt_client *client, enum parting outcome, bool reached)
{
    const struct pt_store_options *options = client->link.options;
    if (options->on_notice)
        options->on_notice();
    if (reached && outcome != FAILED)
        lose_first(client, outcome);
    /* Launchers wake a stopped rank before they kill it. Rank 0 must not then name us. */
    if (reached && outcome == SILENT)
        send_frame(client, pt_frame_from_error(PT_FRAME_ABORT, &client->failure));
    client->may_hang = outcome == SILENT;
    struct pt_bytes roll;
    bool report =
        outcome == FAILED ? await_turn(client, &roll) : go_on_without_first(client, reached);
    if (report && client->may_hang && client->failure.status == PT_FAILED && options->on_hang) {
        options->on_hang(&client->failure);
        report = false;
    }
    options->on_failure(&client->failure, report);
}

/* A standalone server reports a rank that it has lost. Its own loss is rank 0's to tell. */
static void fail_at_server(struct pt_client *client, enum parting outcome, bool reached)
{
    const struct pt_store_options *options = client->link.options;
    if (reached && outcome != FAILED)
        pt_error_set(&client->failure, PT_FAILED,
                     "%s lost its connection to %s during the launch; check both and the network "
                     "between them",
                     options->node, options->served_by);
    struct pt_bytes roll = {0};
    bool report = outcome == FAILED ? await_turn(client, &roll) : options->rank == 0;
    if (report && options->report)
        options->report(options->context, &client->failure, roll);
}

static void *run(void *argument)
{
    struct pt_client *client = argument;
    struct server_link *link = &client->link;
    const struct pt_store_options *options = link->options;

    bool reached = link->fd >= 0 || dial(link, &client->failure) == 0;
    enum parting outcome = reached ? attend(client) : SILENT;
    if (outcome != LEFT && options->served_by)
        fail_at_server(client, outcome, reached);
    else if (outcome != LEFT)
        fail_among_ranks(client, outcome, reached);
    hang_up(link);

    pthread_mutex_lock(&client->lock);
    client->ended = true;
    pthread_cond_broadcast(&client->changed);
    pthread_mutex_unlock(&client->lock);
    return NULL;
}

/* Call with the lock held. */
static int await_reply(struct pt_client *client, struct pt_error *error)
{
    while (client->request && !client->ended)
        pthread_cond_wait(&client->changed, &client->lock);
    if (!client->request)
        return 0;
    *error = client->failure;
    return -1;
}

static void free_client(struct pt_client *client)
{
    hang_up(&client->link);
    pthread_cond_destroy(&client->changed);
    pthread_mutex_destroy(&client->lock);
    free(client->reply);
    free(client);
}

int pt_client_open(const struct pt_store_options *options, struct pt_client **client,
                   struct pt_error *error)
{
    struct pt_client *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return pt_out_of_memory(error);
    *fresh = (struct pt_client){.link = {.options = options, .fd = -1},
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER,
                                .request = PT_FRAME_ARRIVE};
    snprintf(fresh->first_node, sizeof fresh->first_node, "%s", options->address);
    if ((options->rank == 0 && !options->served_by && host_server(&fresh->link, NULL, error) < 0) ||
        pt_thread_start(&fresh->thread, run, fresh, error) < 0) {
        free_client(fresh);
        return -1;
    }

    pthread_mutex_lock(&fresh->lock);
    int result = await_reply(fresh, error);
    pthread_mutex_unlock(&fresh->lock);
    if (result < 0) {
        pthread_join(fresh->thread, NULL);
        free_client(fresh);
        return -1;
    }
    *client = fresh;
    return 0;
}

int pt_client_request(struct pt_client *client, const struct pt_frame *request,
                      struct pt_frame *reply, struct pt_error *error)
{
    pthread_mutex_lock(&client->lock);
    client->request = request->type;
    if (client->usable)
        pt_frame_send(client->link.fd, request);
    int result = await_reply(client, error);
    *reply = (struct pt_frame){.value = client->reply, .size = client->reply_size};
    pthread_mutex_unlock(&client->lock);
    return result;
}

void pt_client_heartbeat(struct pt_client *client, const struct pt_heartbeat *heartbeat)
{
    pthread_mutex_lock(&client->lock);
    client->heartbeat = *heartbeat;
    client->heartbeat_is_new = true;
    pthread_mutex_unlock(&client->lock);
}

void pt_client_abort(struct pt_client *client, const struct pt_error *failure)
{
    struct pt_frame frame = pt_frame_from_error(PT_FRAME_ABORT, failure);
    pthread_mutex_lock(&client->lock);
    if (client->usable)
        pt_frame_send(client->link.fd, &frame);
    while (!client->ended)
        pthread_cond_wait(&client->changed, &client->lock);
    pthread_mutex_unlock(&client->lock);
}

bool pt_client_close(struct pt_client *client)
{
    struct pt_frame reply;
    struct pt_error delivered; /* on_failure has had it */
    struct pt_frame goodbye = {.type = PT_FRAME_GOODBYE};
    bool orderly = pt_client_request(client, &goodbye, &reply, &delivered) == 0;
    pthread_join(client->thread, NULL);
    free_client(client);
    return orderly;
}
