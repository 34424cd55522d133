/* A fabric as a file lists it, whatever the format, before any name is looked up. */
#ifndef PENTAD_TOPOLOGY_FABRIC_SWITCHES_H
#define PENTAD_TOPOLOGY_FABRIC_SWITCHES_H

#include "topology/fabric/hostlist.h"

enum {
    PT_MAX_SWITCHES = 1 << 16,
    PT_MAX_CABLES = 1 << 20, /* hosts and switches listed under all the switches together */
    PT_MAX_BLOCK_SIZES = 16,
    PT_FABRIC_NOTE_SIZE = 320,
};

enum pt_fabric_kind {
    PT_FABRIC_TREE,
    PT_FABRIC_BLOCKS,
    PT_FABRIC_RINGS,
    PT_FABRIC_TORI,
    PT_FABRIC_DISCOVERED, /* switches and cables, as ibnetdiscover found them */
};

/* Blocks, rings and tori are listed as leaf switches. */
struct pt_switch {
    char name[PT_HOST_NAME_SIZE];
    const char *file; /* where it is defined; one of the list's `files` */
    int line;
    struct pt_hostlist hosts, lower; /* what is under it: hosts, and the names of switches */
};

/* All zeros is the empty list. */
struct pt_switches {
    enum pt_fabric_kind kind;
    int count, capacity, cables;
    struct pt_switch *items;
    struct pt_hostlist files; /* every file read so far, the one that the user named first */
    int block_size_count, block_sizes[PT_MAX_BLOCK_SIZES]; /* nodes; the base block's first */
    char note[PT_FABRIC_NOTE_SIZE];
};

/* An entry of one of Slurm's files. The lists are hostlists, or NULL. */
struct pt_switch_text {
    enum pt_fabric_kind kind;
    const char *name, *hosts, *lower, *file;
    int line;
};

/* Adds `file` to the list's files. Gives its text, less shell prompts, for the caller to free. */
int pt_switches_load(struct pt_switches *switches, const char *file, char **text,
                     struct pt_error *error);

/* Moves `item` into the list, unless this fails. */
int pt_switches_add(struct pt_switches *switches, struct pt_switch *item, struct pt_error *error);

/* Adds an entry, after the checks that Slurm makes of it. It may be empty, for nodes to come. */
int pt_switches_define(struct pt_switches *switches, const struct pt_switch_text *text,
                       struct pt_error *error);

/* Adds the next of BlockSizes. */
int pt_switches_add_block_size(struct pt_switches *switches, const char *text,
                               struct pt_error *error);

/* What messages call an entry: "switch", "block", "ring" or "torus". */
const char *pt_switches_noun(const struct pt_switches *switches);

void pt_switches_free(struct pt_switches *switches);

/* The formats, among which fabric.c chooses. */

/*
 * These take the text of the list's first file, and may overwrite it. Their messages start with
 * the file. `topology` is the name of the one to read, or NULL for the cluster's default.
 */
int pt_switches_read_conf(char *text, struct pt_switches *switches, struct pt_error *error);
int pt_switches_read_ibnetdiscover(char *text, struct pt_switches *switches,
                                   struct pt_error *error);
int pt_switches_read_yaml(const char *text, const char *topology, struct pt_switches *switches,
                          struct pt_error *error);

/* 0 if it cannot be read. */
int pt_yaml_count_topologies(const char *text);

#endif
