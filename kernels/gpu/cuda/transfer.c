/*
 * Copies between host and device, through pinned memory.
 *
 * On pageable memory cudaMemcpyAsync() may wait for the stream. That would stop the host from
 * running ahead of the GPU, and from noticing that a collective in the stream has failed. So each
 * transfer takes the next piece of one pinned buffer, which is free again once the stream drains.
 * Memory from allocate_host() is pinned itself, and so is copied to and from directly.
 */
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "kernels/gpu/cuda/device.h"

enum {
    BUFFER_BYTES = 16 << 20, /* the tokens, targets and sort order of over a million positions */
    PIECE_ALIGNMENT = 256,
    MAX_DOWNLOADS = 1024,
};

struct download {
    void *host;
    const char *piece;
    size_t bytes;
};

struct pinned {
    char *data;
    int64_t bytes;
    struct pinned *next;
};

struct pt_cuda_staging {
    struct pinned *lent; /* by allocate_host() */
    void *buffer;
    int64_t used;
    struct download downloads[MAX_DOWNLOADS];
    int download_count;
};

void pt_cuda_staging_open(struct pt_device *device)
{
    device->staging = calloc(1, sizeof *device->staging);
    if (!device->staging)
        (void)pt_out_of_memory(&device->failure);
    else
        pt_cuda_check(device, cudaMallocHost(&device->staging->buffer, BUFFER_BYTES),
                      "pinning host memory");
}

void pt_cuda_staging_close(struct pt_device *device)
{
    while (device->staging && device->staging->lent)
        pt_cuda_release_host(device, device->staging->lent->data);
    if (device->staging && device->staging->buffer)
        cudaFreeHost(device->staging->buffer);
    free(device->staging);
}

int pt_cuda_allocate_host(struct pt_device *device, int64_t bytes, void **host,
                          struct pt_error *error)
{
    struct pinned *pinned = malloc(sizeof *pinned);
    if (!pinned)
        return pt_out_of_memory(error);
    cudaError_t status = cudaMallocHost(host, (size_t)pt_max(bytes, 1));
    if (status != cudaSuccess) {
        free(pinned);
        cudaGetLastError(); /* or the next launch would report it as its own */
        return pt_fail(error, "cannot pin %.2f GiB of host memory: %s; ask for more with --mem",
                       (double)bytes / 0x1p30, cudaGetErrorString(status));
    }
    *pinned = (struct pinned){*host, bytes, device->staging->lent};
    device->staging->lent = pinned;
    return 0;
}

void pt_cuda_release_host(struct pt_device *device, void *host)
{
    struct pinned **link = &device->staging->lent;
    while (*link && (*link)->data != host)
        link = &(*link)->next;
    struct pinned *pinned = *link;
    if (!pinned)
        return;
    *link = pinned->next;
    free(pinned);
    /* Like cudaFree(), it waits for every stream, which after a failure may be for ever. */
    if (!pt_cuda_failed(device))
        pt_cuda_check(device, cudaFreeHost(host), "freeing host memory");
}

static bool is_lent(const struct pt_cuda_staging *staging, const void *host)
{
    for (const struct pinned *pinned = staging->lent; pinned; pinned = pinned->next)
        if ((uintptr_t)host - (uintptr_t)pinned->data < (uintptr_t)pinned->bytes)
            return true;
    return false;
}

void pt_cuda_drain(struct pt_device *device)
{
    struct pt_cuda_staging *staging = device->staging;
    pt_cuda_finish(device, device->stream);
    for (int i = 0; i < staging->download_count && !pt_cuda_failed(device); i++) {
        const struct download *download = &staging->downloads[i];
        memcpy(download->host, download->piece, download->bytes);
    }
    staging->download_count = 0;
    staging->used = 0;
}

/* Takes a piece of 1 to `wanted` bytes, and returns its size; or 0 if the device has failed. */
static int64_t take_piece(struct pt_device *device, int64_t wanted, char **piece)
{
    struct pt_cuda_staging *staging = device->staging;
    if (staging->used == BUFFER_BYTES || staging->download_count == MAX_DOWNLOADS)
        pt_cuda_drain(device);
    if (pt_cuda_failed(device))
        return 0;
    int64_t bytes = pt_min(wanted, BUFFER_BYTES - staging->used);
    *piece = (char *)staging->buffer + staging->used;
    staging->used += pt_round_up(bytes, PIECE_ALIGNMENT);
    return bytes;
}

static void start_upload(struct pt_device *device, void *to, const void *pinned, int64_t bytes)
{
    if (!pt_cuda_failed(device))
        pt_cuda_check(device,
                      cudaMemcpyAsync(to, pinned, bytes, cudaMemcpyHostToDevice, device->stream),
                      "an upload");
}

void pt_cuda_upload(struct pt_device *device, struct pt_tensor to, const void *host)
{
    if (is_lent(device->staging, host)) {
        start_upload(device, to.data, host, pt_tensor_bytes(to));
        return;
    }
    for (int64_t done = 0, total = pt_tensor_bytes(to); done < total;) {
        char *piece = NULL;
        int64_t bytes = take_piece(device, total - done, &piece);
        if (bytes == 0)
            return;
        memcpy(piece, (const char *)host + done, bytes);
        start_upload(device, (char *)to.data + done, piece, bytes);
        done += bytes;
    }
}

static void start_download(struct pt_device *device, void *pinned, const void *from, int64_t bytes)
{
    if (!pt_cuda_failed(device))
        pt_cuda_check(device,
                      cudaMemcpyAsync(pinned, from, bytes, cudaMemcpyDeviceToHost, device->stream),
                      "a download");
}

void pt_cuda_download(struct pt_device *device, void *host, struct pt_tensor from)
{
    struct pt_cuda_staging *staging = device->staging;
    if (is_lent(staging, host)) {
        start_download(device, host, from.data, pt_tensor_bytes(from));
        return;
    }
    for (int64_t done = 0, total = pt_tensor_bytes(from); done < total;) {
        char *piece = NULL;
        int64_t bytes = take_piece(device, total - done, &piece);
        if (bytes == 0)
            return;
        start_download(device, piece, (const char *)from.data + done, bytes);
        staging->downloads[staging->download_count++] =
            (struct download){(char *)host + done, piece, bytes};
        done += bytes;
    }
}
