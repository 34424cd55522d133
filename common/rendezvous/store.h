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

#include <stdbool.h>
#include <stddef.h>

#include "common/error.h"
#include "common/rendezvous/heartbeat.h"

enum {
    PT_STORE_MAX_KEY = 128,
    PT_STORE_MAX_VALUE = 4096,
    PT_STORE_MAX_SECRET = 256,
    PT_STORE_MAX_GATHERED = 256 << 20, /* bytes, of all ranks together */
    PT_STORE_MAX_KEPT = 256 << 20,     /* bytes, of all keys and values together */
    PT_STORE_MAX_WORLD = 1 << 22,
};

struct pt_store;

struct pt_store_options {
    const char *address; /* rank 0 listens on this address alone */
    int port;
    const char *secret;
    const char *node; /* this rank's, for messages */
    int rank, world;
    int timeout; /* seconds: for all ranks to arrive, and for a silent rank to count as lost */

    /*
     * Called once, from a thread of the store, when the job has failed; the main thread may be
     * stuck in a collective, so it should end the process. Every rank gets the job's first
     * failure. `report` is true on the one rank that should print it, which is called first:
     * rank 0, or if that is the one lost, the lowest survivor that can be found in a few seconds.
     * It must not call the store. In a world of one, it runs in the thread that aborts.
     */
    void (*on_failure)(const struct pt_error *failure, bool report);
    /* Called on each rank as it learns of the failure, before any is let go. May be NULL. */
    void (*on_notice)(void);
    /*
     * If a rank may never exit, because it froze, stalled or did not come, this is called first on
     * the rank that should print the failure, whose `report` is then false. May be NULL.
     */
    void (*on_hang)(const struct pt_error *failure);
    /* Called before those, when a rank is lost or the job has stalled. May be NULL. */
    pt_explainer *explain;

    /* For a store with a standalone server. These replace on_failure. */
    const char *served_by; /* who runs it, for messages */
    /*
     * Called on one rank, from a thread of the store, before the calls of any rank fail. If some
     * never came, `roll` has a part for each rank: its node, or nothing. May be NULL.
     */
    void (*report)(void *context, const struct pt_error *failure, struct pt_bytes roll);
    void *context;
};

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
