/*
 * The tables that the vendors' tools print. They arrive through terminals, mail and web pages, so
 * they are read as words, whatever lies between those.
 */
#ifndef PENTAD_TOPOLOGY_NODE_SMI_TABLE_H
#define PENTAD_TOPOLOGY_NODE_SMI_TABLE_H

#include "topology/node/node.h"

enum { PT_SMI_MAX_WORDS = PT_MAX_GPUS + PT_MAX_NICS + 32 };

/* The text is overwritten, and the words point into it. */
struct pt_smi_text {
    char *rest;
    int count; /* of those taken */
};

struct pt_smi_line {
    int number; /* of the line */
    int count;
    char *words[PT_SMI_MAX_WORDS];
};

/* Takes the next line that has any words. */
bool pt_smi_next_line(struct pt_smi_text *lines, struct pt_smi_line *line);

/* In any letter case; -1 if it is not there. */
int pt_smi_find(const struct pt_smi_line *line, const char *word);

/* Drops so many from the front, such as a log's prefix. */
void pt_smi_drop(struct pt_smi_line *line, int count);

/* Drops what precedes `word`. False if the line lacks it. */
bool pt_smi_start_at(struct pt_smi_line *line, const char *word);

/* The number in "GPU3" if `prefix` is "GPU"; else -1. */
int pt_smi_number(const char *word, const char *prefix);

#endif
