/*
 * A line from each task of a node to its leader. It is a socket in the abstract namespace, so it
 * leaves nothing behind.
 */
#ifndef PENTAD_LAUNCHER_LAUNCH_GATE_H
#define PENTAD_LAUNCHER_LAUNCH_GATE_H

#include "common/rendezvous/bytes.h"
#include "common/rendezvous/protocol.h"

/* Starts zeroed, but for the name. */
struct pt_gate {
    char name[64]; /* the same on all of the node's tasks, and in no other step */
    bool has_fd;
    int fd;               /* the leader's listener, or another task's line */
    int others, admitted; /* these three on the leader */
    struct pt_line {
        int fd;
        int position; /* of its task on the node, once that has handed something in */
    } * lines;
    struct pt_inbox inbox;
};

/* On the leader, for so many others. Close it even after a failure. */
int pt_gate_open(struct pt_gate *gate, int others, struct pt_error *error);

/* On the others. Deadlines are on pt_now()'s clock. False if the gate has not opened by then. */
bool pt_gate_enter(struct pt_gate *gate, double deadline);

void pt_gate_close(struct pt_gate *gate);

/* On the others, whose positions count from 1. */
void pt_gate_hand_in(struct pt_gate *gate, int position, struct pt_bytes bytes);

/* On the leader: from its `other`th line, until the next call. False once that ends, or is late. */
bool pt_gate_collect(struct pt_gate *gate, int other, double deadline, int *position,
                     struct pt_bytes *bytes);

/* On the leader: to each of the others the part at its position; if `count` is 1, the only one. */
void pt_gate_share(struct pt_gate *gate, const struct pt_blob *parts, int count);

/* On those. False once the leader has ended, or at the deadline. */
bool pt_gate_await(struct pt_gate *gate, double deadline, struct pt_bytes *bytes);

#endif
