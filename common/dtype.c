#include "common/dtype.h"

#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"

#define ROW(constant, ...) {__VA_ARGS__},
const struct pt_dtype_info pt_dtypes[] = {PT_DTYPES(ROW)};

enum pt_dtype pt_dtype_parse(const char *name)
{
    for (int type = 0; type < PT_COUNT(pt_dtypes); type++) {
        const struct pt_dtype_info *row = &pt_dtypes[type];
        if (row->floating && (!strcasecmp(name, row->name) || !strcasecmp(name, row->torch_name)))
            return (enum pt_dtype)type;
    }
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

void pt_dtype_widen(enum pt_dtype type, void *data, int64_t count)
{
    switch (type) {
    case PT_BF16:
        for (int64_t i = count - 1; i >= 0; i--) { /* backwards, since the elements grow */
            uint16_t narrow;
            memcpy(&narrow, (char *)data + i * sizeof narrow, sizeof narrow);
            float wide = pt_bf16_to_float(narrow);
            memcpy((char *)data + i * sizeof wide, &wide, sizeof wide);
        }
        break;
    case PT_FP32:
    case PT_INT16:
    case PT_INT32:
    case PT_NO_DTYPE:
        break;
    }
}

void pt_dtype_narrow(enum pt_dtype type, void *data, int64_t count)
{
    switch (type) {
    case PT_BF16:
        for (int64_t i = 0; i < count; i++) {
            float wide;
            memcpy(&wide, (char *)data + i * sizeof wide, sizeof wide);
            uint16_t narrow = pt_bf16_from_float(wide);
            memcpy((char *)data + i * sizeof narrow, &narrow, sizeof narrow);
        }
        break;
    case PT_FP32:
    case PT_INT16:
    case PT_INT32:
    case PT_NO_DTYPE:
        break;
    }
}
