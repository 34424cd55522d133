/*
 * A line from each task of a node to its leader, apart from PMIx. It is a socket in the abstract
 * namespace, so it leaves nothing behind.
 */
#ifndef PENTAD_LAUNCHER_STEP_GATE_H
#define PENTAD_LAUNCHER_STEP_GATE_H

#include "common/store/protocol.h"

struct pt_gate {
    int fd;        /* the leader's listener, or another task's line */
    char name[16]; /* `length` bytes, of which the first is NUL */
    size_t length;
    int others, admitted; /* these three on the leader */
    int *lines;
    struct pt_inbox inbox;
};

/* On the leader, which must then tell so many others the name. Close it even after a failure. */
int pt_gate_open(struct pt_gate *gate, int others, struct pt_error *error);

/* On the others. */
int pt_gate_enter(struct pt_gate *gate, struct pt_bytes name, struct pt_error *error);

void pt_gate_close(struct pt_gate *gate);

/* On the others: a frame to the leader. */
void pt_gate_hand_in(struct pt_gate *gate, const struct pt_frame *frame);

/*
 * On the leader: that of its `other`th, which lasts until the next call. `deadline` is on
 * pt_now()'s clock, and is sat out even if the task has died. False if the frame has not come.
 */
bool pt_gate_collect(struct pt_gate *gate, int other, double deadline, struct pt_frame *frame);

/* On the leader: to all the others. */
void pt_gate_share(struct pt_gate *gate, struct pt_bytes bytes);

/* On those. False once the leader has ended, or at the deadline. */
bool pt_gate_await(struct pt_gate *gate, double deadline, struct pt_bytes *bytes);

#endif
