/*
 * The tables that the vendors' tools print. They arrive through terminals, mail and web pages, so
 * they are read as words, whatever lies between those.
 */
#ifndef PENTAD_TOPOLOGY_NODE_WORDS_H
#define PENTAD_TOPOLOGY_NODE_WORDS_H

#include "topology/node/node.h"

enum { PT_MAX_WORDS = PT_MAX_GPUS + PT_MAX_NICS + 32 };

/* The text is overwritten, and the words point into it. */
struct pt_lines {
    char *rest;
    int count; /* of those taken */
};

struct pt_words {
    int number; /* of the line */
    int count;
    char *words[PT_MAX_WORDS];
};

/* Takes the next line that has any words. */
bool pt_words_next(struct pt_lines *lines, struct pt_words *line);

/* In any letter case; -1 if it is not there. */
int pt_words_find(const struct pt_words *line, const char *word);

/* Drops so many from the front, such as a log's prefix. */
void pt_words_drop(struct pt_words *line, int count);

/* Drops what precedes `word`. False if the line lacks it. */
bool pt_words_start_at(struct pt_words *line, const char *word);

/* The number in "GPU3" if `prefix` is "GPU"; else -1. */
int pt_word_number(const char *word, const char *prefix);

#endif
