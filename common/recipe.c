#include "common/recipe.h"

#include <limits.h>
#include <stdio.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/text.h"

const struct pt_recipe_info pt_recipes[PT_RECIPES] = {
    /* Micikevicius et al., 2022, with each scale from the tensor's present maximum. */
    [PT_FP8] = {"fp8",
                {[PT_INPUT] = {PT_E4M3, .scaling = PT_TENSOR_SCALE},
                 [PT_INPUT_T] = {PT_E4M3, .scaling = PT_TENSOR_SCALE},
                 [PT_WEIGHT] = {PT_E4M3, .scaling = PT_TENSOR_SCALE},
                 [PT_WEIGHT_T] = {PT_E4M3, .scaling = PT_TENSOR_SCALE},
                 [PT_GRADIENT] = {PT_E5M2, .scaling = PT_TENSOR_SCALE},
                 [PT_GRADIENT_T] = {PT_E5M2, .scaling = PT_TENSOR_SCALE}},
                .token_multiple = 1,
                .first_sm = 89,
                .last_sm = INT_MAX},
    /* DeepSeek-V3's. */
    [PT_FP8_BLOCK] = {"fp8-block",
                      {[PT_INPUT] = {PT_E4M3, PT_FP32_SCALES, 1, .block_cols = 128},
                       [PT_INPUT_T] = {PT_E4M3, PT_FP32_SCALES, 1, .block_cols = 128},
                       [PT_WEIGHT] = {PT_E4M3, PT_FP32_SCALES, 128, .block_cols = 128},
                       [PT_WEIGHT_T] = {PT_E4M3, PT_FP32_SCALES, 128, .block_cols = 128},
                       [PT_GRADIENT] = {PT_E4M3, PT_FP32_SCALES, 1, .block_cols = 128},
                       [PT_GRADIENT_T] = {PT_E4M3, PT_FP32_SCALES, 1, .block_cols = 128}},
                      .token_multiple = 8, /* 4 in the manual, but Transformer Engine found 8 */
                      .first_sm = 90,
                      .last_sm = 90},
    /* Mishra et al., 2025. */
    [PT_MXFP8] = {"mxfp8",
                  {[PT_INPUT] = {PT_E4M3, PT_E8M0_SCALES, 1, .block_cols = 32},
                   [PT_INPUT_T] = {PT_E4M3, PT_E8M0_SCALES, 1, .block_cols = 32},
                   [PT_WEIGHT] = {PT_E4M3, PT_E8M0_SCALES, 1, .block_cols = 32},
                   [PT_WEIGHT_T] = {PT_E4M3, PT_E8M0_SCALES, 1, .block_cols = 32},
                   [PT_GRADIENT] = {PT_E4M3, PT_E8M0_SCALES, 1, .block_cols = 32},
                   [PT_GRADIENT_T] = {PT_E4M3, PT_E8M0_SCALES, 1, .block_cols = 32}},
                  .token_multiple = 1,
                  .first_sm = 100,
                  .last_sm = INT_MAX},
    /* NVIDIA, arXiv 2509.25149. */
    [PT_NVFP4] = {"nvfp4",
                  {[PT_INPUT] = {PT_E2M1, PT_E4M3_SCALES, 1, .block_cols = 16},
                   [PT_INPUT_T] = {PT_E2M1, PT_E4M3_SCALES, 1, .block_cols = 16, .hadamard = true},
                   [PT_WEIGHT] = {PT_E2M1, PT_E4M3_SCALES, 16, .block_cols = 16},
                   [PT_WEIGHT_T] = {PT_E2M1, PT_E4M3_SCALES, 16, .block_cols = 16},
                   [PT_GRADIENT] = {PT_E2M1, PT_E4M3_SCALES, 1, .block_cols = 16,
                                    .stochastic = true},
                   [PT_GRADIENT_T] = {PT_E2M1, PT_E4M3_SCALES, 1, .block_cols = 16,
                                      .stochastic = true, .hadamard = true}},
                  .wide_percent = 15,
                  .token_multiple = 1,
                  .first_sm = 100,
                  .last_sm = INT_MAX},
};

unsigned pt_recipes_of_sm(int sm)
{
    unsigned recipes = 0;
    for (int recipe = PT_FP8; recipe < PT_RECIPES; recipe++)
        if (sm >= pt_recipes[recipe].first_sm && sm <= pt_recipes[recipe].last_sm)
            recipes |= 1U << recipe;
    return recipes;
}

void pt_recipes_list(enum pt_dtype wide, unsigned recipes, char *text, size_t size)
{
    snprintf(text, size, "%s", pt_dtype_name(wide));
    for (int recipe = PT_FP8; recipe < PT_RECIPES; recipe++)
        if (recipes >> recipe & 1)
            pt_append(text, size, "%s%s", recipes >> (recipe + 1) ? ", " : " or ",
                      pt_recipes[recipe].name);
}

bool pt_precision_parse(const char *name, enum pt_dtype *dtype, enum pt_recipe *recipe)
{
    *recipe = PT_NO_RECIPE;
    for (int i = PT_FP8; i < PT_RECIPES; i++)
        if (!strcasecmp(name, pt_recipes[i].name))
            *recipe = (enum pt_recipe)i;
    *dtype = *recipe ? PT_BF16 : pt_dtype_parse(name);
    return *dtype != PT_NO_DTYPE;
}

const char *pt_precision_label(enum pt_dtype dtype, enum pt_recipe recipe)
{
    return recipe ? pt_recipes[recipe].name : pt_dtype_name(dtype);
}

static int64_t scale_bytes(struct pt_narrow_format format, int64_t rows, int64_t depth)
{
    const int64_t fp32 = sizeof(float);
    switch (format.scaling) {
    case PT_FP32_SCALES:
        if (format.block_rows == 1)
            return fp32 * pt_round_up(rows, 4) * (depth / format.block_cols);
        return fp32 * pt_ceil_div(rows, format.block_rows) *
               pt_round_up(depth / format.block_cols, 4);
    case PT_E8M0_SCALES:
    case PT_E4M3_SCALES:
        return pt_round_up(rows, 128) * pt_round_up(depth / format.block_cols, 4);
    case PT_TENSOR_SCALE:
        break;
    }
    return 0;
}

struct pt_narrow_layout pt_narrow_layout_of(struct pt_narrow_format format, int64_t rows,
                                            int64_t cols)
{
    enum { ALIGNMENT = 256, ROW_BYTES = 16 };
    int64_t per_byte = format.element == PT_E2M1 ? 2 : 1;
    struct pt_narrow_layout layout = {
        .depth = pt_round_up(cols, pt_max(format.block_cols, ROW_BYTES * per_byte))};
    layout.row_bytes = layout.depth / per_byte;
    layout.scales = pt_round_up(rows * layout.row_bytes, ALIGNMENT);
    layout.scale_bytes = scale_bytes(format, rows, layout.depth);
    layout.tensor_scale = layout.scales + pt_round_up(layout.scale_bytes, ALIGNMENT);
    layout.bytes = layout.tensor_scale + ALIGNMENT;
    return layout;
}
