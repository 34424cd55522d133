/* Models for unit tests, from a config.json in the scratch directory. Any refusal fails the test.
 */
#ifndef PENTAD_TESTS_MODEL_CONFIGS_H
#define PENTAD_TESTS_MODEL_CONFIGS_H

#include "model/model.h"

/* `members` uses ' for ", to stay readable. */
void write_config(const char *type, const char *members);
struct pt_model read_config(const char *type, const char *members);
struct pt_model read_path(const char *path);

#endif
