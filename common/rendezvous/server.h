/* The store server, whose thread accepts connections, drops strangers and feeds the membership. */
#ifndef PENTAD_COMMON_RENDEZVOUS_SERVER_H
#define PENTAD_COMMON_RENDEZVOUS_SERVER_H

#include <stdbool.h>

#include "common/ports.h"
#include "common/rendezvous/options.h"
#include "common/secret.h"

struct pt_server;

/*
 * In a rank, which then greets like any other on the connection that this returns; or -1. The
 * server runs until that is closed, at the longest. `store` and `loss` are as for
 * pt_membership_new(). The listener is the server's from now on, even if it does not start.
 */
int pt_server_start(const struct pt_store_options *store, const struct pt_error *loss, int listener,
                    struct pt_server **server, struct pt_error *error);

/* Waits for such a server to end, and frees it. Takes NULL. */
void pt_server_join(struct pt_server *server);

/*
 * A standalone server is none of its ranks. It has its port before they start, so they need not
 * agree on one, and nothing else can be listening where they send the secret. The first to come
 * says how many they are and how long to wait, which counts from then. Since it outlives any of
 * them, it can always name the one that is missing.
 */
struct pt_server_options {
    const char *address; /* NULL for all of this host's */
    struct pt_ports ports;
    const char *secret;
    size_t largest_part; /* that a rank may give to pt_store_gather */

    /*
     * Called from the server's thread if the job has failed, and the server is still open a few
     * seconds after the report. It should end the ranks that hang or never came. May be NULL.
     */
    void (*end_job)(void);
};

/* Starts one, for one job. */
int pt_server_open(const struct pt_server_options *options, struct pt_server **server,
                   struct pt_error *error);

int pt_server_port(const struct pt_server *server);

/* At once, whoever is still connected. Takes NULL. */
void pt_server_close(struct pt_server *server);

/*
 * The rendezvous of a step without PMIx: a store server in srun, or beside it. Every node
 * can reach that host, since the tasks' output goes there. The port and the secret travel in the
 * environment of Slurm's launch request, which only the user and root can read.
 */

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
