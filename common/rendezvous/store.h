/*
 * The control channel: a small TCP key-value store that rank 0 serves from a thread, apart from
 * the collectives. It admits only those who know the step's secret. It also watches the ranks, so
 * that one that fails, dies, freezes, stalls or never comes ends them all, with one message.
 *
 * A launch has no rank 0 yet, so there a standalone server takes its place: see server.h.
 *
 * One thread at a time may put, get, gather or wait at the barrier; any may abort or give the
 * heartbeat. If on_failure returns, these fail from then on with the job's failure, which has been
 * reported already.
 */
#ifndef PENTAD_COMMON_RENDEZVOUS_STORE_H
#define PENTAD_COMMON_RENDEZVOUS_STORE_H

#include "common/rendezvous/options.h"

struct pt_store;

/* Returns once every rank has arrived. If one does not, on_failure is called. */
int pt_store_open(const struct pt_store_options *options, struct pt_store **store,
                  struct pt_error *error);

/* Leaves once every rank has called this. False if the job has failed instead. Takes NULL. */
bool pt_store_close(struct pt_store *store);

int pt_store_put(struct pt_store *store, const char *key, const void *value, size_t size,
                 struct pt_error *error);

/* Waits for the key for as long as all ranks live. Its value must have this size. */
int pt_store_get(struct pt_store *store, const char *key, void *value, size_t size,
                 struct pt_error *error);

/* Waits for all ranks, for as long as they live. */
int pt_store_barrier(struct pt_store *store, struct pt_error *error);

/*
 * Only with a standalone server. A barrier, after which the ranks that pass `all` have the part of
 * each rank there, until their next call. The job fails if a rank keeps the others waiting for the
 * timeout.
 */
int pt_store_gather(struct pt_store *store, struct pt_bytes mine, struct pt_bytes *all,
                    struct pt_error *error);

/*
 * Renews what the next heartbeat says of this rank; it waits for no other. Call it about once a
 * tick, from one thread. In a world of one, that is the thread in which a stall ends the job.
 */
void pt_store_heartbeat(struct pt_store *store, const struct pt_heartbeat *heartbeat);

/*
 * Fails the job with this error, unless it has failed already. Returns only after on_failure has.
 * If the error is PT_FAILED, the message gains the rank and node that it came from.
 */
void pt_store_abort(struct pt_store *store, const struct pt_error *failure);

#endif
