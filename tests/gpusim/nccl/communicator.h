/* A communicator, and the memory through which its ranks meet. */
#ifndef PENTAD_TESTS_GPUSIM_NCCL_COMMUNICATOR_H
#define PENTAD_TESTS_GPUSIM_NCCL_COMMUNICATOR_H

#include <atomic>
#include <nccl.h>
#include <set>

#include "tests/gpusim/machine/device.h"

namespace gpusim
{

enum class Kind { all_reduce, all_gather, reduce_scatter, send, receive };

/* What both ends of a message must agree on. */
struct Signature {
    Kind kind;
    ncclDataType_t type;
    size_t count;
};

/* Messages from one rank to another, one at a time. The data stays in the sender's port. */
struct Channel {
    std::atomic<uint64_t> posted, taken;
    Signature signature;
    uint64_t offset;
};

struct Member {
    enum State { absent, arriving, present, left };

    std::atomic<State> state;
    int size;
    Address port;
    char device[128];
    uint64_t ids; /* a digest of those that it came with */

    /* No rank gets two splits ahead of another, so two offers are enough. */
    std::atomic<uint64_t> splits;
    struct Offer {
        int color, key;
        ncclUniqueId id; /* where the new communicator meets, if this rank is its first */
    } offers[2];
};

/* Shared by all ranks. The unique id is its address. */
struct Meeting {
    Member members[max_ranks];
    Channel channels[max_ranks][max_ranks]; /* [from][to] */
};

} // namespace gpusim

struct ncclComm {
    size_t number = 0; /* among those of this process, from 1 */
    int rank = 0, size = 0;
    int channels = 0;
    size_t bytes = 0; /* of device memory, for its connections */
    uint64_t id = 0;
    std::unique_ptr<gpusim::SharedFile> file;
    gpusim::Meeting *meeting = nullptr;
    std::vector<gpusim::Port *> ports; /* by rank; NULL for one that ended before we met it */

    std::vector<uint64_t> sent, received;               /* messages so far, by peer */
    std::set<std::pair<gpusim::Kind, int>> connections; /* of sends and receives, by peer */
    bool has_rings = false;                             /* the connections of its collectives */
    uint64_t operations = 0;
    gpusim::Marker last; /* the end of the latest operation */
    ncclResult_t error = ncclSuccess;
};

namespace gpusim
{

/* What ncclGetLastError() returns. */
std::string &last_nccl_message();

/* Refuses a handle that was destroyed or never created. */
ncclComm &live_communicator(ncclComm_t handle);

/* Freeing a communicator waits for the whole device: at once, or at the end of the open group. */
ncclResult_t free_resources(Device &device);

template <typename Body>
ncclResult_t nccl_call(const char *name, const Body &body)
{
    return entry_point<ncclResult_t>(name, [&](Device &device) -> ncclResult_t {
        try {
            return body(device);
        } catch (const Refusal &refusal) {
            last_nccl_message() = refusal.message;
            throw;
        }
    });
}

} // namespace gpusim

#endif
