/*
 * Matmuls of the narrow types through cuBLASLt, in the one form that all GPUs have: its TN, with
 * both operands' terms along their rows. Fast accumulation stays off: with it, Hopper keeps a whole
 * sum in 14 bits.
 */
#include <math.h>

#include "kernels/gpu/cuda/blas.h"
#include "kernels/gpu/sample.h"

/*
 * The releases that brought each recipe. 12.8.0 has blocks of 16 and 32, but not on GeForce cards,
 * and its cache of heuristics confuses them with tensors' scales.
 */
#define FP8_ON_ADA 120103
#define BYTE_SCALES 120804
#define FP32_SCALES 120900

unsigned pt_cuda_blas_recipes(const struct pt_device *device)
{
    const size_t running = cublasLtGetVersion();
    const size_t version = running < CUBLAS_VERSION ? running : CUBLAS_VERSION;
    const size_t needed[] = {
        [PT_TENSOR_SCALE] = device->architecture < 90 ? FP8_ON_ADA : 0,
        [PT_FP32_SCALES] = FP32_SCALES,
        [PT_E8M0_SCALES] = BYTE_SCALES,
        [PT_E4M3_SCALES] = BYTE_SCALES,
    };
    unsigned recipes = pt_recipes_of_sm(device->architecture);
    for (int recipe = PT_FP8; recipe < PT_RECIPES; recipe++)
        if (version < needed[pt_recipes[recipe].formats[PT_INPUT].scaling])
            recipes &= ~(1U << recipe);
    return recipes;
}

static cudaDataType type_of(enum pt_minifloat element)
{
#if CUBLAS_VERSION >= BYTE_SCALES
    if (element == PT_E2M1)
        return CUDA_R_4F_E2M1;
#endif
    return element == PT_E5M2 ? CUDA_R_8F_E5M2 : CUDA_R_8F_E4M3;
}

/* 0, the default, is the tensor's scale. */
static int32_t scale_mode_of(struct pt_narrow_format format)
{
    static const int32_t modes[PT_E4M3_SCALES + 1][2] = {
        [PT_TENSOR_SCALE] = {0},
#if CUBLAS_VERSION >= FP32_SCALES
        [PT_FP32_SCALES] = {CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F,
                            CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F},
#endif
#if CUBLAS_VERSION >= BYTE_SCALES
        [PT_E8M0_SCALES] = {CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0,
                            CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0},
        [PT_E4M3_SCALES] = {CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3,
                            CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3},
#endif
    };
    return modes[format.scaling][format.block_rows > 1];
}

static struct pt_blas_operand operand_of(const struct pt_narrow *x)
{
    return (struct pt_blas_operand){x->depth, x->rows, x->depth, type_of(x->format.element),
                                    pt_blas_alignment_of(x->data)};
}

static const void *scales_of(const struct pt_narrow *x)
{
    return x->format.scaling == PT_TENSOR_SCALE ? x->tensor_scale : x->scales;
}

/* cuBLASLt takes one level of scales. A second goes in alpha, which the host must not wait for. */
static bool scales_in_alpha(const struct pt_narrow_matmul *op)
{
    return op->a.format.scaling == PT_E4M3_SCALES;
}

static struct pt_blas_call call_of(const struct pt_narrow_matmul *op)
{
    return (struct pt_blas_call){
        .problem = {.operands = {operand_of(&op->b), operand_of(&op->a),
                                 pt_blas_operand_of(op->out)},
                    .operations = {CUBLAS_OP_T, CUBLAS_OP_N},
                    .scale_modes = {scale_mode_of(op->b.format), scale_mode_of(op->a.format)},
                    .pointer_mode = scales_in_alpha(op) ? CUBLASLT_POINTER_MODE_DEVICE
                                                        : CUBLASLT_POINTER_MODE_HOST,
                    .bias_alignment = op->bias.data ? pt_blas_alignment_of(op->bias.data) : 0,
                    .accumulate = op->accumulate},
        .data = {op->b.data, op->a.data, op->out.data},
        .bias = op->bias.data,
        .scales = {scales_of(&op->b), scales_of(&op->a)},
    };
}

