/* Element types, and conversion between them on the host. */
#ifndef PENTAD_COMMON_DTYPE_H
#define PENTAD_COMMON_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * The one table of types: X(constant, name, PyTorch's name, safetensors' name, bits, floating).
 * Code that maps a type to a library's or to a kernel uses a switch with no default, so the
 * compiler names each place that a new row must reach.
 */
#define PT_DTYPES(X)                                                                               \
    X(PT_NO_DTYPE, "none", "", "", 0, false) /* not given, or of a tensor that is left out */      \
    X(PT_FP32, "fp32", "float32", "F32", 32, true)                                                 \
    X(PT_BF16, "bf16", "bfloat16", "BF16", 16, true)                                               \
    X(PT_INT16, "int16", "int16", "I16", 16, false) /* only a compact master's remainders */       \
    X(PT_INT32, "int32", "int32", "I32", 32, false)

#define PT_DTYPE_CONSTANT(constant, ...) constant,
enum pt_dtype { PT_DTYPES(PT_DTYPE_CONSTANT) };

struct pt_dtype_info {
    const char *name, *torch_name, *safetensors_name;
    int bits;
    bool floating;
};

extern const struct pt_dtype_info pt_dtypes[]; /* by enum pt_dtype */

/* Of one element, in bytes. */
static inline int64_t pt_dtype_size(enum pt_dtype type)
{
    return pt_dtypes[type].bits / 8;
}

static inline const char *pt_dtype_name(enum pt_dtype type)
{
    return pt_dtypes[type].name;
}

/* A floating-point type by its name or PyTorch's, in any letter case; else PT_NO_DTYPE. */
enum pt_dtype pt_dtype_parse(const char *name);

/* Rounds to nearest, ties to even, as GPUs do. NaN stays NaN. */
uint16_t pt_bf16_from_float(float value);
float pt_bf16_to_float(uint16_t bits);

/*
 * In place, between `count` elements of `type` and as many 32-bit words: fp32 for a floating type,
 * and int32 as it is. `data` has room for the words. Remainders, of int16, never reach the host.
 */
void pt_dtype_widen(enum pt_dtype type, void *data, int64_t count);
void pt_dtype_narrow(enum pt_dtype type, void *data, int64_t count);

#ifdef __cplusplus
}
#endif

#endif
