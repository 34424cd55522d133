/* MPI's lifetime and communicators, and the streams that collectives run on. */
#ifndef PENTAD_KERNELS_CPU_NETWORK_H
#define PENTAD_KERNELS_CPU_NETWORK_H

#include <mpi.h>

#include "kernels/cpu/device.h"

struct pt_communicator {
    struct pt_device *device;
    MPI_Comm handle;
    int size, index;
    struct pt_communicator *next; /* the device's list */
};

int pt_cpu_connect(struct pt_device *device, const struct pt_rendezvous *rendezvous,
                   struct pt_error *error);
void pt_cpu_disconnect(struct pt_device *device);
int pt_cpu_join(struct pt_device *device, const struct pt_membership *membership,
                struct pt_communicator **communicator, struct pt_error *error);
void pt_cpu_wait(struct pt_device *device, struct pt_event event);

/*
 * An operation is a set of MPI requests between a begin and an end. A stream has one operation in
 * flight, so begin waits for the one before. On the compute stream, end waits for this one.
 * `name` is a literal, for messages. Begin returns false if the device has failed.
 */
bool pt_cpu_begin(struct pt_device *device, enum pt_stream stream, const char *name);
struct pt_event pt_cpu_end(struct pt_device *device, enum pt_stream stream);

/* Where the operation's next request goes, or NULL if the device has failed. */
MPI_Request *pt_cpu_request(struct pt_device *device, enum pt_stream stream);

/* True for MPI_SUCCESS. Any other result becomes the device's failure. */
bool pt_cpu_check(struct pt_device *device, const char *name, int result);

#endif
