/*
 * What a communicator is used for. That settles which peers it connects, and how much device
 * memory NCCL takes for it.
 */
#ifndef PENTAD_COMMON_COMMUNICATOR_H
#define PENTAD_COMMON_COMMUNICATOR_H

#include <stdbool.h>
#include <stdint.h>

/* All of them allow collectives. The first four allow sends and receives too. */
enum pt_usage {
    PT_USAGE_ALL_TO_ALL,
    PT_USAGE_RING,         /* to the next member, and from the last to the first */
    PT_USAGE_CHAIN,        /* both ways between neighbours */
    PT_USAGE_CLOSED_CHAIN, /* and between the last and the first */
    PT_USAGE_OVERLAPPED,   /* large collectives beside computation */
    PT_USAGE_SMALL,        /* collectives whose time is all latency */
};

/* Whether member `from` may send to member `to`, in a group of `size`. */
bool pt_usage_sends(enum pt_usage usage, int size, int from, int to);

/* The most NCCL channels. Each has a thread block, and buffers of its own for every peer. */
int pt_usage_channels(enum pt_usage usage);

/* NCCL's device memory on member `index`: an upper estimate, for NVLink domains of 8 GPUs. */
int64_t pt_communicator_bytes(enum pt_usage usage, int size, int index);

#endif
