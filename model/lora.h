/* Choosing the linear layers that LoRA (Hu et al., 2021) adapts, by their names in PyTorch. */
#ifndef PENTAD_MODEL_LORA_H
#define PENTAD_MODEL_LORA_H

#include "model/model.h"

/*
 * `names` is a list with commas. As in PEFT, a name selects the modules whose path ends with it,
 * and "all-linear" all but the head. Matrices that transformers joins are adapted together.
 */
int pt_lora_find_targets(const struct pt_model *model, const char *names, uint32_t *targets,
                         struct pt_error *error);

/* Freezes the model and gives it adapters. An alpha or targets of 0 take their defaults. */
int pt_model_adapt(struct pt_model *model, struct pt_lora lora, struct pt_error *error);

/* The targets that are not experts, as short as PEFT can tell them apart; "" for the others. */
const char *pt_lora_module_name(const struct pt_model *model, int linear);

#endif
