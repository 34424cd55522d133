/*
 * The narrow types. Each is a recipe: how each operand of a linear layer's three matmuls is
 * quantised. kernels/narrow.h has the arithmetic and the layout in memory.
 */
#ifndef PENTAD_COMMON_RECIPE_H
#define PENTAD_COMMON_RECIPE_H

#include <stdbool.h>
#include <stdint.h>

#include "common/dtype.h"

#ifdef __cplusplus
extern "C" {
#endif

/* By their bits of exponent and mantissa, as the OCP's specifications have them. */
enum pt_minifloat { PT_E4M3, PT_E5M2, PT_E2M1 };

/* What an element is multiplied by to give its value. */
enum pt_scaling {
    PT_TENSOR_SCALE, /* the tensor's fp32 scale */
    PT_FP32_SCALES,  /* its block's, in fp32 */
    PT_E8M0_SCALES,  /* its block's, a power of two */
    PT_E4M3_SCALES,  /* its block's in E4M3, and the tensor's in fp32 */
};

/* Of a matrix whose columns a matmul sums over. */
struct pt_narrow_format {
    enum pt_minifloat element;
    enum pt_scaling scaling;
    int block_rows, block_cols; /* that share a scale: 1 row, or a square. 0 with no blocks */
    bool stochastic;            /* rounding; otherwise to nearest, ties to even */
    bool hadamard;              /* each 16 columns are rotated first */
};

/* y = INPUT WEIGHT^T; dx = GRADIENT WEIGHT_T^T; dweight = GRADIENT_T INPUT_T^T. */
enum pt_matmul_operand {
    PT_INPUT,
    PT_INPUT_T,
    PT_WEIGHT,
    PT_WEIGHT_T,
    PT_GRADIENT,
    PT_GRADIENT_T,
    PT_MATMUL_OPERANDS,
};

static inline bool pt_is_transposed(enum pt_matmul_operand operand)
{
    return operand == PT_INPUT_T || operand == PT_WEIGHT_T || operand == PT_GRADIENT_T;
}

enum pt_recipe { PT_NO_RECIPE, PT_FP8, PT_FP8_BLOCK, PT_MXFP8, PT_NVFP4, PT_RECIPES };

struct pt_recipe_info {
    const char *name;
    struct pt_narrow_format formats[PT_MATMUL_OPERANDS];
    int wide_percent;   /* of the layers, which stay in the compute type */
    int token_multiple; /* that cuBLASLt needs of a micro-batch */
    /* The GPUs on which cuBLASLt has it, by compute capability, as 90 for 9.0. */
    int first_sm, last_sm;
};

extern const struct pt_recipe_info pt_recipes[PT_RECIPES];

static inline int pt_recipe_bits(enum pt_recipe recipe)
{
    return pt_recipes[recipe].formats[PT_INPUT].element == PT_E2M1 ? 4 : 8;
}

/* Sets of recipes have the bit 1 << recipe for each. */
enum { PT_ALL_RECIPES = (1 << PT_RECIPES) - 2 };

unsigned pt_recipes_of_sm(int sm);

/* "bf16, fp8 or fp8-block", starting with `wide`. */
void pt_recipes_list(enum pt_dtype wide, unsigned recipes, char *text, size_t size);

/*
 * The value of dtype= or --dtype, in any letter case. With a recipe, *dtype is bf16, which is what
 * a GPU computes all else in. False if the name is unknown.
 */
bool pt_precision_parse(const char *name, enum pt_dtype *dtype, enum pt_recipe *recipe);

/* The recipe's name, or without one the type's. */
const char *pt_precision_label(enum pt_dtype dtype, enum pt_recipe recipe);

/*
 * Where the parts of a quantised [rows, cols] matrix lie, in bytes from its start. Its rows are
 * dense, and padded with zeros to `depth` elements: whole blocks, and a multiple of 16 bytes.
 */
struct pt_narrow_layout {
    int64_t depth, row_bytes;
    int64_t scales, scale_bytes; /* the blocks' */
    int64_t tensor_scale;
    int64_t bytes; /* a multiple of 256, as the other offsets are */
};

struct pt_narrow_layout pt_narrow_layout_of(struct pt_narrow_format format, int64_t rows,
                                            int64_t cols);

#ifdef __cplusplus
}
#endif

#endif
