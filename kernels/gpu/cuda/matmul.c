/*
 * Matrix products through cuBLASLt: bf16 operands, fp32 accumulation.
 *
 * cuBLASLt is column-major, so it sees each of our matrices transposed, and is asked for
 * out' = op(b)' op(a)'. Its first operand is therefore our b, and its bias runs along our rows.
 */
#include "kernels/gpu/cuda/matmul.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "kernels/gpu/cuda/library.h"

static cublasStatus_t create_layouts(const struct problem *problem,
                                     cublasLtMatrixLayout_t layouts[OPERANDS])
{
    cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
    for (int i = 0; i < OPERANDS && !status; i++) {
        const struct operand *operand = &problem->operands[i];
        status = cublasLtMatrixLayoutCreate(&layouts[i], operand->type, operand->rows,
                                            operand->cols, operand->stride);
    }
    return status;
}

static void destroy_layouts(const cublasLtMatrixLayout_t layouts[OPERANDS])
{
    for (int i = 0; i < OPERANDS; i++)
        if (layouts[i])
            cublasLtMatrixLayoutDestroy(layouts[i]);
}

static void clear_plan(struct plan *plan)
{
    if (plan->description)
        cublasLtMatmulDescDestroy(plan->description);
    destroy_layouts(plan->layouts);
    memset(plan, 0, sizeof *plan);
}

void pt_cuda_blas_open(struct pt_device *device)
{
    struct pt_cuda_blas *blas = device->blas = calloc(1, sizeof *blas);
    if (!blas) {
        (void)pt_out_of_memory(&device->failure);
        return;
    }
    const uint64_t workspace = PT_CUDA_WORKSPACE_BYTES;
    cublasStatus_t status = cublasLtCreate(&blas->handle);
    if (!status)
        status = cublasLtMatmulPreferenceCreate(&blas->preference);
    if (!status)
        status = cublasLtMatmulPreferenceSetAttribute(blas->preference,
                                                      CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                      &workspace, sizeof workspace);
    if (status)
        pt_cuda_fail(device, "cuBLASLt cannot start on the %s: %s", device->name,
                     cublasLtGetStatusString(status));
}

void pt_cuda_blas_close(struct pt_device *device)
{
    struct pt_cuda_blas *blas = device->blas;
    if (!blas)
        return;
    for (int set = 0; set < CACHE_SETS; set++)
        for (int way = 0; way < CACHE_WAYS; way++)
            clear_plan(&blas->plans[set][way]);
    if (blas->preference)
        cublasLtMatmulPreferenceDestroy(blas->preference);
    if (blas->handle)
        cublasLtDestroy(blas->handle);
    free(blas);
}

bool pt_cuda_blas_trusted(const struct pt_device *device)
{
    return !device->blas->distrusted;
}

/* The largest power of two that divides the address, up to the 16 that its fastest kernels need. */
static uint32_t alignment_of(const void *data)
{
    uintptr_t bits = (uintptr_t)data | 16;
    return (uint32_t)(bits & -bits);
}

static struct operand operand_of(struct pt_tensor tensor)
{
    return (struct operand){
        .rows = tensor.cols,
        .cols = tensor.rows,
        .stride = tensor.rows > 1 ? tensor.stride : tensor.cols,
        .type = tensor.type == PT_BF16 ? CUDA_R_16BF : CUDA_R_32F,
        .alignment = alignment_of(tensor.data),
    };
}

static struct problem problem_of(const struct pt_matmul *op)
{
    return (struct problem){
        .operands = {operand_of(op->b), operand_of(op->a), operand_of(op->out)},
        .first_operation = op->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N,
        .second_operation = op->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N,
        .bias_alignment = op->bias.data ? alignment_of(op->bias.data) : 0,
        .accumulate = op->accumulate,
    };
}

