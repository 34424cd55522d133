/* From a file of LoRA's factors to what an export holds: a PEFT adapter, or the merged model. */
#ifndef PENTAD_WORKER_CHECKPOINT_LORA_H
#define PENTAD_WORKER_CHECKPOINT_LORA_H

#include "worker/checkpoint/origin.h"
#include "worker/checkpoint/output.h"

/*
 * Writes adapter_config.json and adapter_model.safetensors. `factors` is a file that a `trained`
 * pt_output wrote.
 */
int pt_lora_write_adapter(const struct pt_origin *origin, const char *factors,
                          const char *directory, enum pt_dtype type, struct pt_error *error);

/* Refuses to merge into weights that are not those that the run began with. */
int pt_lora_check_base(const struct pt_origin *origin, const struct pt_lineage *lineage,
                       struct pt_error *error);

/*
 * Writes W + (alpha / rank) * B A for every parts-th tensor from number `part` on. W comes from
 * the model's own files, and so has not been rounded to the type that the run computed in.
 */
int pt_lora_merge(struct pt_output *output, const char *base, const char *factors, int part,
                  int parts, struct pt_error *error);

#endif
