/* A fabric as a file lists it, whatever the format, before any name is looked up. */
#ifndef PENTAD_TOPOLOGY_FABRIC_SWITCHES_H
#define PENTAD_TOPOLOGY_FABRIC_SWITCHES_H

#include "topology/fabric/hostlist.h"

enum {
    PT_MAX_SWITCHES = 1 << 16,
    PT_MAX_CABLES = 1 << 20, /* hosts and switches listed under all the switches together */
};

struct pt_switch {
    char name[PT_HOST_NAME_SIZE];
    int line;                        /* where the file defines it */
    struct pt_hostlist hosts, lower; /* what is under it: hosts, or the names of switches */
};

/* All zeros is the empty list. */
struct pt_switches {
    int count, capacity, cables;
    struct pt_switch *items;
};

/* Moves `item` into the list, unless this fails. */
int pt_switches_add(struct pt_switches *switches, struct pt_switch *item, struct pt_error *error);

void pt_switches_free(struct pt_switches *switches);

/* Adds those of a topology.conf, whose text this overwrites. A block counts as a leaf switch. */
int pt_switches_read_conf(char *text, struct pt_switches *switches, struct pt_error *error);

#endif
