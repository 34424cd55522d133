/*
 * Crossings: operations among ranks with different backends, which pass through host memory.
 *
 * A crossing does its work on the device through the compute stream, and returns with its last
 * request to the proxy under way. It is finished as late as may be: when it is waited for, or in
 * the way.
 */
#ifndef PENTAD_KERNELS_BRIDGE_CROSSING_H
#define PENTAD_KERNELS_BRIDGE_CROSSING_H

#include <pthread.h>
#include <semaphore.h>

#include "kernels/bridge/options.h"

/* What callers have as a pt_communicator. */
struct pt_bridge_group {
    struct pt_bridge *bridge;
    struct pt_bridge_group *next;
    struct pt_communicator *native; /* the own backend's, of its members; NULL if alone */
    struct pt_communicator *host;   /* the host's, of all members; NULL if they share a backend */
    int size, index;
    int backend; /* this rank's */
    bool widen;  /* the members' compute types differ */
    struct pt_bridge_member {
        int backend;
        int index; /* among the members of that backend */
    } * members;
    struct pt_bridge_subgroup {
        int count;
        int before;   /* how many of them have a lower index in the group than this rank */
        int *members; /* ascending */
    } subgroups[PT_MAX_BACKENDS];
    int *by_backend; /* holds the subgroups' members */
    int *rows;       /* this backend's members, and then the others; each lot ascending */
};

/* An all-gather or a reduce-scatter. */
struct pt_bridge_sweep {
    bool sums;
    struct pt_tensor whole, part; /* [members, n] and [1, n] */
    enum pt_dtype wire;
    int64_t width; /* columns in a chunk */
};

/* At most one is unfinished. */
struct pt_bridge_crossing {
    void (*deliver)(
        struct pt_bridge_crossing *); /* takes its last request's result to the device */
    struct pt_bridge_group *group;
    struct pt_event event;
    bool spreads;                 /* deliver() involves the backend's other members */
    struct pt_bridge_sweep sweep; /* or: */
    int message_count;            /* in the bridge's `asked` */
};

/* What the pointers name must last until the request is finished. */
struct pt_proxy_request {
    enum {
        PT_PROXY_CONNECT,
        PT_PROXY_JOIN,
        PT_PROXY_SUM,
        PT_PROXY_EXCHANGE,
        PT_PROXY_DISCONNECT,
    } action;
    const struct pt_rendezvous *rendezvous; /* to connect */
    const struct pt_membership *membership; /* to join */
    struct pt_communicator **group;         /* which a join sets */
    enum pt_stream stream;
    struct pt_tensor sum;
    const struct pt_message *messages;
    int count;
};

/*
 * The proxy thread: the host backend, serving one request at a time while the caller goes on.
 *
 * A device's library may block the caller in any call, and MPI moves data only inside its own. So
 * the host backend gets a thread, which makes all its calls. If it is the rank's own backend, it
 * needs none and must not have one: it moves all its streams whenever it waits for any.
 */
struct pt_proxy {
    const struct pt_backend *backend; /* the host */
    struct pt_device *device;
    bool pending; /* it has a request */
    pthread_t thread;
    sem_t started, finished;
    /* The thread has these from `started` until `finished`. */
    struct pt_proxy_request request;
    struct pt_event event;
    struct pt_error failure;
    bool closing;
};

/* The wrapper of the own backend's device. */
struct pt_bridge {
    struct pt_bridge_options own;
    struct pt_backend face;
    struct pt_device_api device_api;
    struct pt_proxy proxy;
    struct pt_error failure; /* the first; its status is PT_OK until then */

    struct pt_bridge_group *groups;
    struct pt_bridge_crossing crossing; /* without deliver(), there is none */
    uint64_t latest[PT_STREAM_COUNT];   /* events' ids */

    void *scratch; /* on the device: one chunk */
    char *staging; /* pinned, if the backend can do that */
    int64_t staging_bytes;
    /* An exchange as the caller gave it, as the proxy has it, and as the own backend does. */
    struct pt_message *asked, *posted, *native;
    int message_capacity; /* of each */
};

static inline bool pt_bridge_failed(const struct pt_bridge *bridge)
{
    return bridge->failure.status != PT_OK;
}

/* Whether the rank's own backend is the host's, and its memory therefore host memory. */
static inline bool pt_bridge_on_host(const struct pt_bridge *bridge)
{
    return bridge->own.backend == bridge->own.host;
}

/* Failures stick to the bridge, and the functions that return bool say if it has none. */

/* Makes room for that much. What was there is lost. Only between crossings. */
bool pt_bridge_reserve(struct pt_bridge *bridge, int64_t bytes, int messages);
void pt_bridge_release_staging(struct pt_bridge *bridge);
/* Waits for the compute stream. */
bool pt_bridge_drain(struct pt_bridge *bridge);

/* The proxy is closed only between requests. */
int pt_bridge_open_proxy(struct pt_bridge *bridge, struct pt_error *error);
void pt_bridge_close_proxy(struct pt_bridge *bridge);
void pt_bridge_submit(struct pt_bridge *bridge, struct pt_proxy_request request);
/* Waits for the request, if there is one. */
bool pt_bridge_complete(struct pt_bridge *bridge);

/*
 * `staged` is a row of the staging memory, in the type that travels: that of the tensor on the
 * device, or fp32. A download is followed by a drain, and then by widen(). Uploading uses it up.
 */
void pt_bridge_download(struct pt_bridge *bridge, struct pt_tensor staged, struct pt_tensor from);
void pt_bridge_widen(struct pt_tensor staged, enum pt_dtype from);
void pt_bridge_upload(struct pt_bridge *bridge, struct pt_tensor to, struct pt_tensor staged);

/* The caller's event for one of the own backend's. */
struct pt_event pt_bridge_event(struct pt_bridge *bridge, struct pt_event own);
void pt_bridge_wait(struct pt_bridge *bridge, struct pt_event event);
/* Finishes the crossing, if there is one. */
bool pt_bridge_settle(struct pt_bridge *bridge);
/* Finishes it only if the own backend could not work on this stream before that. */
bool pt_bridge_make_way(struct pt_bridge *bridge, enum pt_stream stream);
/* These bracket a crossing's start, which leaves a request under way unless it fails. */
bool pt_bridge_begin(struct pt_bridge *bridge, enum pt_stream stream);
struct pt_event pt_bridge_end(struct pt_bridge *bridge, struct pt_bridge_crossing crossing);

/* In mixed.c: the collectives of a group whose members have different backends. */
int64_t pt_bridge_scratch_bytes(const struct pt_bridge_options *options);
bool pt_bridge_reserve_sweeps(struct pt_bridge_group *group);
struct pt_event pt_bridge_sweep(struct pt_bridge_group *group, enum pt_stream stream,
                                struct pt_bridge_sweep sweep);
struct pt_event pt_bridge_all_reduce(struct pt_bridge_group *group, enum pt_stream stream,
                                     struct pt_tensor x);
struct pt_event pt_bridge_exchange(struct pt_bridge_group *group, enum pt_stream stream,
                                   const struct pt_message *messages, int count);

#endif
