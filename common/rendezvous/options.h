/* What a program gives the store, and the limits that its client and server share. */
#ifndef PENTAD_COMMON_RENDEZVOUS_OPTIONS_H
#define PENTAD_COMMON_RENDEZVOUS_OPTIONS_H

#include "common/rendezvous/bytes.h"

/*
 * What a rank says of its own progress. It rides on the heartbeat, so the server can tell a job
 * that has stalled from one that is slow, and the program can work out whose fault that is.
 */
enum { PT_HEARTBEAT_MAX_REPORT = 256 };

struct pt_heartbeat {
    uint32_t progress; /* any number that changes when the rank gets on with its work */
    /*
     * Seconds. The job fails when no rank has made progress for the longest patience among them,
     * or one has been silent for that long. With 0 on all, there is no such deadline.
     */
    uint32_t patience;
    uint32_t size;
    unsigned char report[PT_HEARTBEAT_MAX_REPORT]; /* the program's own */
};

/* The last that is known of one rank. */
struct pt_testimony {
    const char *node;
    struct pt_bytes report; /* empty if it never gave one */
    int rank;
    bool stale;  /* its heart beats, but it has stopped renewing the report */
    bool asking; /* one of its threads waits in the store for the other ranks */
};

struct pt_inquiry {
    const struct pt_testimony *ranks; /* after a stall, all of them in order */
    int count;
    const struct pt_testimony *lost; /* the one that died or fell silent; NULL after a stall */
};

/* Adds to the message of `failure`, which says what happened, where it did and what to do. */
typedef void pt_explainer(const struct pt_inquiry *inquiry, struct pt_error *failure);

enum {
    PT_STORE_MAX_KEY = 128,
    PT_STORE_MAX_VALUE = 4096,
    PT_STORE_MAX_SECRET = 256,
    PT_STORE_MAX_GATHERED = 256 << 20, /* bytes, of all ranks together */
    PT_STORE_MAX_KEPT = 256 << 20,     /* bytes, of all keys and values together */
    PT_STORE_MAX_WORLD = 1 << 22,
};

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

#endif
