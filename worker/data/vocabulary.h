/*
 * Refuses tokens that mean something else to this model. pentad-tokenize records in each .idx what
 * its ids stand for, and a tokenizer that reads them alike is as good as the one that wrote them.
 */
#ifndef PENTAD_WORKER_DATA_VOCABULARY_H
#define PENTAD_WORKER_DATA_VOCABULARY_H

#include "common/error.h"

struct pt_vocabulary;

/*
 * `tokenizer` is the model's tokenizer.json, which is read only if a file has a record. With NULL,
 * the files need only agree with each other. `size` is the model's vocab_size.
 */
int pt_vocabulary_open(const char *tokenizer, int size, struct pt_vocabulary **vocabulary,
                       struct pt_error *error);
void pt_vocabulary_close(struct pt_vocabulary *vocabulary);

/* For a token file with this record. */
int pt_vocabulary_admit(struct pt_vocabulary *vocabulary, const char *path, const char *record,
                        struct pt_error *error);
/* For text that is read as bytes. */
int pt_vocabulary_admit_bytes(struct pt_vocabulary *vocabulary, const char *path,
                              struct pt_error *error);

#endif
