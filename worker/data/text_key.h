/* A digest of all that decides a text's tokens: its bytes, the tokenizer, and pentad-tokenize. */
#ifndef PENTAD_WORKER_DATA_TEXT_KEY_H
#define PENTAD_WORKER_DATA_TEXT_KEY_H

#include <stdint.h>

#include "worker/data/sources.h"

struct pt_text_key {
    char name[33];  /* 128 bits in hexadecimal, whatever the paths and dates */
    uint64_t dates; /* differs after a write to the text, even one that was undone */
};

/* Reads all of the text. `model` is the directory with the tokenizer.json. */
int pt_text_key_take(const struct pt_source *source, const char *model, struct pt_text_key *key,
                     struct pt_error *error);

#endif
