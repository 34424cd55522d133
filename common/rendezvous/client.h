/* Each rank's background thread: it keeps the heartbeat, takes replies and acts on failure. */
#ifndef PENTAD_COMMON_RENDEZVOUS_CLIENT_H
#define PENTAD_COMMON_RENDEZVOUS_CLIENT_H

#include "common/rendezvous/protocol.h"

struct pt_client;

/* Returns once every rank has arrived. `options` must outlive the client. */
int pt_client_open(const struct pt_store_options *options, struct pt_client **client,
                   struct pt_error *error);

/*
 * Sends a request and waits for its reply, whose value stays valid until the next request.
 * Fails only with the job, and only after on_failure has returned.
 */
int pt_client_request(struct pt_client *client, const struct pt_frame *request,
                      struct pt_frame *reply, struct pt_error *error);

/* These two may be called during another thread's request. */
void pt_client_heartbeat(struct pt_client *client, const struct pt_heartbeat *heartbeat);
void pt_client_abort(struct pt_client *client, const struct pt_error *failure);

/* Returns false if the job has failed. */
bool pt_client_close(struct pt_client *client);

#endif
