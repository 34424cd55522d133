/*
 * Collectives as non-blocking MPI calls.
 *
 * MPI counts in ints, so a tensor travels in pieces. A gather is then a broadcast from each member
 * and a reduce-scatter a reduction to each, because those work on any piece where it lies.
 */
#include <string.h>

#include "common/arithmetic.h"
#include "kernels/cpu/network.h"

enum { PIECE = 1 << 22 }; /* elements */

struct transfer {
    enum { ALL_REDUCE, BROADCAST, REDUCE, SEND, RECEIVE } kind;
    struct pt_tensor tensor;
    int peer;     /* or the root */
    void *result; /* of a REDUCE, at its root; may be the tensor */
};

static const char *const names[] = {
    [ALL_REDUCE] = "an all-reduce", [BROADCAST] = "an all-gather", [REDUCE] = "a reduce-scatter",
    [SEND] = "an exchange",         [RECEIVE] = "an exchange",
};

static MPI_Datatype datatype_of(enum pt_dtype type)
{
    return type == PT_FP32 ? MPI_FLOAT : type == PT_INT32 ? MPI_INT32_T : MPI_UINT16_T;
}

static int start_piece(const struct pt_communicator *group, const struct transfer *transfer,
                       int64_t first, MPI_Request *request)
{
    int64_t offset = first * pt_dtype_size(transfer->tensor.type);
    void *data = (char *)transfer->tensor.data + offset;
    void *result = transfer->result ? (char *)transfer->result + offset : NULL;
    int count = (int)pt_min(PIECE, pt_tensor_count(transfer->tensor) - first);
    int peer = transfer->peer;
    MPI_Datatype type = datatype_of(transfer->tensor.type);
    switch (transfer->kind) {
    case ALL_REDUCE:
        return MPI_Iallreduce(MPI_IN_PLACE, data, count, type, MPI_SUM, group->handle, request);
    case BROADCAST:
        return MPI_Ibcast(data, count, type, peer, group->handle, request);
    case REDUCE:
        return MPI_Ireduce(data == result ? MPI_IN_PLACE : data, result, count, type, MPI_SUM, peer,
                           group->handle, request);
    case SEND:
        return MPI_Isend(data, count, type, peer, 0, group->handle, request);
    case RECEIVE:
        return MPI_Irecv(data, count, type, peer, 0, group->handle, request);
    }
    return MPI_ERR_ARG;
}

static void start(struct pt_communicator *group, enum pt_stream stream, struct transfer transfer)
{
    const char *name = names[transfer.kind];
    if (transfer.tensor.type == PT_BF16 && (transfer.kind == ALL_REDUCE || transfer.kind == REDUCE))
        pt_cpu_fail(group->device, "the cpu back end cannot do %s in bf16; use fp32", name);
    for (int64_t first = 0; first < pt_tensor_count(transfer.tensor); first += PIECE) {
        MPI_Request *request = pt_cpu_request(group->device, stream);
        if (!request)
            return;
        pt_cpu_check(group->device, name, start_piece(group, &transfer, first, request));
    }
}

static struct pt_tensor part_of(struct pt_tensor whole, int size, int index)
{
    return pt_rows(pt_reshape(whole, size, pt_tensor_count(whole) / size), index, 1);
}

static struct pt_event all_reduce(struct pt_communicator *group, enum pt_stream stream,
                                  struct pt_tensor x)
{
    if (pt_cpu_begin(group->device, stream, names[ALL_REDUCE]))
        start(group, stream, (struct transfer){.kind = ALL_REDUCE, .tensor = x});
    return pt_cpu_end(group->device, stream);
}

static struct pt_event all_gather(struct pt_communicator *group, enum pt_stream stream,
                                  struct pt_tensor whole, struct pt_tensor part)
{
    if (pt_cpu_begin(group->device, stream, names[BROADCAST])) {
        void *own = part_of(whole, group->size, group->index).data;
        if (own != part.data)
            memcpy(own, part.data, (size_t)pt_tensor_bytes(part));
        for (int root = 0; root < group->size; root++)
            start(group, stream,
                  (struct transfer){BROADCAST, part_of(whole, group->size, root), root, NULL});
    }
    return pt_cpu_end(group->device, stream);
}

static struct pt_event reduce_scatter(struct pt_communicator *group, enum pt_stream stream,
                                      struct pt_tensor part, struct pt_tensor whole)
{
    if (pt_cpu_begin(group->device, stream, names[REDUCE]))
        for (int root = 0; root < group->size; root++)
            start(group, stream,
                  (struct transfer){REDUCE, part_of(whole, group->size, root), root,
                                    root == group->index ? part.data : NULL});
    return pt_cpu_end(group->device, stream);
}

static struct pt_event exchange(struct pt_communicator *group, enum pt_stream stream,
                                const struct pt_message *messages, int count)
{
    if (pt_cpu_begin(group->device, stream, names[SEND]))
        for (const struct pt_message *message = messages; message < messages + count; message++)
            start(group, stream,
                  (struct transfer){message->send ? SEND : RECEIVE, message->tensor, message->peer,
                                    NULL});
    return pt_cpu_end(group->device, stream);
}

const struct pt_collective_api pt_cpu_collective_api = {
    .connect = pt_cpu_connect,
    .disconnect = pt_cpu_disconnect,
    .join = pt_cpu_join,
    .all_reduce = all_reduce,
    .all_gather = all_gather,
    .reduce_scatter = reduce_scatter,
    .exchange = exchange,
    .wait = pt_cpu_wait,
};
