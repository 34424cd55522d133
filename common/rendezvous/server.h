/* The server's thread: it accepts connections, drops strangers and feeds the roster. */
#ifndef PENTAD_COMMON_RENDEZVOUS_SERVER_H
#define PENTAD_COMMON_RENDEZVOUS_SERVER_H

#include "common/rendezvous/store.h"

struct pt_server;

struct pt_server_options {
    const struct pt_store_options *store; /* this and `loss` are as for pt_roster_new() */
    const struct pt_error *loss;
    int listener;        /* the server's from now on, even if it does not start */
    size_t largest_part; /* these two are a hub's */
    void (*end_job)(void);
};

/*
 * Returns the caller's own connection, or -1. The server runs until it is closed, at the longest.
 * Unless it is a hub, the caller greets on it like any other rank.
 */
int pt_server_start(const struct pt_server_options *options, struct pt_server **server,
                    struct pt_error *error);

/* Waits for the server to end, and frees it. Takes NULL. */
void pt_server_join(struct pt_server *server);

#endif
