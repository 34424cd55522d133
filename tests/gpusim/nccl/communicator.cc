/* NCCL: the life of a communicator. */
#include "tests/gpusim/nccl/communicator.h"

#include <cstdio>
#include <cstring>
#include <set>

#include "tests/gpusim/nccl/connections.h"
#include "tests/gpusim/nccl/environment.h"

using namespace gpusim;

namespace
{

struct Registry {
    /* Meetings that this process made and that are not yet full: an id dies with its maker. */
    std::map<uint64_t, std::unique_ptr<SharedFile>> hosted;
    std::set<ncclComm_t> live;
    /* Never freed, since tasks refer to them, and so that a stale handle stays recognisable. */
    std::deque<ncclComm> communicators;
    std::string message;
};

Registry &registry()
{
    static auto *const instance = new Registry;
    return *instance;
}

void ring_members(Device &device, const ncclComm &comm)
{
    for (const Member &member : comm.meeting->members)
        if (member.state == Member::present)
            if (Port *port = device.ports.find(member.port))
                port->ring();
}

void arrive(Device &device, ncclComm &comm, const ncclUniqueId &id)
{
    Address address;
    memcpy(&address, id.internal, sizeof address);
    comm.id = address.inode;
    comm.file = SharedFile::open(address, sizeof(Meeting));
    if (!comm.file)
        refuse(ncclSystemError, "the unique id is invalid or used up, or its maker has ended");
    comm.meeting = static_cast<Meeting *>(comm.file->data());

    Member &own = comm.meeting->members[comm.rank];
    Member::State absent = Member::absent;
    if (!own.state.compare_exchange_strong(absent, Member::arriving))
        refuse(ncclInvalidUsage, "two processes claim to be rank %d", comm.rank);
    own.size = comm.size;
    own.port = device.ports.own().address();
    snprintf(own.device, sizeof own.device, "%s", device.settings.devices[device.ordinal].c_str());
    own.state = Member::present;
    ring_members(device, comm);
}

/* False if that rank has not arrived. */
bool check_member(const ncclComm &comm, int rank)
{
    const Member &member = comm.meeting->members[rank], &own = comm.meeting->members[comm.rank];
    if (member.state < Member::present)
        return false;
    if (member.size != comm.size)
        refuse(ncclInvalidUsage, "rank %d expects %d ranks, but rank %d expects %d", comm.rank,
               comm.size, rank, member.size);
    if (rank != comm.rank && strcmp(member.device, own.device) == 0)
        refuse(ncclInvalidUsage, "duplicate GPU: ranks %d and %d both use %s", comm.rank, rank,
               own.device);
    return true;
}

/* A rank that arrived and has since ended or failed, or -1. */
int find_gone_member(Device &device, const ncclComm &comm)
{
    for (int rank = 0; rank < comm.size; rank++) {
        const Member &member = comm.meeting->members[rank];
        if (member.state < Member::present)
            continue;
        if (const Port *port = device.ports.find(member.port); !port || port->gone())
            return rank;
    }
    return -1;
}

void await_members(Device &device, ncclComm &comm)
{
    for (;;) {
        uint32_t seen = device.ports.own().rings();
        /* Before counting, because a quicker rank may see all arrive and then end. */
        int gone = find_gone_member(device, comm);
        int arrived = 0;
        for (int rank = 0; rank < max_ranks; rank++)
            arrived += check_member(comm, rank);
        if (arrived == comm.size)
            break;
        if (gone >= 0)
            refuse(ncclRemoteError, "rank %d has ended or failed", gone);
        device.sleep(seen);
    }
    for (int rank = 0; rank < comm.size; rank++)
        comm.ports.push_back(device.ports.find(comm.meeting->members[rank].port));
    comm.sent.resize(comm.size);
    comm.received.resize(comm.size);
    registry().hosted.erase(comm.id);
}

void leave(Device &device, ncclComm &comm)
{
    comm.meeting->members[comm.rank].state = Member::left;
    ring_members(device, comm);
    registry().live.erase(&comm);
    close_connections(comm);
}

/* Of the settings, only the bound on channels is simulated. */
int read_channels(const ncclConfig_t *config)
{
    const ncclConfig_t unset = NCCL_CONFIG_INITIALIZER;
    if (!config)
        return default_channels;
    if (config->magic != unset.magic)
        refuse(ncclInvalidArgument, "the config does not come from NCCL_CONFIG_INITIALIZER");
    if (config->blocking != unset.blocking || config->minCTAs != unset.minCTAs || config->netName ||
        config->splitShare != unset.splitShare)
        refuse(ncclInvalidArgument, "of a config, only maxCTAs is simulated");
    if (config->maxCTAs == unset.maxCTAs)
        return default_channels;
    if (config->maxCTAs <= 0)
        refuse(ncclInvalidArgument, "maxCTAs is %d", config->maxCTAs);
    return std::min(config->maxCTAs, default_channels);
}

} // namespace

