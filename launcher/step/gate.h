/*
 * A barrier among the tasks of one node that needs no PMIx. It is a socket in the abstract
 * namespace, so it leaves nothing behind.
 */
#ifndef PENTAD_LAUNCHER_STEP_GATE_H
#define PENTAD_LAUNCHER_STEP_GATE_H

#include <stddef.h>

#include "common/error.h"

struct pt_gate {
    int fd;
    char name[16]; /* `length` bytes, of which the first is NUL */
    size_t length;
};

/* On one task, which must then tell the others the name. */
int pt_gate_open(struct pt_gate *gate, struct pt_error *error);

/* On that task: waits for so many others, and lets them all go. Closes the gate. */
int pt_gate_release(struct pt_gate *gate, int others, int timeout, struct pt_error *error);

/* On the others. Ends when the first task does, at the latest; that one says what went wrong. */
int pt_gate_wait(const char *name, size_t length, struct pt_error *error);

#endif
