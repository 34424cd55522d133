#include "kernels/gpu/cuda/blas.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"

static cublasStatus_t create_layouts(const struct pt_blas_problem *problem,
                                     cublasLtMatrixLayout_t layouts[PT_BLAS_OPERANDS])
{
    cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
    for (int i = 0; i < PT_BLAS_OPERANDS && !status; i++) {
        const struct pt_blas_operand *operand = &problem->operands[i];
        status = cublasLtMatrixLayoutCreate(&layouts[i], operand->type, operand->rows,
                                            operand->cols, operand->stride);
    }
    return status;
}

static void destroy_layouts(const cublasLtMatrixLayout_t layouts[PT_BLAS_OPERANDS])
{
    for (int i = 0; i < PT_BLAS_OPERANDS; i++)
        if (layouts[i])
            cublasLtMatrixLayoutDestroy(layouts[i]);
}

static void clear_plan(struct pt_blas_plan *plan)
{
    if (plan->description)
        cublasLtMatmulDescDestroy(plan->description);
    destroy_layouts(plan->layouts);
    memset(plan, 0, sizeof *plan);
}

void pt_cuda_blas_open(struct pt_device *device)
{
    struct pt_gpu_blas *blas = device->blas = calloc(1, sizeof *blas);
    if (!blas) {
        (void)pt_out_of_memory(&device->failure);
        return;
    }
    const uint64_t workspace = PT_GPU_WORKSPACE_BYTES;
    cublasStatus_t status = cublasLtCreate(&blas->handle);
    if (!status)
        status = cublasLtMatmulPreferenceCreate(&blas->preference);
    if (!status)
        status = cublasLtMatmulPreferenceSetAttribute(blas->preference,
                                                      CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                      &workspace, sizeof workspace);
    if (status)
        pt_gpu_fail(device, "cuBLASLt cannot start on the %s: %s", device->name,
                    cublasLtGetStatusString(status));
    device->recipes = pt_cuda_blas_recipes(device);
    if (device->recipes >> PT_NVFP4 & 1)
        pt_gpu_check(device, cudaMalloc((void **)&blas->factors, 2 * sizeof *blas->factors),
                     "allocating the workspace");
}

void pt_cuda_blas_close(struct pt_device *device)
{
    struct pt_gpu_blas *blas = device->blas;
    if (!blas)
        return;
    for (int set = 0; set < PT_BLAS_CACHE_SETS; set++)
        for (int way = 0; way < PT_BLAS_CACHE_WAYS; way++)
            clear_plan(&blas->plans[set][way]);
    if (blas->factors)
        cudaFree(blas->factors);
    if (blas->preference)
        cublasLtMatmulPreferenceDestroy(blas->preference);
    if (blas->handle)
        cublasLtDestroy(blas->handle);
    free(blas);
}

/* The largest power of two that divides the address, up to the 16 that its fastest kernels need. */
uint32_t pt_blas_alignment_of(const void *data)
{
    uintptr_t bits = (uintptr_t)data | 16;
    return (uint32_t)(bits & -bits);
}

static cudaDataType type_of(enum pt_dtype type)
{
    switch (type) {
    case PT_FP32:
        return CUDA_R_32F;
    case PT_BF16:
        return CUDA_R_16BF;
    case PT_INT16:
    case PT_INT32:
    case PT_NO_DTYPE:
        break;
    }
    return CUDA_R_32I; /* which cuBLASLt refuses in a matmul of reals */
}

struct pt_blas_operand pt_blas_operand_of(struct pt_tensor tensor)
{
    return (struct pt_blas_operand){
        .rows = tensor.cols,
        .cols = tensor.rows,
        .stride = tensor.rows > 1 ? tensor.stride : tensor.cols,
        .type = type_of(tensor.type),
        .alignment = pt_blas_alignment_of(tensor.data),
    };
}