/* The problem's plan; or else the least recently used of its set, emptied. */
static struct plan *find_plan(struct pt_cuda_blas *blas, const struct problem *problem)
{
    uint64_t hash = 0;
    for (int i = 0; i < OPERANDS; i++)
        hash = pt_mix64(pt_mix64(hash + problem->operands[i].rows) + problem->operands[i].cols +
                        ((uint64_t)problem->operands[i].alignment << 32));

    struct plan *set = blas->plans[hash % CACHE_SETS], *oldest = set;
    for (struct plan *plan = set; plan < set + CACHE_WAYS; plan++) {
        if (plan->last_use && memcmp(&plan->problem, problem, sizeof *problem) == 0)
            return plan;
        if (plan->prepared == oldest->prepared ? plan->last_use < oldest->last_use
                                               : oldest->prepared)
            oldest = plan;
    }
    clear_plan(oldest);
    oldest->problem = *problem;
    return oldest;
}

static cublasStatus_t describe_plan(struct plan *plan)
{
    const struct problem *problem = &plan->problem;
    const struct {
        cublasLtMatmulDescAttributes_t name;
        int32_t value;
    } attributes[] = {
        {CUBLASLT_MATMUL_DESC_TRANSA, problem->first_operation},
        {CUBLASLT_MATMUL_DESC_TRANSB, problem->second_operation},
        {CUBLASLT_MATMUL_DESC_EPILOGUE,
         problem->bias_alignment ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT},
    };
    cublasStatus_t status =
        cublasLtMatmulDescCreate(&plan->description, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    for (int i = 0; i < PT_COUNT(attributes) && !status; i++)
        status = cublasLtMatmulDescSetAttribute(plan->description, attributes[i].name,
                                                &attributes[i].value, sizeof attributes[i].value);
    return status ? status : create_layouts(problem, plan->layouts);
}

cublasStatus_t pt_cuda_blas_candidates(struct pt_cuda_blas *blas, const struct plan *plan,
                                       cublasLtMatmulHeuristicResult_t *results, int *count)
{
    const struct operand *operands = plan->problem.operands;
    const struct {
        cublasLtMatmulPreferenceAttributes_t name;
        uint32_t value;
    } attributes[] = {
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, operands[FIRST].alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, operands[SECOND].alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, operands[OUT].alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, operands[OUT].alignment},
        /* The other ways to split k keep the partial sums in the output's type. */
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, operands[OUT].type == CUDA_R_32F
                                                         ? CUBLASLT_REDUCTION_SCHEME_MASK
                                                         : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
    };
    cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
    for (int i = 0; i < PT_COUNT(attributes) && !status; i++)
        status = cublasLtMatmulPreferenceSetAttribute(
            blas->preference, attributes[i].name, &attributes[i].value, sizeof attributes[i].value);
    if (status)
        return status;
    return cublasLtMatmulAlgoGetHeuristic(
        blas->handle, plan->description, plan->layouts[FIRST], plan->layouts[SECOND],
        plan->layouts[OUT], plan->layouts[OUT], blas->preference, *count, results, count);
}

static cublasStatus_t choose_algorithm(struct pt_cuda_blas *blas, struct plan *plan)
{
    cublasLtMatmulHeuristicResult_t best;
    int found = 1;
    cublasStatus_t status = pt_cuda_blas_candidates(blas, plan, &best, &found);
    plan->unsupported = status ? status == CUBLAS_STATUS_NOT_SUPPORTED : !found;
    if (plan->unsupported || status)
        return plan->unsupported ? CUBLAS_STATUS_SUCCESS : status;
    plan->algorithm = best.algo;
    return best.state;
}

cublasStatus_t pt_cuda_blas_plan(struct pt_cuda_blas *blas, const struct pt_matmul *op,
                                 struct plan **found)
{
    const struct problem problem = problem_of(op);
    struct plan *plan = *found = find_plan(blas, &problem);
    bool fresh = plan->last_use == 0;

