#include "kernels/cpu/transfer.h"

#include <string.h>

static const char *const names[] = {
    [PT_ALL_REDUCE] = "an all-reduce",  [PT_SEND_TERM] = "a reduce-scatter",
    [PT_ADD_TERM] = "a reduce-scatter", [PT_BROADCAST] = "an all-gather",
    [PT_COPY] = "an all-gather",        [PT_SEND] = "an exchange",
    [PT_RECEIVE] = "an exchange",
};

static MPI_Datatype datatype_of(enum pt_dtype type)
{
    return type == PT_FP32 ? MPI_FLOAT : type == PT_INT32 ? MPI_INT32_T : MPI_UINT16_T;
}

static int post(struct pt_piece *piece)
{
    const struct pt_transfer *transfer = &piece->transfer;
    void *data = transfer->tensor.data;
    int count = (int)pt_tensor_count(transfer->tensor), peer = transfer->peer;
    MPI_Datatype type = datatype_of(transfer->tensor.type);
    MPI_Comm group = transfer->group->handle;
    switch (transfer->kind) {
    case PT_ALL_REDUCE:
        return MPI_Iallreduce(MPI_IN_PLACE, data, count, type, MPI_SUM, group, &piece->request);
    case PT_ADD_TERM:
        return MPI_Irecv(piece->term, count, type, peer, 0, group, &piece->request);
    case PT_BROADCAST:
        return MPI_Ibcast(data, count, type, peer, group, &piece->request);
    case PT_COPY:
        memcpy(transfer->result, data, (size_t)pt_tensor_bytes(transfer->tensor));
        piece->request = MPI_REQUEST_NULL;
        return MPI_SUCCESS;
    case PT_SEND_TERM:
    case PT_SEND:
        return MPI_Isend(data, count, type, peer, 0, group, &piece->request);
    case PT_RECEIVE:
        return MPI_Irecv(data, count, type, peer, 0, group, &piece->request);
    }
    return MPI_ERR_ARG;
}

void pt_cpu_start_piece(struct pt_piece *piece)
{
    struct pt_device *device = piece->transfer.group->device;
    enum pt_transfer_kind kind = piece->transfer.kind;
    bool sums = kind == PT_ALL_REDUCE || kind == PT_ADD_TERM;
    if (sums && piece->transfer.tensor.type == PT_BF16)
        pt_cpu_fail(device, "the cpu backend cannot do %s in bf16; use fp32", names[kind]);
    else /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it knows no MPI_Test */
        pt_cpu_check(device, names[kind], post(piece));
}

static int add_term(const struct pt_piece *piece)
{
    struct pt_tensor own = piece->transfer.tensor;
    if (piece->transfer.result != own.data)
        memcpy(piece->transfer.result, own.data, (size_t)pt_tensor_bytes(own));
    return MPI_Reduce_local(piece->term, piece->transfer.result, (int)pt_tensor_count(own),
                            datatype_of(own.type), MPI_SUM);
}

bool pt_cpu_finish_piece(struct pt_piece *piece)
{
    int done = 0, result = MPI_Test(&piece->request, &done, MPI_STATUS_IGNORE);
    if (result == MPI_SUCCESS && done && piece->transfer.kind == PT_ADD_TERM)
        result = add_term(piece);
    pt_cpu_check(piece->transfer.group->device, names[piece->transfer.kind], result);
    return done;
}