/* False if there is nothing to do, or the device has failed. */
static bool check(struct pt_device *device, const struct pt_narrow_matmul *op)
{
    int recipe = PT_FP8;
    while (pt_recipes[recipe].formats[PT_INPUT].scaling != op->a.format.scaling)
        recipe++;
    if (!(device->recipes >> recipe & 1))
        pt_gpu_fail(device, "the %s has no matmul in %s", device->name, pt_recipes[recipe].name);
    pt_gpu_check_type(device, op->out, "matmul");
    return !pt_gpu_failed(device) && pt_tensor_count(op->out) > 0;
}

static void set_factors(struct pt_device *device, const struct pt_narrow_matmul *op)
{
    if (scales_in_alpha(op))
        pt_gpu_narrow_factors(device, device->blas->factors, op);
}

void pt_gpu_narrow_matmul(struct pt_device *device, const struct pt_narrow_matmul *op)
{
    if (!check(device, op))
        return;
    const struct pt_blas_call call = call_of(op);
    struct pt_blas_plan *plan = NULL;
    if (!device->blas->distrusted)
        pt_blas_check(device, pt_blas_plan_for(device->blas, &call, &plan), &call.problem);
    if (plan && !plan->unsupported && !pt_gpu_failed(device)) {
        set_factors(device, op);
        /* The heuristic is never told beta, so it can offer what the call then refuses. */
        cublasStatus_t status = pt_blas_execute(device, &call, plan);
        plan->unsupported = status == CUBLAS_STATUS_NOT_SUPPORTED;
        if (!plan->unsupported)
            pt_blas_check(device, status, &call.problem);
    }
    if (!plan || plan->unsupported)
        pt_gpu_builtin_narrow_matmul(device, op);
}

/*
 * For both types of output. Two roundings to bf16 differ by at most this much of the value. Ada and
 * Hopper add 8-bit products in 14 bits, and move the sums to fp32 only now and then.
 */
static const double TOLERANCE = 0x1p-7;

static void compare(struct pt_device *device, const void *like, bool by_timing,
                    struct pt_library_choice *choice)
{
    const struct pt_narrow_matmul *shape = like;
    /* As large as the sums, so that leaving out the bias or the old values shows. */
    float size = sqrtf((float)shape->a.depth) / 2;
    struct pt_gpu_samples samples = {.device = device};
    struct pt_narrow_matmul op = *shape;
    op.a = pt_gpu_narrow_sample(&samples, shape->a, 1);
    op.b = pt_gpu_narrow_sample(&samples, shape->b, 2);
    op.bias = pt_gpu_sample(&samples, shape->bias, size, 3);
    op.out = pt_gpu_sample(&samples, shape->out, size, 4);
    struct pt_narrow_matmul twin = op;
    twin.out = pt_gpu_sample(&samples, shape->out, size, 4);

    const struct pt_blas_call timed = call_of(&twin);
    set_factors(device, &twin);
    pt_blas_choose(device, &timed, by_timing, choice);
    pt_gpu_copy(device, twin.out, op.out);
    pt_gpu_narrow_matmul(device, &op);
    pt_gpu_builtin_narrow_matmul(device, &twin);
    pt_gpu_compare(&samples, op.out, twin.out, TOLERANCE);
    choice->error = samples.error;
    pt_gpu_samples_free(&samples);
}

void pt_gpu_prepare_narrow_matmul(struct pt_device *device, const struct pt_narrow_matmul *op,
                                  const struct pt_library_request *request,
                                  struct pt_library_choice *choice)
{
    const struct pt_blas_call call = call_of(op);
    pt_blas_prepare(device, &call, check(device, op) ? compare : NULL, op, request, choice);
}