    cublasStatus_t status = fresh ? describe_plan(plan) : CUBLAS_STATUS_SUCCESS;
    /* Before the heuristic, which looks at this pointer's alignment. */
    if (!status && op->bias.data)
        status =
            cublasLtMatmulDescSetAttribute(plan->description, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                           &op->bias.data, sizeof op->bias.data);
    if (!status && fresh)
        status = choose_algorithm(blas, plan);
    if (!status)
        plan->last_use = ++blas->clock;
    return status;
}

cublasStatus_t pt_cuda_blas_execute(struct pt_device *device, const struct pt_matmul *op,
                                    const struct plan *plan,
                                    const cublasLtMatrixLayout_t layouts[OPERANDS])
{
    const float alpha = 1, beta = op->accumulate ? 1 : 0;
    return cublasLtMatmul(device->blas->handle, plan->description, &alpha, op->b.data,
                          layouts[FIRST], op->a.data, layouts[SECOND], &beta, op->out.data,
                          layouts[OUT], op->out.data, layouts[OUT], &plan->algorithm,
                          device->workspace, PT_CUDA_WORKSPACE_BYTES, device->stream);
}

static bool suits(const struct pt_cuda_blas *blas, const struct plan *plan,
                  const cublasLtMatrixLayout_t layouts[OPERANDS])
{
    cublasLtMatmulHeuristicResult_t result;
    return !plan->unsupported &&
           !cublasLtMatmulAlgoCheck(blas->handle, plan->description, layouts[FIRST],
                                    layouts[SECOND], layouts[OUT], layouts[OUT], &plan->algorithm,
                                    &result) &&
           result.workspaceSize <= PT_CUDA_WORKSPACE_BYTES;
}

static cublasStatus_t multiply(struct pt_device *device, const struct pt_matmul *op)
{
    struct plan *plan;
    cublasStatus_t status = pt_cuda_blas_plan(device->blas, op, &plan);
    if (!status && plan->unsupported)
        pt_gpu_builtin_matmul(device, op);
    else if (!status)
        status = pt_cuda_blas_execute(device, op, plan, plan->layouts);
    return status;
}

static cublasStatus_t multiply_like(struct pt_device *device, const struct pt_matmul *op,
                                    const struct pt_matmul *model)
{
    const struct problem problem = problem_of(op);
    cublasLtMatrixLayout_t layouts[OPERANDS] = {0};
    struct plan *plan;
    cublasStatus_t status = pt_cuda_blas_plan(device->blas, model, &plan);
    if (!status)
        status = create_layouts(&problem, layouts);
    if (!status)
        status = suits(device->blas, plan, layouts)
                     ? pt_cuda_blas_execute(device, op, plan, layouts)
                     : CUBLAS_STATUS_NOT_SUPPORTED;
    destroy_layouts(layouts);
    /* An algorithm may pass the check and still refuse the product. */
    return status == CUBLAS_STATUS_NOT_SUPPORTED ? multiply(device, op) : status;
}

void pt_gpu_matmul_like(struct pt_device *device, const struct pt_matmul *op,
                        const struct pt_matmul *model)
{
    if (pt_cuda_failed(device) || pt_tensor_count(op->out) == 0)
        return;
    int64_t k = op->transpose_a ? op->a.rows : op->a.cols;
    if (k == 0 && !op->bias.data)
        return;
    if (k <= 1) {
        /* cuBLASLt refuses an empty product, and has been known to refuse one over one token. */
        pt_gpu_outer_product(device, op);
        return;
    }
    if (device->blas->distrusted) {
        pt_gpu_builtin_matmul(device, op);
        return;
    }
    cublasStatus_t status = model == op ? multiply(device, op) : multiply_like(device, op, model);
    if (status)
        pt_cuda_fail(device,
                     "cuBLASLt failed on the %s with m=%" PRId64 ", n=%" PRId64 ", k=%" PRId64
                     ": %s; set CUBLASLT_LOG_LEVEL=1 for the reason",
                     device->name, op->out.rows, op->out.cols, k, cublasLtGetStatusString(status));
}

void pt_gpu_matmul(struct pt_device *device, const struct pt_matmul *op)
{
    pt_gpu_matmul_like(device, op, op);
}