/* The problem's plan; or else the least recently used of its set, emptied. */
static struct pt_blas_plan *find_plan(struct pt_gpu_blas *blas,
                                      const struct pt_blas_problem *problem)
{
    uint64_t hash = 0;
    for (int i = 0; i < PT_BLAS_OPERANDS; i++)
        hash = pt_mix64(pt_mix64(hash + problem->operands[i].rows) + problem->operands[i].cols +
                        ((uint64_t)problem->operands[i].alignment << 32));

    struct pt_blas_plan *set = blas->plans[hash % PT_BLAS_CACHE_SETS], *oldest = set;
    for (struct pt_blas_plan *plan = set; plan < set + PT_BLAS_CACHE_WAYS; plan++) {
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

static cublasStatus_t describe_plan(const struct pt_gpu_blas *blas, struct pt_blas_plan *plan)
{
    const struct pt_blas_problem *problem = &plan->problem;
    const struct {
        cublasLtMatmulDescAttributes_t name;
        int32_t value;
    } attributes[] = {
        {CUBLASLT_MATMUL_DESC_TRANSA, problem->operations[PT_BLAS_FIRST]},
        {CUBLASLT_MATMUL_DESC_TRANSB, problem->operations[PT_BLAS_SECOND]},
        {CUBLASLT_MATMUL_DESC_EPILOGUE,
         problem->bias_alignment ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT},
        {CUBLASLT_MATMUL_DESC_POINTER_MODE, problem->pointer_mode},
        {CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, blas->processors},
#if CUBLAS_VERSION >= 120800
        {CUBLASLT_MATMUL_DESC_A_SCALE_MODE, problem->scale_modes[PT_BLAS_FIRST]},
        {CUBLASLT_MATMUL_DESC_B_SCALE_MODE, problem->scale_modes[PT_BLAS_SECOND]},
#endif
    };
    cublasStatus_t status =
        cublasLtMatmulDescCreate(&plan->description, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    /* 0 is each one's default, and the library may be too old to know the attribute. */
    for (int i = 0; i < PT_COUNT(attributes) && !status; i++)
        if (attributes[i].value)
            status =
                cublasLtMatmulDescSetAttribute(plan->description, attributes[i].name,
                                               &attributes[i].value, sizeof attributes[i].value);
    return status ? status : create_layouts(problem, plan->layouts);
}

cublasStatus_t pt_blas_list_candidates(struct pt_gpu_blas *blas, const struct pt_blas_plan *plan,
                                       cublasLtMatmulHeuristicResult_t *results, int *count)
{
    const struct pt_blas_operand *operands = plan->problem.operands;
    const struct {
        cublasLtMatmulPreferenceAttributes_t name;
        uint32_t value;
    } attributes[] = {
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, operands[PT_BLAS_FIRST].alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, operands[PT_BLAS_SECOND].alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, operands[PT_BLAS_OUT].alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, operands[PT_BLAS_OUT].alignment},
        /* The other ways to split k keep the partial sums in the output's type. */
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, operands[PT_BLAS_OUT].type == CUDA_R_32F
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
        blas->handle, plan->description, plan->layouts[PT_BLAS_FIRST],
        plan->layouts[PT_BLAS_SECOND], plan->layouts[PT_BLAS_OUT], plan->layouts[PT_BLAS_OUT],
        blas->preference, *count, results, count);
}

static cublasStatus_t choose_algorithm(struct pt_gpu_blas *blas, struct pt_blas_plan *plan)
{
    cublasLtMatmulHeuristicResult_t best;
    int found = 1;
    cublasStatus_t status = pt_blas_list_candidates(blas, plan, &best, &found);
    plan->unsupported = status ? status == CUBLAS_STATUS_NOT_SUPPORTED : !found;
    if (plan->unsupported || status)
        return plan->unsupported ? CUBLAS_STATUS_SUCCESS : status;
    plan->algorithm = best.algo;
    return best.state;
}

static cublasStatus_t point_at(const struct pt_blas_plan *plan, const struct pt_blas_call *call)
{
    const struct {
        cublasLtMatmulDescAttributes_t name;
        const void *value;
    } pointers[] = {
        {CUBLASLT_MATMUL_DESC_BIAS_POINTER, call->bias},
        {CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, call->scales[PT_BLAS_FIRST]},
        {CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, call->scales[PT_BLAS_SECOND]},
    };
    cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
    for (int i = 0; i < PT_COUNT(pointers) && !status; i++)
        if (pointers[i].value)
            status = cublasLtMatmulDescSetAttribute(plan->description, pointers[i].name,
                                                    &pointers[i].value, sizeof pointers[i].value);
    return status;
}

cublasStatus_t pt_blas_plan_for(struct pt_gpu_blas *blas, const struct pt_blas_call *call,
                                struct pt_blas_plan **found)
{
    struct pt_blas_plan *plan = *found = find_plan(blas, &call->problem);
    bool fresh = plan->last_use == 0;

    cublasStatus_t status = fresh ? describe_plan(blas, plan) : CUBLAS_STATUS_SUCCESS;
    /* Before the heuristic, which looks at the pointers. */
    if (!status)
        status = point_at(plan, call);
    if (!status && fresh)
        status = choose_algorithm(blas, plan);
    if (!status)
        plan->last_use = ++blas->clock;
    return status;
}

cublasStatus_t pt_blas_execute(struct pt_device *device, const struct pt_blas_call *call,
                               const struct pt_blas_plan *plan)
{
    const cublasLtMatrixLayout_t *layouts = plan->layouts;
    const float on_host[] = {1, call->problem.accumulate ? 1 : 0};
    const float *factors = call->problem.pointer_mode == CUBLASLT_POINTER_MODE_DEVICE
                               ? device->blas->factors
                               : on_host;
    void *out = call->data[PT_BLAS_OUT];
    return cublasLtMatmul(device->blas->handle, plan->description, factors,
                          call->data[PT_BLAS_FIRST], layouts[PT_BLAS_FIRST],
                          call->data[PT_BLAS_SECOND], layouts[PT_BLAS_SECOND], factors + 1, out,
                          layouts[PT_BLAS_OUT], out, layouts[PT_BLAS_OUT], &plan->algorithm,
                          device->workspace, PT_GPU_WORKSPACE_BYTES, device->stream);
}

void pt_blas_describe_sizes(const struct pt_blas_problem *problem, char *text, size_t size)
{
    const struct pt_blas_operand *first = &problem->operands[PT_BLAS_FIRST],
                                 *out = &problem->operands[PT_BLAS_OUT];
    snprintf(text, size, "m=%" PRId64 ", n=%" PRId64 " and k=%" PRId64, out->cols, out->rows,
             problem->operations[PT_BLAS_FIRST] == CUBLAS_OP_N ? first->cols : first->rows);
}

void pt_blas_check(struct pt_device *device, cublasStatus_t status,
                   const struct pt_blas_problem *problem)
{
    if (!status)
        return;
    char sizes[96];
    pt_blas_describe_sizes(problem, sizes, sizeof sizes);
    pt_gpu_fail(device,
                "cuBLASLt failed on the %s with %s: %s; set CUBLASLT_LOG_LEVEL=1 for the reason",
                device->name, sizes, cublasLtGetStatusString(status));
}

void pt_cuda_describe_blas(struct pt_library_info *info)
{
    size_t version = cublasLtGetVersion();
    snprintf(info->matmul, sizeof info->matmul, "cuBLASLt %zu.%zu.%zu", version / 10000,
             version / 100 % 100, version % 100);
}
