/*
 * The order of operations.
 *
 * A crossing does its work on the device through the compute stream, and returns with its last
 * errand under way. It is finished as late as may be: when it is waited for, or in the way.
 */
#include "kernels/bridge/state.h"

/* A ticket is the own backend's latest on that stream, and below it the crossings since then. */
enum { CROSSING_BITS = 24, CROSSINGS = (1 << CROSSING_BITS) - 1 };

struct pt_event pt_bridge_event(struct pt_bridge *bridge, struct pt_event own)
{
    if (own.ticket)
        own.ticket = bridge->latest[own.stream] = own.ticket << CROSSING_BITS;
    return own;
}

bool pt_bridge_settle(struct pt_bridge *bridge)
{
    struct pt_crossing crossing = bridge->crossing;
    bridge->crossing.deliver = NULL;
    if (crossing.deliver && pt_bridge_finish_errand(bridge))
        crossing.deliver(&crossing);
    return !pt_bridge_failed(bridge);
}

void pt_bridge_wait(struct pt_bridge *bridge, struct pt_event event)
{
    struct pt_event unfinished = bridge->crossing.event;
    if (event.stream == unfinished.stream && event.ticket >= unfinished.ticket)
        pt_bridge_settle(bridge);
    event.ticket >>= CROSSING_BITS;
    if (event.ticket)
        bridge->own.backend->collective->wait(bridge->own.device, event);
}

/* A kind's members wait at different times, so nothing may overtake the collective that spreads. */
bool pt_bridge_make_way(struct pt_bridge *bridge, enum pt_stream stream)
{
    if (bridge->crossing.spreads || bridge->crossing.event.stream == stream)
        pt_bridge_settle(bridge);
    return !pt_bridge_failed(bridge);
}

bool pt_bridge_begin(struct pt_bridge *bridge, enum pt_stream stream)
{
    if (!pt_bridge_settle(bridge))
        return false;
    pt_bridge_wait(bridge, (struct pt_event){stream, bridge->latest[stream]});
    return true;
}

struct pt_event pt_bridge_end(struct pt_bridge *bridge, struct pt_crossing crossing)
{
    uint64_t *latest = &bridge->latest[crossing.event.stream];
    /* With the count at its limit, crossings share a ticket, and a wait may take too long. */
    *latest += (*latest & CROSSINGS) != CROSSINGS;
    crossing.event.ticket = *latest;
    bridge->crossing = crossing;
    if (crossing.event.stream == PT_STREAM_COMPUTE)
        pt_bridge_settle(bridge);
    return crossing.event;
}
