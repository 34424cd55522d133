/* Element types, and conversion between them on the host. */
#ifndef PENTAD_COMMON_DTYPE_H
#define PENTAD_COMMON_DTYPE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum pt_dtype { PT_NO_DTYPE, PT_FP32, PT_BF16, PT_INT32 };

static inline int64_t pt_dtype_size(enum pt_dtype type)
{
    return type == PT_BF16 ? 2 : 4;
}

/* "fp32", "bf16" or "int32". */
const char *pt_dtype_name(enum pt_dtype type);

/* A floating-point type by its name or PyTorch's, in any letter case; else PT_NO_DTYPE. */
enum pt_dtype pt_dtype_parse(const char *name);

/* Rounds to nearest, ties to even, as GPUs do. NaN stays NaN. */
uint16_t pt_bf16_from_float(float value);
float pt_bf16_to_float(uint16_t bits);

#ifdef __cplusplus
}
#endif

#endif
