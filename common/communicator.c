/* The sizes are those of NCCL's default buffers, from its sources (2.28). */
#include "common/communicator.h"

#include "common/arithmetic.h"

/* For each channel, in MiB. */
enum {
    NVLINK_SEND = 2,
    NVLINK_RECEIVE = 10,
    NVLINK_PEER = NVLINK_SEND + NVLINK_RECEIVE,
    NETWORK_PEER = 18, /* both ways, with GPUDirect RDMA */
    NVLS_MEMBER = 2,
};

enum { NVLINK_DOMAIN = 8, NVLS_CHANNELS = 16, NETWORK_CHANNELS = 4 };

bool pt_usage_sends(enum pt_usage usage, int size, int from, int to)
{
    switch (usage) {
    case PT_USAGE_ALL_TO_ALL:
        return true;
    case PT_USAGE_RING:
        return to == (from + 1) % size;
    case PT_USAGE_CHAIN:
        return to == from + 1 || from == to + 1;
    case PT_USAGE_CLOSED_CHAIN:
        return to == (from + 1) % size || from == (to + 1) % size;
    case PT_USAGE_OVERLAPPED:
    case PT_USAGE_SMALL:
        break;
    }
    return false;
}

/* 32 is all that NCCL takes by itself. What runs beside computation leaves it more of the SMs. */
int pt_usage_channels(enum pt_usage usage)
{
    static const int channels[] = {
        [PT_USAGE_ALL_TO_ALL] = 32,  [PT_USAGE_RING] = 8,        [PT_USAGE_CHAIN] = 8,
        [PT_USAGE_CLOSED_CHAIN] = 8, [PT_USAGE_OVERLAPPED] = 16, [PT_USAGE_SMALL] = 1,
    };
    return channels[usage];
}

/* Rings and trees connect a member's two neighbours, and NVLS buffers the whole domain. */
static int64_t collectives_on_nvlink(int channels, int size)
{
    int64_t neighbours = pt_min(size - 1, 2), switched = size > 2 ? pt_min(size, NVLINK_DOMAIN) : 0;
    return channels * neighbours * NVLINK_PEER +
           pt_min(channels, NVLS_CHANNELS) * switched * NVLS_MEMBER;
}

/* With one member on each node, PAT connects those at every power of two, ahead and behind. */
static int64_t collectives_on_network(int channels, int size)
{
    int64_t peers = 2; /* a tree's */
    for (int64_t distance = 1; distance < size; distance *= 2)
        peers += 2;
    return pt_min(channels, NETWORK_CHANNELS) * pt_min(peers, size - 1) * NETWORK_PEER;
}

/* Peers beyond the domain share their buffers, and make NCCL give the others fewer channels. */
static int64_t sends_and_receives(enum pt_usage usage, int size, int index)
{
    int64_t sends = 0, receives = 0;
    /* Outside an all-to-all, only the two neighbours can be peers. */
    int near = usage == PT_USAGE_ALL_TO_ALL ? NVLINK_DOMAIN : 1;
    for (int step = 1; step < size; step = step == near && step < size - 1 ? size - 1 : step + 1) {
        sends += pt_usage_sends(usage, size, index, (index + step) % size);
        receives += pt_usage_sends(usage, size, (index + step) % size, index);
    }
    return pt_usage_channels(usage) * (pt_min(sends, NVLINK_DOMAIN - 1) * NVLINK_SEND +
                                       pt_min(receives, NVLINK_DOMAIN - 1) * NVLINK_RECEIVE);
}

int64_t pt_communicator_bytes(enum pt_usage usage, int size, int index)
{
    int channels = pt_usage_channels(usage);
    int64_t collectives =
        pt_max(collectives_on_nvlink(channels, size), collectives_on_network(channels, size));
    return (collectives + sends_and_receives(usage, size, index)) << 20;
}
