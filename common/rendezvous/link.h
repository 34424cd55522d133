/* A rank's connection to the server: making it, and finding another if rank 0 is gone. */
#ifndef PENTAD_COMMON_RENDEZVOUS_LINK_H
#define PENTAD_COMMON_RENDEZVOUS_LINK_H

#include <stdbool.h>

#include "common/rendezvous/protocol.h"
#include "common/rendezvous/system.h"

struct pt_link {
    const struct pt_store_options *options;
    int fd;                   /* -1 if there is no connection */
    struct pt_server *server; /* if this rank runs it */
    bool refused;             /* the last call was */
    struct pt_stopwatch watch;
    struct pt_inbox inbox;
};

/* Starts the server here, and connects to it. For `loss`, see pt_roster_new(). */
int pt_link_host(struct pt_link *link, const struct pt_error *loss, struct pt_error *error);

/* Keeps calling rank 0 or the hub, for as long as the timeout allows. */
int pt_link_dial(struct pt_link *link, struct pt_error *error);

enum pt_succession {
    PT_SUCCESSION_CONNECTED, /* to a stand-in for rank 0, perhaps ourselves */
    PT_SUCCESSION_REPORT,    /* there is none, and it falls to this rank to report */
    PT_SUCCESSION_SILENT,    /* there is none, and another rank has had time to report */
};

/*
 * Without rank 0, the others still need one voice. The ranks on its node try to take over its
 * port, lowest first, and the rest call the winner. If none can, `witness` reports. `loss` is
 * NULL if rank 0 never came, and `witness` is 0 if it did not get to name one.
 */
enum pt_succession pt_link_succeed(struct pt_link *link, const struct pt_error *loss, int witness);

/* Waits for a frame, for a tick at most. */
enum pt_receipt pt_link_receive(struct pt_link *link, struct pt_frame *frame);

/* Also ends the server, if this rank runs it. */
void pt_link_close(struct pt_link *link);

#endif