std::string &gpusim::last_nccl_message()
{
    return registry().message;
}

ncclComm &gpusim::live_communicator(ncclComm_t handle)
{
    if (registry().live.count(handle) == 0)
        refuse(ncclInvalidArgument, "the communicator was destroyed or never created");
    return *handle;
}

ncclResult_t ncclGetVersion(int *version)
{
    return nccl_call(__func__, [&](Device &) {
        if (!version)
            refuse(ncclInvalidArgument, "the pointer for the result is NULL");
        *version = nccl_version();
        return ncclSuccess;
    });
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    return nccl_call(__func__, [&](Device &) {
        if (!uniqueId)
            refuse(ncclInvalidArgument, "the pointer for the result is NULL");
        std::unique_ptr<SharedFile> file = SharedFile::create(sizeof(Meeting));
        Address address = file->address();
        registry().hosted[address.inode] = std::move(file);
        *uniqueId = {};
        memcpy(uniqueId->internal, &address, sizeof address);
        return ncclSuccess;
    });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config)
{
    return nccl_call(__func__, [&](Device &device) {
        if (!comm || rank < 0 || rank >= nranks || nranks > max_ranks)
            refuse(ncclInvalidArgument, "cannot be rank %d of %d; at most %d are simulated", rank,
                   nranks, max_ranks);
        if (device.settings.devices.empty())
            refuse(ncclUnhandledCudaError, "no device is visible");
        ncclComm &created = registry().communicators.emplace_back();
        created.number = registry().communicators.size();
        created.rank = rank;
        created.size = nranks;
        created.channels = read_channels(config);
        device.in_use = true;
        device.start_background();
        device.trace.host_waits();
        arrive(device, created, commId);
        await_members(device, created);
        if (!nccl_environment().runtime_connect)
            connect_collectives(device, created);
        registry().live.insert(&created);
        *comm = &created;
        return ncclSuccess;
    });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    return nccl_call(__func__, [&](Device &) {
        if (!asyncError)
            refuse(ncclInvalidArgument, "the pointer for the result is NULL");
        *asyncError = live_communicator(comm).error;
        return ncclSuccess;
    });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    return nccl_call(__func__, [&](Device &device) {
        if (!comm)
            return ncclSuccess;
        ncclComm &own = live_communicator(comm);
        device.wait({own.last});
        leave(device, own);
        return free_resources(device);
    });
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    return nccl_call(__func__, [&](Device &device) {
        if (!comm)
            return ncclSuccess;
        leave(device, live_communicator(comm));
        device.ports.own().ring();
        return free_resources(device);
    });
}

const char *ncclGetErrorString(ncclResult_t result)
{
    constexpr const char *texts[] = {
        "no error",         "unhandled CUDA error", "unhandled system error", "internal error",
        "invalid argument", "invalid usage",        "remote process failed",  "in progress",
    };
    return static_cast<size_t>(result) < std::size(texts) ? texts[result] : "unknown result code";
}

const char *ncclGetLastError(ncclComm_t /*comm*/)
{
    return last_nccl_message().c_str();
}
