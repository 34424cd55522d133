/* The store server's thread: it accepts connections, drops strangers and feeds the membership. */
#ifndef PENTAD_COMMON_RENDEZVOUS_SERVER_H
#define PENTAD_COMMON_RENDEZVOUS_SERVER_H

#include "common/ports.h"
#include "common/rendezvous/store.h"

struct pt_server;

/*
 * In a rank, which then greets like any other on the connection that this returns; or -1. The
 * server runs until that is closed, at the longest. `store` and `loss` are as for
 * pt_membership_new(). The listener is the server's from now on, even if it does not start.
 */
int pt_server_start(const struct pt_store_options *store, const struct pt_error *loss, int listener,
                    struct pt_server **server, struct pt_error *error);

/* Waits for such a server to end, and frees it. Takes NULL. */
void pt_server_join(struct pt_server *server);

/*
 * A standalone server is none of its ranks. It has its port before they start, so they need not
 * agree on one, and nothing else can be listening where they send the secret. The first to come
 * says how many they are and how long to wait, which counts from then. Since it outlives any of
 * them, it can always name the one that is missing.
 */
struct pt_server_options {
    const char *address; /* NULL for all of this host's */
    struct pt_ports ports;
    const char *secret;
    size_t largest_part; /* that a rank may give to pt_store_gather */

    /*
     * Called from the server's thread if the job has failed, and the server is still open a few
     * seconds after the report. It should end the ranks that hang or never came. May be NULL.
     */
    void (*end_job)(void);
};

/* Starts one, for one job. */
int pt_server_open(const struct pt_server_options *options, struct pt_server **server,
                   struct pt_error *error);

int pt_server_port(const struct pt_server *server);

/* At once, whoever is still connected. Takes NULL. */
void pt_server_close(struct pt_server *server);

#endif
