/* Numbered places in a stream, each of which the compute stream can wait for. */
#ifndef PENTAD_KERNELS_GPU_CUDA_TICKETS_H
#define PENTAD_KERNELS_GPU_CUDA_TICKETS_H

#include "kernels/gpu/cuda/device.h"

/* Of one stream. Zeroed, it is ready for use. */
struct pt_cuda_tickets {
    cudaEvent_t *events;      /* by ticket, modulo `room`; NULL until first used */
    uint64_t room;            /* 0, or a power of two */
    uint64_t issued, awaited; /* the latest tickets */
};

/* Marks the end of the work that is in `stream` now. Tickets count from 1; 0 after a failure. */
uint64_t pt_cuda_ticket_issue(struct pt_device *device, struct pt_cuda_tickets *tickets,
                              cudaStream_t stream);

/* Puts the compute stream's later work behind that place. */
void pt_cuda_ticket_await(struct pt_device *device, struct pt_cuda_tickets *tickets,
                          uint64_t ticket);

void pt_cuda_tickets_close(struct pt_cuda_tickets *tickets);

#endif
