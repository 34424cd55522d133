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
    ROW(deepseek_v3)

#define PT_DECLARE_FAMILY(name) extern const struct pt_family pt_##name##_family;
PT_FAMILIES(PT_DECLARE_FAMILY)

#endif
