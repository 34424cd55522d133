/* Data sets for tests, in which each token is one more than the token before. */
#ifndef PENTAD_TESTS_WORKER_DATA_CORPUS_H
#define PENTAD_TESTS_WORKER_DATA_CORPUS_H

#include "worker/data/dataset.h"

enum { SEQ = 4, VOCABULARY = 70000 }; /* unless the options say otherwise */

#define IN_ORDER ((struct pt_dataset_options){0})
#define SHUFFLED ((struct pt_dataset_options){.shuffle = true, .seed = 7})

/* An llm.c shard. */
void corpus_write(const char *path, int first_token, int count);

/* In `line`, a '|' begins another source and a space another word. Returns NULL on an error. */
struct pt_dataset *corpus_try(const char *line, struct pt_dataset_options options,
                              struct pt_error *error);
struct pt_dataset *corpus_open(const char *line, struct pt_dataset_options options);
void corpus_assert_refused(const char *line, const char *part);

/* The first token of a sample, whose tokens must be consecutive. */
int32_t corpus_start_of(struct pt_dataset *dataset, int64_t number);

#endif
