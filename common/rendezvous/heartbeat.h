/*
 * What a rank says of its own progress. It rides on the heartbeat, so the server can tell a job
 * that has stalled from one that is slow, and the program can work out whose fault that is.
 */
#ifndef PENTAD_COMMON_RENDEZVOUS_HEARTBEAT_H
#define PENTAD_COMMON_RENDEZVOUS_HEARTBEAT_H

#include <stdint.h>

#include "common/error.h"
#include "common/rendezvous/bytes.h"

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

#endif
