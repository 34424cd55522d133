/*
 * The store's wire format. A frame is a header, a key and a value; numbers are big-endian.
 *
 *     'P' 'T' version:u8 type:u8 number:u32 key_size:u16 value_size:u32
 *
 * Nothing is encrypted: like the collectives beside it, the store trusts the cluster's network
 * not to eavesdrop.
 */
#ifndef PENTAD_COMMON_RENDEZVOUS_PROTOCOL_H
#define PENTAD_COMMON_RENDEZVOUS_PROTOCOL_H

#include <stddef.h>
#include <stdint.h>

#include "common/rendezvous/options.h"

enum {
    PT_FRAME_VERSION = 2,
    PT_FRAME_HEADER = 14,
    PT_FRAME_MAX = PT_FRAME_HEADER + PT_STORE_MAX_KEY + PT_STORE_MAX_VALUE, /* without parts */
    PT_HEARTBEAT_TERMS = 4, /* bytes before the report: patience:u32 */
    PT_HEARTBEAT_MAX_VALUE = PT_HEARTBEAT_TERMS + PT_HEARTBEAT_MAX_REPORT,
    PT_HELLO_TERMS = 8, /* bytes after the secret: world:u32 timeout:u32 */
};

enum pt_frame_type {
    /* From a rank. It has at most one request under way, which ends with a REPLY. */
    PT_FRAME_HELLO = 1, /* number: rank; key: node; value: secret, terms. WELCOME follows. */
    PT_FRAME_ARRIVE,    /* request; number: world. Reply's number: the witness; key: 0's node. */
    PT_FRAME_PUT,       /* request; key, value */
    PT_FRAME_GET,       /* request; key. Reply's value: what was put. */
    PT_FRAME_BARRIER,   /* request */
    PT_FRAME_GATHER,    /* request; value: a part; number: 1 for all parts as the reply's value */
    PT_FRAME_GOODBYE,   /* request, the last */
    PT_FRAME_ABORT,     /* number: status; value: message */
    PT_FRAME_NOTED,     /* this rank has the FAILED frame; otherwise as PING */
    PT_FRAME_PING,      /* carries the heartbeat, if there is a new one. An empty one comes back. */

    /* From the server. */
    PT_FRAME_WELCOME,
    PT_FRAME_REPLY,
    PT_FRAME_FAILED, /* as ABORT. Hold it until the connection closes, or REPORT comes. */
    /*
     * To one rank, once the others hold the failure. Value: the roll of ranks, or the last wording.
     * Key: not empty if a rank may never exit.
     */
    PT_FRAME_REPORT,
};

/* A view: it owns neither key nor value. */
struct pt_frame {
    enum pt_frame_type type;
    uint32_t number;
    const char *key; /* NULL is sent as "" */
    const void *value;
    size_t size;
};

/* Collects one connection's next frame. Starts zeroed. */
struct pt_inbox {
    size_t filled;
    size_t limit; /* on a value, if above PT_STORE_MAX_VALUE; raise it only for the trusted */
    unsigned char *large; /* holds such a frame */
    char key[PT_STORE_MAX_KEY + 1];
    unsigned char bytes[PT_FRAME_MAX];
};

enum pt_inbox_state {
    PT_INBOX_FRAME,
    PT_INBOX_PENDING,
    PT_INBOX_CLOSED, /* or broken, or the peer does not speak this version of the protocol */
};

/* Never blocks. The frame points into the inbox, until the next call. */
enum pt_inbox_state pt_frame_receive(int fd, struct pt_inbox *inbox, struct pt_frame *frame);

/* Frees what it holds, and leaves it as new. */
void pt_inbox_reset(struct pt_inbox *inbox);

/*
 * Cuts an overlong key. A connection that cannot take the frame is shut down, so that
 * its reader is the one place that deals with failure.
 */
void pt_frame_send(int fd, const struct pt_frame *frame);

/* An error as an ABORT or FAILED frame, and back. */
struct pt_frame pt_frame_from_error(enum pt_frame_type type, const struct pt_error *error);
void pt_frame_to_error(const struct pt_frame *frame, struct pt_error *error);

/* Likewise a heartbeat, as a PING or NOTED frame that points into `value`. False if none. */
struct pt_frame pt_frame_from_heartbeat(enum pt_frame_type type,
                                        const struct pt_heartbeat *heartbeat,
                                        unsigned char value[PT_HEARTBEAT_MAX_VALUE]);
bool pt_frame_to_heartbeat(const struct pt_frame *frame, struct pt_heartbeat *heartbeat);

/* Before a launch is over, its members have no ranks yet. */
static inline const char *pt_member_noun(const struct pt_store_options *options)
{
    return options->served_by ? "task" : "rank";
}

#endif
