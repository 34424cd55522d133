/* The table of families. Each has a file here. Their defaults are those of transformers. */
#ifndef PENTAD_MODEL_FAMILIES_FAMILIES_H
#define PENTAD_MODEL_FAMILIES_FAMILIES_H

#include "model/family.h"

#define PT_FAMILIES(ROW)                                                                           \
    ROW(llama)                                                                                     \
    ROW(mixtral)                                                                                   \
    ROW(gpt2)                                                                                      \
    ROW(mistral)                                                                                   \
    ROW(qwen2)                                                                                     \
    ROW(qwen3)                                                                                     \
    ROW(qwen3_moe)                                                                                 \
    ROW(olmo2)                                                                                     \
    ROW(granite)                                                                                   \
    ROW(olmo3)                                                                                     \
    ROW(smollm3)                                                                                   \
    ROW(phi3)                                                                                      \
    ROW(gemma3_text)                                                                               \
    ROW(gpt_oss)                                                                                   \
    ROW(glm4_moe)                                                                                  \
    ROW(kimi_k2)                                                                                   \
    ROW(deepseek_v3)                                                                               \
    ROW(qwen2_moe)                                                                                 \
    ROW(qwen3_next)                                                                                \
    ROW(qwen3_5_text)                                                                              \
    ROW(qwen3_5_moe_text)                                                                          \
    ROW(llama4_text)

#define PT_DECLARE_FAMILY(name) extern const struct pt_family pt_##name##_family;
PT_FAMILIES(PT_DECLARE_FAMILY)

/* There are experts in every decoder_sparse_step-th layer that mlp_only_layers leaves out. */
int pt_qwen_read_dense_layers(json_t *json, struct pt_config *config, struct pt_error *error);

/* For any other model_type. It leaves no layers if the config gives no depth or no width. */
void pt_config_read_common_fields(const json_t *json, struct pt_model *model);

#endif
