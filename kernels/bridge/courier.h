/*
 * The host backend, doing one errand at a time while the caller goes on.
 *
 * A device's library may block the caller in any call, and MPI moves data only inside its own. So
 * the host backend gets a thread, which makes all its calls. If it is the rank's own backend, it
 * needs none and must not have one: it moves all its streams whenever it waits for any.
 */
#ifndef PENTAD_KERNELS_BRIDGE_COURIER_H
#define PENTAD_KERNELS_BRIDGE_COURIER_H

#include "kernels/bridge/bridge.h"

/* What the pointers name must last until the errand is finished. */
struct pt_errand {
    enum {
        PT_ERRAND_CONNECT,
        PT_ERRAND_JOIN,
        PT_ERRAND_SUM,
        PT_ERRAND_EXCHANGE,
        PT_ERRAND_DISCONNECT,
    } kind;
    const struct pt_rendezvous *rendezvous; /* to connect */
    const struct pt_membership *membership; /* to join */
    struct pt_communicator **group;         /* which a join sets */
    enum pt_stream stream;
    struct pt_tensor sum;
    const struct pt_message *messages;
    int count;
};

struct pt_courier;

int pt_courier_open(const struct pt_bridge_options *options, struct pt_courier **courier,
                    struct pt_error *error);
/* Only between errands. Takes NULL. */
void pt_courier_close(struct pt_courier *courier);

/* These two alternate. */
void pt_courier_start(struct pt_courier *courier, struct pt_errand errand);
int pt_courier_finish(struct pt_courier *courier, struct pt_error *error);

#endif
