/* The nodes of some ranks, for a message. */
#ifndef PENTAD_WORKER_PARALLEL_NODES_H
#define PENTAD_WORKER_PARALLEL_NODES_H

struct pt_node_list {
    char text[320]; /* a hostlist; empty if it would not fit, or memory ran out */
    int count;      /* of different names */
};

/* Reorders `names`, which may repeat. */
struct pt_node_list pt_node_list_of(const char **names, int count);

#endif
