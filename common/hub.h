/* Models by their name on the Hugging Face Hub, in its local cache. Nothing is downloaded. */
#ifndef PENTAD_COMMON_HUB_H
#define PENTAD_COMMON_HUB_H

#include <limits.h>
#include <stdbool.h>

#include "common/error.h"

/* Whether it is spelled as one: "Qwen/Qwen3-8B" or "gpt2". */
bool pt_hub_is_name(const char *model);

/*
 * The path of a model: `model` itself if that exists, or else the cache's snapshot of the main
 * branch under that name. Refuses one that is neither.
 */
int pt_hub_locate(const char *model, char path[PATH_MAX], struct pt_error *error);

#endif
