#include "common/dtype.h"

#include <string.h>
#include <strings.h>

const char *pt_dtype_name(enum pt_dtype type)
{
    static const char *const names[] = {
        [PT_NO_DTYPE] = "none", [PT_FP32] = "fp32", [PT_BF16] = "bf16", [PT_INT32] = "int32"};
    return names[type];
}

enum pt_dtype pt_dtype_parse(const char *name)
{
    if (!strcasecmp(name, "fp32") || !strcasecmp(name, "float32"))
        return PT_FP32;
    if (!strcasecmp(name, "bf16") || !strcasecmp(name, "bfloat16"))
        return PT_BF16;
    return PT_NO_DTYPE;
}

uint16_t pt_bf16_from_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if ((bits & 0x7fffffffU) > 0x7f800000U)
        return (uint16_t)(bits >> 16 | 0x40U);
    return (uint16_t)((bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
}

float pt_bf16_to_float(uint16_t bits)
{
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}
