/* Collectives over one group of ranks. A group of one costs nothing and needs no library. */
#ifndef PENTAD_WORKER_PARALLEL_GROUP_H
#define PENTAD_WORKER_PARALLEL_GROUP_H

#include "worker/parallel/engine.h"
#include "worker/parallel/progress.h"

struct pt_group {
    const struct pt_engine *engine;
    struct pt_communicator *communicator; /* NULL in a group of one */
    enum pt_stream stream;
    enum pt_lane lane;
    int size, index;
    int first; /* the rank of member 0 */
    /* Counts the bytes that this rank sends, as ring algorithms do. May be NULL. */
    int64_t *sent;
};

/* kernels/collective.h gives the meaning of each. */
struct pt_event pt_all_reduce(const struct pt_group *group, struct pt_tensor x);
struct pt_event pt_all_gather(const struct pt_group *group, struct pt_tensor whole,
                              struct pt_tensor part);
struct pt_event pt_reduce_scatter(const struct pt_group *group, struct pt_tensor part,
                                  struct pt_tensor whole);
/* Also takes no messages at all. */
struct pt_event pt_exchange(const struct pt_group *group, const struct pt_message *messages,
                            int count);
void pt_wait(const struct pt_engine *engine, struct pt_event event);
/*
 * Waits for the latest event of the group's stream, and brings its result to the host. `host` is
 * from pt_engine_allocate_host(). A backend that can goes on computing meanwhile.
 */
int pt_fetch_result(const struct pt_group *group, struct pt_event event, void *host,
                    struct pt_tensor from, struct pt_error *error);

/* Returns once all members have called it. `spare` is an fp32 element that it may overwrite. */
int pt_barrier(const struct pt_group *group, struct pt_tensor spare, struct pt_error *error);

#endif
