/* The server's thread: it accepts connections, drops strangers and feeds the roster. */
#ifndef PENTAD_COMMON_STORE_SERVER_H
#define PENTAD_COMMON_STORE_SERVER_H

#include "common/store/store.h"

struct pt_server;

/*
 * Returns the caller's own connection, or -1. The caller greets on it like any other rank, and the
 * server runs until it is closed. For `options` and `loss`, see pt_roster_new().
 */
int pt_server_start(const struct pt_store_options *options, const struct pt_error *loss,
                    struct pt_server **server, struct pt_error *error);

/* Waits for the server to end, and frees it. Takes NULL. */
void pt_server_join(struct pt_server *server);

#endif
