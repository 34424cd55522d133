/*
 * What the server knows of the job: who is there, who waits for what, and the first failure.
 * It answers on the ranks' sockets, but leaves reading and closing them to the server.
 */
#ifndef PENTAD_COMMON_RENDEZVOUS_MEMBERSHIP_H
#define PENTAD_COMMON_RENDEZVOUS_MEMBERSHIP_H

#include <stdbool.h>
#include <stdint.h>

#include "common/rendezvous/protocol.h"

/* Said of any rank by the server, and of rank 0 by the others. For noun, rank and node. */
#define PT_RANK_DIED                                                                               \
    "%s %d on %s died or was killed; look for a crash or a lack of memory on that node"
/* And then for seconds, and the name of the limit. */
#define PT_RANK_SILENT                                                                             \
    "%s %d on %s has been silent for %d s; check that node and its network, or raise %s"
#define PT_JOB_STALLED "the job has made no progress for %d s"

/* How long a rank may be silent: the store's timeout, or the heartbeats' patience if less. */
struct pt_silence {
    int seconds;
    const char *name; /* as the user sets it */
};

static inline struct pt_silence pt_silence_allowed(int timeout, uint32_t patience)
{
    return patience && patience < (uint32_t)timeout
               ? (struct pt_silence){(int)patience, "--stall-timeout"}
               : (struct pt_silence){timeout, "timeout="};
}

struct pt_store_membership;

/*
 * Times are in milliseconds since it was made. If `options->rank` is not 0, that rank
 * stands in for rank 0, only to end the job: with `loss`, or if that is NULL by naming the absent.
 * A standalone server has no rank, and takes the world and the timeout from the first that it
 * admits. It copies the secret, and borrows the other strings. Returns NULL if out of memory.
 */
struct pt_store_membership *pt_membership_new(const struct pt_store_options *options,
                                              const struct pt_error *loss);
void pt_membership_free(struct pt_store_membership *job);

enum {
    PT_MEMBER_STRANGER = -1, /* close the connection */
    PT_MEMBER_IMPOSTOR = -2, /* one of ours with a wrong rank: it holds the failure like the rest */
};

/* Takes a connection's first frame. Returns its rank, or one of the above. */
int pt_membership_admit(struct pt_store_membership *job, int fd, const struct pt_frame *hello,
                        int64_t now);

void pt_membership_handle(struct pt_store_membership *job, int rank, const struct pt_frame *frame,
                          int64_t now);

/* The rank's connection has closed. */
void pt_membership_lose(struct pt_store_membership *job, int rank, int64_t now);

/* Acts on deadlines. Call it after each batch of events, and at least once a tick. */
void pt_membership_advance(struct pt_store_membership *job, int64_t now);

void pt_membership_fail(struct pt_store_membership *job, const struct pt_error *failure);

int pt_membership_world(const struct pt_store_membership *job); /* 0 until it is known */
bool pt_membership_has_failed(const struct pt_store_membership *job);
bool pt_membership_expects_more(const struct pt_store_membership *job);
bool pt_membership_is_over(const struct pt_store_membership *job);

#endif
