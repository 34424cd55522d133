/* What the bridge's files share. */
#ifndef PENTAD_KERNELS_BRIDGE_STATE_H
#define PENTAD_KERNELS_BRIDGE_STATE_H

#include "kernels/bridge/courier.h"

/* What callers have as a pt_communicator. */
struct pt_bridge_group {
    struct pt_bridge *bridge;
    struct pt_bridge_group *next;
    struct pt_communicator *near; /* the own backend's, of this kind's members; NULL if alone */
    struct pt_communicator *far;  /* the host's, of all members; NULL if they are of one kind */
    int size, index;
    int kind;   /* this rank's */
    bool widen; /* the members' compute types differ */
    struct pt_bridge_member {
        int kind;
        int index; /* among the members of that kind */
    } * members;
    struct pt_bridge_team {
        int count;
        int before;   /* how many of them have a lower index in the group than this rank */
        int *members; /* ascending */
    } teams[PT_MAX_KINDS];
    int *by_kind; /* holds the teams' members */
    int *rows;    /* this kind's members, and then the others; each lot ascending */
};

/* An all-gather or a reduce-scatter. */
struct pt_bridge_sweep {
    bool sums;
    struct pt_tensor whole, part; /* [members, n] and [1, n] */
    enum pt_dtype wire;
    int64_t width; /* columns in a chunk */
};

/* An operation that crosses kinds. At most one is unfinished, with its last errand under way. */
struct pt_crossing {
    void (*deliver)(struct pt_crossing *); /* takes that errand's result to the device */
    struct pt_bridge_group *group;
    struct pt_event event;
    bool spreads;                 /* deliver() involves the kind's other members */
    struct pt_bridge_sweep sweep; /* or: */
    int message_count;            /* in the bridge's `asked` */
};

/* What callers have as a pt_device. */
struct pt_bridge {
    struct pt_bridge_options own;
    struct pt_backend face;
    struct pt_device_api device_api;
    struct pt_courier *courier;
    bool on_errand;
    struct pt_error failure; /* the first; its status is PT_OK until then */

    struct pt_bridge_group *groups;
    struct pt_crossing crossing;      /* without deliver(), there is none */
    uint64_t latest[PT_STREAM_COUNT]; /* tickets */

    void *scratch; /* on the device: one chunk */
    char *staging; /* pinned, if the backend can do that */
    int64_t staging_bytes;
    /* An exchange as the caller gave it, as the courier has it, and as the own backend does. */
    struct pt_message *asked, *posted, *near;
    int message_capacity; /* of each */
};

static inline struct pt_bridge *pt_bridge_of(struct pt_device *device)
{
    return (struct pt_bridge *)device;
}

static inline bool pt_bridge_failed(const struct pt_bridge *bridge)
{
    return bridge->failure.status != PT_OK;
}

/* Whether the rank's own backend is the host's, and its memory therefore host memory. */
static inline bool pt_bridge_on_host(const struct pt_bridge *bridge)
{
    return bridge->own.backend == bridge->own.host;
}

extern const struct pt_compute_api pt_bridge_compute_api;
extern const struct pt_library_api pt_bridge_library_api;
extern const struct pt_collective_api pt_bridge_collective_api;

/* staging.c. Failures stick to the bridge, and the functions that return bool say if it has none.
 */

/* Makes room for that much. What was there is lost. Only between crossings. */
bool pt_bridge_reserve(struct pt_bridge *bridge, int64_t bytes, int messages);
void pt_bridge_release_staging(struct pt_bridge *bridge);
/* Waits for the compute stream. */
bool pt_bridge_drain(struct pt_bridge *bridge);
void pt_bridge_start_errand(struct pt_bridge *bridge, struct pt_errand errand);
/* Waits for the errand, if there is one. */
bool pt_bridge_finish_errand(struct pt_bridge *bridge);

/*
 * `staged` is a row of the staging memory, in the type that travels: that of the tensor on the
 * device, or fp32. A download is followed by a drain, and then by widen(). Uploading uses it up.
 */
void pt_bridge_download(struct pt_bridge *bridge, struct pt_tensor staged, struct pt_tensor from);
void pt_bridge_widen(struct pt_tensor staged, enum pt_dtype from);
void pt_bridge_upload(struct pt_bridge *bridge, struct pt_tensor to, struct pt_tensor staged);

/* crossing.c */

/* The caller's event for one of the own backend's. */
struct pt_event pt_bridge_event(struct pt_bridge *bridge, struct pt_event own);
void pt_bridge_wait(struct pt_bridge *bridge, struct pt_event event);
/* Finishes the crossing, if there is one. */
bool pt_bridge_settle(struct pt_bridge *bridge);
/* Finishes it only if the own backend could not work on this stream before that. */
bool pt_bridge_make_way(struct pt_bridge *bridge, enum pt_stream stream);
/* These bracket a crossing's start, which leaves an errand under way unless it fails. */
bool pt_bridge_begin(struct pt_bridge *bridge, enum pt_stream stream);
struct pt_event pt_bridge_end(struct pt_bridge *bridge, struct pt_crossing crossing);

/* group.c */

int pt_bridge_join(struct pt_device *device, const struct pt_membership *membership,
                   struct pt_communicator **communicator, struct pt_error *error);
void pt_bridge_free_groups(struct pt_bridge *bridge);

/* sweep.c, sum.c and exchange.c: the collectives of a group with several kinds. */

int64_t pt_bridge_scratch_bytes(const struct pt_bridge_options *options);
bool pt_bridge_reserve_sweeps(struct pt_bridge_group *group);
struct pt_event pt_bridge_sweep(struct pt_bridge_group *group, enum pt_stream stream,
                                struct pt_bridge_sweep sweep);
struct pt_event pt_bridge_all_reduce(struct pt_bridge_group *group, enum pt_stream stream,
                                     struct pt_tensor x);
struct pt_event pt_bridge_exchange(struct pt_bridge_group *group, enum pt_stream stream,
                                   const struct pt_message *messages, int count);

#endif
