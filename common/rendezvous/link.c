#include "common/rendezvous/link.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/rendezvous/server.h"

enum {
    FIRST_PAUSE_MS = 5,
    LEAST_PATIENCE_MS = 5000,
    TURN_MS = 400, /* between the ranks' turns to stand in, or to report */
};

enum pt_receipt pt_link_receive(struct pt_link *link, struct pt_frame *frame)
{
    poll(&(struct pollfd){.fd = link->fd, .events = POLLIN}, 1, PT_TICK_MS);
    return pt_frame_receive(link->fd, &link->inbox, frame);
}

void pt_link_close(struct pt_link *link)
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

static int greet(struct pt_link *link, int64_t deadline, struct pt_error *error)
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

    enum pt_receipt receipt;
    do
        receipt = pt_link_receive(link, &frame);
    while (receipt == PT_RECEIPT_PENDING && pt_stopwatch_read(&link->watch) < deadline);
    if (receipt == PT_RECEIPT_FRAME && frame.type == PT_FRAME_WELCOME) {
        link->inbox.limit = options->hub ? PT_STORE_MAX_GATHERED : 0;
        return 0;
    }

    pt_link_close(link);
    return pt_fail(error, "%s",
                   receipt == PT_RECEIPT_PENDING
                       ? "what listens there does not answer"
                       : "what listens there is another job, program or version of pentad");
}

int pt_link_host(struct pt_link *link, const struct pt_error *loss, struct pt_error *error)
{
    const struct pt_store_options *options = link->options;
    struct pt_server_options server = {.store = options, .loss = loss};
    server.listener = pt_socket_listen(options->address, options->port, error);
    if (server.listener < 0)
        return pt_fail(error,
                       "rank %d on %s cannot listen on %s port %d: %s; it needs an address of its "
                       "own node and a free port",
                       options->rank, options->node, options->address, options->port,
                       error->message);
    link->fd = pt_server_start(&server, &link->server, error);
    return link->fd < 0 ? -1 : greet(link, INT64_MAX, error);
}

static int call(struct pt_link *link, int64_t deadline, struct pt_error *error)
{
    const struct pt_store_options *options = link->options;
    link->fd = pt_socket_connect(options->address, options->port, &link->watch, deadline, error);
    link->refused = link->fd < 0 && errno == ECONNREFUSED;
    /* Hanging up on a server that has just admitted us would look like our death. */
    return link->fd < 0 ? -1 : greet(link, deadline + PT_TICK_MS, error);
}

static int keep_calling(struct pt_link *link, int64_t deadline, struct pt_error *error)
{
    for (int64_t pause = FIRST_PAUSE_MS; call(link, deadline, error) < 0;
         pause = pt_min(2 * pause, PT_TICK_MS)) {
        /* A hub listens before its ranks start, so one that refuses is gone. */
        if (pt_stopwatch_read(&link->watch) >= deadline || (link->refused && link->options->hub))
            return -1;
        poll(NULL, 0, (int)pause);
    }
    return 0;
}

int pt_link_dial(struct pt_link *link, struct pt_error *error)
{
    const struct pt_store_options *options = link->options;
    int64_t patience = options->timeout * INT64_C(1000);
    /* A hub is there from the start. Giving up on it early puts the cause before its effects. */
    if (options->hub)
        patience = pt_min(patience, pt_max(patience / 2, LEAST_PATIENCE_MS));
    if (keep_calling(link, pt_stopwatch_read(&link->watch) + patience, error) == 0)
        return 0;
    if (options->hub)
        return pt_fail(error,
                       "%s cannot reach %s at %s port %d (%s); if a firewall is between, open a "
                       "range of ports and name it with ports= in plugstack.conf",
                       options->node, options->hub, options->address, options->port,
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

enum pt_succession pt_link_succeed(struct pt_link *link, const struct pt_error *loss, int witness)
{
    const struct pt_store_options *options = link->options;
    bool reports = may_report(options, witness);
    int64_t now = pt_stopwatch_read(&link->watch);
    int64_t turn = now + turn_of(options->rank);
    int64_t give_up = PT_GRACE_MS + (reports ? turn : now + turn_of(options->world) + PT_GRACE_MS);

    struct pt_error ignored; /* the loss of rank 0 is the news, not what follows from it */
    pt_link_close(link);
    if (keep_calling(link, turn, &ignored) == 0 || pt_link_host(link, loss, &ignored) == 0 ||
        keep_calling(link, give_up, &ignored) == 0)
        return PT_SUCCESSION_CONNECTED;
    return reports ? PT_SUCCESSION_REPORT : PT_SUCCESSION_SILENT;
}
