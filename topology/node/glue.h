/*
 * A terminal swallows a tab that falls on its right margin. So in a matrix of nvidia-smi's that was
 * copied from one, two columns can be glued together, as in "SYSSYS".
 */
#ifndef PENTAD_TOPOLOGY_NODE_GLUE_H
#define PENTAD_TOPOLOGY_NODE_GLUE_H

#include "topology/node/words.h"

/* Holds the names and links that are split off a line. Numbers stay in the text. */
struct pt_glue {
    char cells[PT_MAX_WORDS][16];
};

/* Splits the words that are two cells, unless both are numbers. The line then borrows `glue`. */
void pt_unglue_cells(struct pt_words *line, struct pt_glue *glue);

enum pt_cpu_cell { PT_CPUS_WHOLE, PT_CPUS_UNGLUED, PT_CPUS_IN_DOUBT };

/* For the CPUs of a row that lacks a word: cuts off the NUMA affinity, as in "0-23,48-710". */
enum pt_cpu_cell pt_unglue_cpus(char *cpus);

#endif
