/*
 * A wait holds on to the record that it saw. So an event is free once its ticket or a later one has
 * been waited for, and the ring of events grows to the most tickets that were ever open at once.
 */
#include "kernels/gpu/cuda/tickets.h"

#include <stdlib.h>

/* Bounds a caller that never waits. An older ticket finds a later event, and only waits longer. */
enum { MOST_EVENTS = 1 << 16 };

static cudaEvent_t *event_of(const struct pt_cuda_tickets *tickets, uint64_t ticket)
{
    return &tickets->events[ticket % tickets->room];
}

/* The ring is full, so every event belongs to an open ticket. */
static int grow(struct pt_cuda_tickets *tickets, struct pt_error *error)
{
    struct pt_cuda_tickets grown = *tickets;
    grown.room = tickets->room ? 2 * tickets->room : 1;
    grown.events = (cudaEvent_t *)calloc(grown.room, sizeof(cudaEvent_t));
    if (!grown.events)
        return pt_out_of_memory(error);
    for (uint64_t i = 0; i < tickets->room; i++)
        *event_of(&grown, tickets->issued - i) = *event_of(tickets, tickets->issued - i);
    free((void *)tickets->events);
    *tickets = grown;
    return 0;
}

uint64_t pt_cuda_ticket_issue(struct pt_device *device, struct pt_cuda_tickets *tickets,
                              cudaStream_t stream)
{
    bool full = tickets->issued - tickets->awaited == tickets->room;
    if (full && tickets->room < MOST_EVENTS && grow(tickets, &device->failure))
        return 0;
    cudaEvent_t *event = event_of(tickets, ++tickets->issued);
    cudaError_t status =
        *event ? cudaSuccess : cudaEventCreateWithFlags(event, cudaEventDisableTiming);
    if (!status)
        status = cudaEventRecord(*event, stream);
    return pt_cuda_check(device, status, "recording an event") ? tickets->issued : 0;
}

void pt_cuda_ticket_await(struct pt_device *device, struct pt_cuda_tickets *tickets,
                          uint64_t ticket)
{
    if (ticket <= tickets->awaited)
        return;
    tickets->awaited = ticket;
    cudaEvent_t event = *event_of(tickets, ticket);
    pt_cuda_check(device, cudaStreamWaitEvent(device->stream, event, 0), "waiting for an event");
}

void pt_cuda_tickets_close(struct pt_cuda_tickets *tickets)
{
    for (uint64_t i = 0; i < tickets->room; i++)
        if (tickets->events[i])
            cudaEventDestroy(tickets->events[i]);
    free((void *)tickets->events);
}
