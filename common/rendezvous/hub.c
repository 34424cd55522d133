#include "common/rendezvous/hub.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/rendezvous/server.h"
#include "common/rendezvous/system.h"

struct pt_hub {
    struct pt_store_options options;
    struct pt_server *server;
    int own; /* the server runs until this is closed */
    char secret[];
};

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

int pt_hub_open(const struct pt_hub_options *options, struct pt_hub **hub, struct pt_error *error)
{
    size_t secret_size = strlen(options->secret) + 1;
    struct pt_hub *fresh = calloc(1, sizeof *fresh + secret_size);
    if (!fresh)
        return pt_out_of_memory(error);
    memcpy(fresh->secret, options->secret, secret_size);

    fresh->own = -1;
    int listener = listen_within(options->address, options->ports, error);
    if (listener >= 0) {
        fresh->options = (struct pt_store_options){.address = "the hub on", /* for messages */
                                                   .port = pt_socket_port(listener),
                                                   .secret = fresh->secret,
                                                   .rank = -1,
                                                   .hub = "the hub"};
        struct pt_server_options server = {.store = &fresh->options,
                                           .listener = listener,
                                           .largest_part = options->largest_part,
                                           .end_job = options->end_job};
        fresh->own = pt_server_start(&server, &fresh->server, error);
    }
    if (fresh->own < 0) {
        free(fresh);
        return -1;
    }
    *hub = fresh;
    return 0;
}

int pt_hub_port(const struct pt_hub *hub)
{
    return hub->options.port;
}

void pt_hub_close(struct pt_hub *hub)
{
    if (!hub)
        return;
    shutdown(hub->own, SHUT_RDWR); /* in case a forked child has a copy */
    close(hub->own);
    pt_server_join(hub->server);
    free(hub);
}
