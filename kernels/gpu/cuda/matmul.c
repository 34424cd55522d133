/* Matmuls through cuBLASLt: bf16 operands, fp32 accumulation. */
#include <math.h>

#include "kernels/gpu/cuda/blas.h"
#include "kernels/gpu/sample.h"

static struct pt_blas_call call_of(const struct pt_matmul *op)
{
    return (struct pt_blas_call){
        .problem = {.operands = {pt_blas_operand_of(op->b), pt_blas_operand_of(op->a),
                                 pt_blas_operand_of(op->out)},
                    .operations = {op->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N,
                                   op->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N},
                    .bias_alignment = op->bias.data ? pt_blas_alignment_of(op->bias.data) : 0,
                    .accumulate = op->accumulate},
        .data = {op->b.data, op->a.data, op->out.data},
        .bias = op->bias.data,
    };
}

static cublasStatus_t multiply(struct pt_device *device, const struct pt_matmul *op,
                               const struct pt_blas_call *call)
{
    struct pt_blas_plan *plan;
    cublasStatus_t status = pt_blas_plan_for(device->blas, call, &plan);
    if (!status && plan->unsupported)
        pt_gpu_builtin_matmul(device, op);
    else if (!status)
        status = pt_blas_execute(device, call, plan);
    return status;
}

void pt_gpu_matmul(struct pt_device *device, const struct pt_matmul *op)
{
    pt_gpu_check_type(device, op->out, "matmul");
    if (pt_gpu_failed(device) || pt_tensor_count(op->out) == 0)
        return;
    int64_t k = pt_matmul_depth(op);
    if (k == 0 && !op->bias.data)
        return;
    if (k <= 1) {
        /* cuBLASLt refuses an empty matmul, and has been known to refuse one over one token. */
        pt_gpu_outer_product(device, op);
        return;
    }
    if (device->blas->distrusted) {
        pt_gpu_builtin_matmul(device, op);
        return;
    }
    const struct pt_blas_call call = call_of(op);
    pt_blas_check(device, multiply(device, op, &call), &call.problem);
}

/* Two roundings to bf16 differ by at most 2^-7. Tensor cores truncate their fp32 sums. */
static const double BF16_TOLERANCE = 0x1p-7, FP32_TOLERANCE = 0x1p-10;

static void compare(struct pt_device *device, const void *like, bool by_timing,
                    struct pt_library_choice *choice)
{
    const struct pt_matmul *shape = like;
    /* As large as the sums, so that leaving out the bias or the old values shows. */
    float size = sqrtf((float)pt_matmul_depth(shape)) / 2;
    struct pt_gpu_samples samples = {.device = device};
    struct pt_matmul op = *shape;
    op.a = pt_gpu_sample(&samples, shape->a, 1, 1);
    op.b = pt_gpu_sample(&samples, shape->b, 1, 2);
    op.bias = pt_gpu_sample(&samples, shape->bias, size, 3);
    op.out = pt_gpu_sample(&samples, shape->out, size, 4);
    struct pt_matmul twin = op;
    twin.out = pt_gpu_sample(&samples, shape->out, size, 4);

    /* The timing spoils the twin's old values, so it comes first, and they are copied back. */
    const struct pt_blas_call timed = call_of(&twin);
    pt_blas_choose(device, &timed, by_timing, choice);
    pt_gpu_copy(device, twin.out, op.out);
    pt_gpu_matmul(device, &op);
    pt_gpu_builtin_matmul(device, &twin);
    pt_gpu_compare(&samples, op.out, twin.out,
                   op.out.type == PT_BF16 ? BF16_TOLERANCE : FP32_TOLERANCE);
    choice->error = samples.error;
    pt_gpu_samples_free(&samples);
}

void pt_gpu_prepare_matmul(struct pt_device *device, const struct pt_matmul *op,
                           const struct pt_library_request *request,
                           struct pt_library_choice *choice)
{
    const struct pt_blas_call call = call_of(op);
    bool asked = pt_tensor_count(op->out) > 0 && pt_matmul_depth(op) > 1;
    pt_blas_prepare(device, &call, asked ? compare : NULL, op, request, choice);
}
