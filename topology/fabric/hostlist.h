/* Slurm's hostlists: "n[01-04,9],rack[1-2]-gpu[0-7]". */
#ifndef PENTAD_TOPOLOGY_FABRIC_HOSTLIST_H
#define PENTAD_TOPOLOGY_FABRIC_HOSTLIST_H

#include <stddef.h>

#include "common/error.h"

enum {
    PT_HOST_NAME_SIZE = 128,
    PT_MAX_HOSTS = 1 << 18, /* names in one list */
};

/* All zeros is the empty list. */
struct pt_hostlist {
    int count, capacity;
    char **names;
};

/* Appends the names in `text`, in its order. Free the list even after a failure. */
int pt_hostlist_expand(struct pt_hostlist *list, const char *text, struct pt_error *error);

/* Appends one name, as it is. */
int pt_hostlist_add(struct pt_hostlist *list, const char *name, struct pt_error *error);

void pt_hostlist_free(struct pt_hostlist *list);

/*
 * Writes a hostlist that expands to `names`, in their order. Returns it for the caller to free, or
 * NULL if memory ran out.
 */
char *pt_hostlist_compress(const char *const *names, int count);

/* The nodes of some ranks, for a message. */
struct pt_node_list {
    char text[320]; /* a hostlist; empty if it would not fit, or memory ran out */
    int count;      /* of different names */
};

/* Reorders `names`, which may repeat. */
struct pt_node_list pt_node_list_of(const char **names, int count);

/* Looking names up: an array of these, sorted once. */

struct pt_name {
    const char *name; /* borrowed */
    int index;
};

/* In Slurm's order (n2 before n10), and equal names by index. */
void pt_names_sort(struct pt_name *names, int count);

/* The index that goes with `name`, or -1. */
int pt_names_find(const struct pt_name *names, int count, const char *name);

#endif
