/* Looking names up: an array of these, sorted once. */
#ifndef PENTAD_TOPOLOGY_FABRIC_NAMES_H
#define PENTAD_TOPOLOGY_FABRIC_NAMES_H

struct pt_name {
    const char *name; /* borrowed */
    int index;
};

/* In Slurm's order (n2 before n10), and equal names by index. */
void pt_names_sort(struct pt_name *names, int count);

/* The index that goes with `name`, or -1. */
int pt_names_find(const struct pt_name *names, int count, const char *name);

#endif
