/*
 * Where the tasks of a step without PMIx meet: a store server in srun, or beside it. Every node
 * can reach that host, since the tasks' output goes there. The port and the secret travel in the
 * environment of Slurm's launch request, which only the user and root can read.
 */
#ifndef PENTAD_COMMON_RENDEZVOUS_RENDEZVOUS_H
#define PENTAD_COMMON_RENDEZVOUS_RENDEZVOUS_H

#include <stdbool.h>

#include "common/rendezvous/server.h"
#include "common/secret.h"

/* "KIND:PORT:SECRET". Slurm forwards SLURM_* even under --export=NONE. */
#define PT_RENDEZVOUS_VARIABLE "SLURM_PENTAD_MEETING"
#define PT_LOCAL_RENDEZVOUS_ADDRESS "127.0.0.1"

enum { PT_LARGEST_RECORD = 128 * 1024 }; /* bytes, from one task */

enum pt_invitation_kind {
    PT_INVITATION_OFFERED, /* "auto": for srun's tasks, if they have no PMIx */
    PT_INVITATION_BINDING, /* "tcp": for srun's tasks, even if they have */
    PT_INVITATION_LOCAL,   /* "local": on loopback, for ranks that mpirun starts on this machine */
};

struct pt_rendezvous_options {
    const char *address; /* these three are as for a server */
    struct pt_ports ports;
    void (*end_step)(void);
    enum pt_invitation_kind kind;
};

/* Opens the server under a fresh secret, and sets the variable. */
int pt_rendezvous_open(const struct pt_rendezvous_options *options, struct pt_server **server,
                       struct pt_error *error);

struct pt_invitation {
    enum pt_invitation_kind kind;
    int port;
    char secret[PT_SECRET_SIZE];
};

/* In a task: false if it has none. Removes the variable, which is no business of the program's. */
bool pt_invitation_take(struct pt_invitation *invitation);

#endif
