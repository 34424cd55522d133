/*
 * A store's server that is none of its ranks. It has its port before they start, so they need not
 * agree on one, and nothing else can be listening where they send the secret. The first to come
 * says how many they are and how long to wait, which counts from then. Since it outlives any of
 * them, it can always name the one that is missing.
 */
#ifndef PENTAD_COMMON_RENDEZVOUS_HUB_H
#define PENTAD_COMMON_RENDEZVOUS_HUB_H

#include <stddef.h>

#include "common/ports.h"

struct pt_hub;

struct pt_hub_options {
    const char *address; /* NULL for all of this host's */
    struct pt_ports ports;
    const char *secret;
    size_t largest_part; /* that a rank may give to pt_store_gather */

    /*
     * Called from the hub's thread if the job has failed, and the hub is still open a few seconds
     * after the report. It should end the ranks that hang or never came. May be NULL.
     */
    void (*end_job)(void);
};

/* Serves one job, from a thread. */
int pt_hub_open(const struct pt_hub_options *options, struct pt_hub **hub, struct pt_error *error);

int pt_hub_port(const struct pt_hub *hub);

/* At once, whoever is still connected. Takes NULL. */
void pt_hub_close(struct pt_hub *hub);

#endif
