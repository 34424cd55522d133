#include "tests/gpusim/nccl/transfer.h"

#include <cstring>

#include "common/dtype.h"
#include "tests/gpusim/machine/pages.h"

namespace gpusim
{
namespace
{

std::string describe_signature(const Signature &signature)
{
    return format("%s of %zu %s", name_of(signature.kind), signature.count,
                  name_of(signature.type));
}

template <typename T, typename Add>
void sum_parts(const Call &call, const char *parts, Add add)
{
    const auto *terms = reinterpret_cast<const T *>(parts);
    auto *sums = static_cast<T *>(call.output);
    size_t count = call.signature.count;
    memcpy(sums, terms, call.part_bytes());
    for (int rank = 1; rank < call.comm->size; rank++)
        for (size_t i = 0; i < count; i++)
            sums[i] = add(sums[i], terms[rank * count + i]);
}

/* A ring sends each partial sum in the buffer's type, so bf16 is rounded at every step. */
uint16_t add_bf16(uint16_t a, uint16_t b)
{
    return pt_bf16_from_float(pt_bf16_to_float(a) + pt_bf16_to_float(b));
}

} // namespace

const char *name_of(Kind kind)
{
    constexpr const char *names[] = {"ncclAllReduce", "ncclAllGather", "ncclReduceScatter",
                                     "ncclSend", "ncclRecv"};
    return names[static_cast<int>(kind)];
}

const char *name_of(ncclDataType_t type)
{
    switch (type) {
    case ncclFloat32:
        return "fp32";
    case ncclBfloat16:
        return "bf16";
    case ncclInt32:
        return "int32";
    default:
        return nullptr;
    }
}

bool Call::is_collective() const
{
    return signature.kind != Kind::send && signature.kind != Kind::receive;
}

size_t Call::part_bytes() const
{
    return connects ? 0 : signature.count * (signature.type == ncclBfloat16 ? 2 : 4);
}

size_t Call::input_bytes() const
{
    if (signature.kind == Kind::receive)
        return 0;
    return part_bytes() * (signature.kind == Kind::reduce_scatter ? comm->size : 1);
}

size_t Call::output_bytes() const
{
    if (signature.kind == Kind::send)
        return 0;
    return part_bytes() * (signature.kind == Kind::all_gather ? comm->size : 1);
}

/* Messages are numbered in the order of the host's calls, which is what NCCL matches by. */
Transfer::Transfer(const Call &planned, Port &port)
    : call(planned), own(&port), number(planned.comm->operations + 1)
{
    ncclComm &comm = *call.comm;
    comm.operations += !call.connects;
    for (int peer = 0; peer < comm.size; peer++) {
        if (!call.is_collective() && peer != call.peer)
            continue;
        if (call.signature.kind != Kind::receive)
            outgoing.push_back({peer, ++comm.sent[peer]});
        if (call.signature.kind != Kind::send)
            incoming.push_back({peer, ++comm.received[peer]});
    }
}

void Transfer::start()
{
    staged = own->stage(call.input, call.input_bytes());
    parts.resize(incoming.size() * call.part_bytes());
    poison(call.output, call.output_bytes());
}

bool Transfer::send(const Message &message)
{
    const ncclComm &comm = *call.comm;
    Channel &channel = comm.meeting->channels[comm.rank][message.peer];
    if (channel.posted < message.number && channel.taken == message.number - 1) {
        bool scatters = call.signature.kind == Kind::reduce_scatter;
        channel.signature = call.signature;
        channel.offset = staged + (scatters ? message.peer * call.part_bytes() : 0);
        channel.posted = message.number;
        if (Port *peer = comm.ports[message.peer])
            peer->ring();
    }
    return channel.taken >= message.number;
}

bool Transfer::receive(const Message &message)
{
    const ncclComm &comm = *call.comm;
    Channel &channel = comm.meeting->channels[message.peer][comm.rank];
    Port *peer = comm.ports[message.peer];
    if (channel.posted != message.number || !peer)
        return false;
    const Signature &ours = call.signature, &theirs = channel.signature;
    if (theirs.kind != (call.is_collective() ? ours.kind : Kind::send) ||
        theirs.type != ours.type || theirs.count != ours.count)
        fail(ncclInvalidUsage, format("mismatch: rank %d is in %s", message.peer,
                                      describe_signature(theirs).c_str()));
    size_t place = call.is_collective() ? message.peer * call.part_bytes() : 0;
    peer->fetch(channel.offset, parts.data() + place, call.part_bytes());
    channel.taken = message.number;
    peer->ring();
    return true;
}

bool Transfer::advance()
{
    bool complete = true;
    for (std::vector<Message> *messages : {&outgoing, &incoming}) {
        for (Message &message : *messages) {
            if (message.delivered)
                continue;
            /* Read first, because a peer may do its part and then leave. */
            bool left = !call.comm->ports[message.peer] ||
                        call.comm->meeting->members[message.peer].state == Member::left;
            message.delivered = messages == &outgoing ? send(message) : receive(message);
            if (left && !message.delivered)
                fail(ncclRemoteError, format("rank %d has left the communicator", message.peer));
            complete &= message.delivered;
        }
    }
    return complete;
}

void Transfer::finish()
{
    own->unstage();
    Kind kind = call.signature.kind;
    if (kind != Kind::all_reduce && kind != Kind::reduce_scatter)
        std::copy(parts.begin(), parts.end(), static_cast<char *>(call.output));
    else if (call.signature.type == ncclFloat32)
        sum_parts<float>(call, parts.data(), std::plus<>());
    else if (call.signature.type == ncclInt32)
        sum_parts<uint32_t>(call, parts.data(), std::plus<>());
    else
        sum_parts<uint16_t>(call, parts.data(), add_bf16);
}

bool Transfer::aborted() const
{
    return call.comm->meeting->members[call.comm->rank].state == Member::left;
}

std::string Transfer::describe() const
{
    std::string text = describe_signature(call.signature);
    if (!call.is_collective())
        text += format(" %s rank %d", outgoing.empty() ? "from" : "to", call.peer);
    if (call.connects)
        text += ", connecting";
    return text + format(" (call %lu of rank %d of %d)", number, call.comm->rank, call.comm->size);
}

std::string Transfer::json() const
{
    std::string peer = call.is_collective() ? "" : format(R"(,"peer":%d)", call.peer);
    return format(R"({"name":"%s","communicator":%zu,"ranks":%d,"bytes":%zu%s})",
                  name_of(call.signature.kind), call.comm->number, call.comm->size,
                  call.connects ? 0 : std::max(call.input_bytes(), call.output_bytes()),
                  peer.c_str());
}

void Transfer::explain(Blockage &blockage) const
{
    size_t before = blockage.peers.size();
    for (const std::vector<Message> *messages : {&outgoing, &incoming})
        for (const Message &message : *messages)
            if (!message.delivered)
                blockage.peers.push_back(call.comm->ports[message.peer]);
    if (blockage.peers.size() > before)
        blockage.description += (blockage.description.empty() ? "" : " and ") + describe();
}

void Transfer::fail(ncclResult_t status, const std::string &cause) const
{
    call.comm->error = status;
    last_nccl_message() = format("%s, while this one is in %s", cause.c_str(), describe().c_str());
    throw Refusal{cudaErrorLaunchFailure, last_nccl_message()};
}

} // namespace gpusim
