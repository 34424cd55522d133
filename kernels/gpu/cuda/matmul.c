/*
 * Matmuls through cuBLASLt: bf16 operands, fp32 accumulation.
 *
 * cuBLASLt is column-major, so it sees each of our matrices transposed, and is asked for
 * out' = op(b)' op(a)'. Its first operand is therefore our b, and its bias runs along our rows.
 */
#include <cublasLt.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "kernels/gpu/cuda/libraries.h"
#include "kernels/gpu/sample.h"

/* A dense model has a few dozen shapes, and each matmul of an expert a few dozen more. */
enum { CACHE_SETS = 256, CACHE_WAYS = 8 };

enum { FIRST, SECOND, OUT, OPERANDS };

/* All that the choice of algorithm depends on. It has no padding, so it compares as bytes. */
struct problem {
    struct operand {
        int64_t rows, cols, stride; /* column-major */
        cudaDataType type;
        uint32_t alignment; /* bytes */
    } operands[OPERANDS];
    int32_t first_operation, second_operation; /* cublasOperation_t */
    uint32_t bias_alignment;                   /* 0: no bias */
    uint32_t accumulate;
};

struct blas_plan {
    struct problem problem;
    uint64_t last_use; /* 0: empty */
    cublasLtMatmulDesc_t description;
    cublasLtMatrixLayout_t layouts[OPERANDS];
    cublasLtMatmulAlgo_t algorithm;
    bool unsupported; /* cuBLASLt has no algorithm, so our own kernel runs */
    bool prepared;    /* checked, and perhaps timed: it is the last of its set to be evicted */
};

struct pt_gpu_blas {
    cublasLtHandle_t handle;
    cublasLtMatmulPreference_t preference;
    uint64_t clock;
    bool distrusted; /* it gave a wrong result, and so our own kernel runs */
    struct blas_plan plans[CACHE_SETS][CACHE_WAYS];
};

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

static void clear_plan(struct blas_plan *plan)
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
}

void pt_cuda_blas_close(struct pt_device *device)
{
    struct pt_gpu_blas *blas = device->blas;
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

bool pt_gpu_blas_trusted(const struct pt_device *device)
{
    return !device->blas->distrusted;
}

/* The largest power of two that divides the address, up to the 16 that its fastest kernels need. */
static uint32_t alignment_of(const void *data)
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
    case PT_INT32:
    case PT_NO_DTYPE:
        break;
    }
    return CUDA_R_32I; /* which cuBLASLt refuses in a matmul of reals */
}

static struct operand operand_of(struct pt_tensor tensor)
{
    return (struct operand){
        .rows = tensor.cols,
        .cols = tensor.rows,
        .stride = tensor.rows > 1 ? tensor.stride : tensor.cols,
        .type = type_of(tensor.type),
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
static struct blas_plan *find_plan(struct pt_gpu_blas *blas, const struct problem *problem)
{
    uint64_t hash = 0;
    for (int i = 0; i < OPERANDS; i++)
        hash = pt_mix64(pt_mix64(hash + problem->operands[i].rows) + problem->operands[i].cols +
                        ((uint64_t)problem->operands[i].alignment << 32));

    struct blas_plan *set = blas->plans[hash % CACHE_SETS], *oldest = set;
    for (struct blas_plan *plan = set; plan < set + CACHE_WAYS; plan++) {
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

static cublasStatus_t describe_plan(struct blas_plan *plan)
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

/* Up to *count algorithms for the plan, best first. *count becomes their number. */
static cublasStatus_t list_candidates(struct pt_gpu_blas *blas, const struct blas_plan *plan,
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

static cublasStatus_t choose_algorithm(struct pt_gpu_blas *blas, struct blas_plan *plan)
{
    cublasLtMatmulHeuristicResult_t best;
    int found = 1;
    cublasStatus_t status = list_candidates(blas, plan, &best, &found);
    plan->unsupported = status ? status == CUBLAS_STATUS_NOT_SUPPORTED : !found;
    if (plan->unsupported || status)
        return plan->unsupported ? CUBLAS_STATUS_SUCCESS : status;
    plan->algorithm = best.algo;
    return best.state;
}

/* The matmul's plan, made by the heuristic alone if it is new. */
static cublasStatus_t plan_for(struct pt_gpu_blas *blas, const struct pt_matmul *op,
                               struct blas_plan **found)
{
    const struct problem problem = problem_of(op);
    struct blas_plan *plan = *found = find_plan(blas, &problem);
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

static cublasStatus_t execute(struct pt_device *device, const struct pt_matmul *op,
                              const struct blas_plan *plan,
                              const cublasLtMatrixLayout_t layouts[OPERANDS])
{
    const float alpha = 1, beta = op->accumulate ? 1 : 0;
    return cublasLtMatmul(device->blas->handle, plan->description, &alpha, op->b.data,
                          layouts[FIRST], op->a.data, layouts[SECOND], &beta, op->out.data,
                          layouts[OUT], op->out.data, layouts[OUT], &plan->algorithm,
                          device->workspace, PT_GPU_WORKSPACE_BYTES, device->stream);
}

static bool suits(const struct pt_gpu_blas *blas, const struct blas_plan *plan,
                  const cublasLtMatrixLayout_t layouts[OPERANDS])
{
    cublasLtMatmulHeuristicResult_t result;
    return !plan->unsupported &&
           !cublasLtMatmulAlgoCheck(blas->handle, plan->description, layouts[FIRST],
                                    layouts[SECOND], layouts[OUT], layouts[OUT], &plan->algorithm,
                                    &result) &&
           result.workspaceSize <= PT_GPU_WORKSPACE_BYTES;
}

static cublasStatus_t multiply(struct pt_device *device, const struct pt_matmul *op)
{
    struct blas_plan *plan;
    cublasStatus_t status = plan_for(device->blas, op, &plan);
    if (!status && plan->unsupported)
        pt_gpu_builtin_matmul(device, op);
    else if (!status)
        status = execute(device, op, plan, plan->layouts);
    return status;
}

static cublasStatus_t multiply_like(struct pt_device *device, const struct pt_matmul *op,
                                    const struct pt_matmul *model)
{
    const struct problem problem = problem_of(op);
    cublasLtMatrixLayout_t layouts[OPERANDS] = {0};
    struct blas_plan *plan;
    cublasStatus_t status = plan_for(device->blas, model, &plan);
    if (!status)
        status = create_layouts(&problem, layouts);
    if (!status)
        status = suits(device->blas, plan, layouts) ? execute(device, op, plan, layouts)
                                                    : CUBLAS_STATUS_NOT_SUPPORTED;
    destroy_layouts(layouts);
    /* An algorithm may pass the check and still refuse the matmul. */
    return status == CUBLAS_STATUS_NOT_SUPPORTED ? multiply(device, op) : status;
}

void pt_gpu_matmul_like(struct pt_device *device, const struct pt_matmul *op,
                        const struct pt_matmul *model)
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
    cublasStatus_t status = model == op ? multiply(device, op) : multiply_like(device, op, model);
    if (status)
        pt_gpu_fail(device,
                    "cuBLASLt failed on the %s with m=%" PRId64 ", n=%" PRId64 ", k=%" PRId64
                    ": %s; set CUBLASLT_LOG_LEVEL=1 for the reason",
                    device->name, op->out.rows, op->out.cols, k, cublasLtGetStatusString(status));
}

void pt_gpu_matmul(struct pt_device *device, const struct pt_matmul *op)
{
    pt_gpu_matmul_like(device, op, op);
}

/*
 * Preparing a matmul: choosing its algorithm, and holding that to our own kernel. The candidates
 * take turns, so that a clock that falls as the GPU warms up favours none.
 */
enum { ROUNDS = 3, MOST_REPEATS = 16 };
static const double TURN_SECONDS = 2e-3;
/* Less than this is noise, and the heuristic's favourite stays. */
static const double LEAST_GAIN = 0.01;

/* Two roundings to bf16 differ by at most 2^-7. Tensor cores truncate their fp32 sums. */
static const double BF16_TOLERANCE = 0x1p-7, FP32_TOLERANCE = 0x1p-10;

void pt_cuda_describe_blas(struct pt_library_info *info)
{
    size_t version = cublasLtGetVersion();
    snprintf(info->matmul, sizeof info->matmul, "cuBLASLt %zu.%zu.%zu", version / 10000,
             version / 100 % 100, version % 100);
}

static int setting_of(const cublasLtMatmulAlgo_t *algorithm,
                      cublasLtMatmulAlgoConfigAttributes_t name)
{
    int32_t value = 0;
    size_t written = 0;
    return cublasLtMatmulAlgoConfigGetAttribute(algorithm, name, &value, sizeof value, &written)
               ? -1
               : value;
}

struct tuning {
    struct pt_device *device;
    const struct pt_matmul *op;
    struct blas_plan *plan;
    cublasLtMatmulHeuristicResult_t results[PT_MOST_ALGORITHMS];
    cudaEvent_t start, end;
};

/* Seconds for one run, or infinity if the algorithm refuses. */
static double time_candidate(struct tuning *tuning, int candidate, int repeats)
{
    struct pt_device *device = tuning->device;
    tuning->plan->algorithm = tuning->results[candidate].algo;
    /* The first is not timed: the rest are queued while it runs. */
    bool refused = tuning->results[candidate].state ||
                   execute(device, tuning->op, tuning->plan, tuning->plan->layouts);
    pt_gpu_check(device, cudaEventRecord(tuning->start, device->stream), "timing a matmul");
    for (int i = 0; i < repeats && !refused; i++)
        refused = execute(device, tuning->op, tuning->plan, tuning->plan->layouts);
    pt_gpu_check(device, cudaEventRecord(tuning->end, device->stream), "timing a matmul");
    pt_gpu_finish(device, device->stream);
    float milliseconds = 0;
    if (refused ||
        !pt_gpu_check(device, cudaEventElapsedTime(&milliseconds, tuning->start, tuning->end),
                      "timing a matmul"))
        return INFINITY;
    return milliseconds * 1e-3 / repeats;
}

static void autotune(struct tuning *tuning, struct pt_library_choice *choice)
{
    struct pt_library_candidate *candidates = choice->candidates;
    int repeats = (int)fmin(fmax(TURN_SECONDS / time_candidate(tuning, 0, 1), 1), MOST_REPEATS);
    for (int round = 0; round < ROUNDS; round++)
        for (int i = 0; i < choice->candidate_count && !pt_gpu_failed(tuning->device); i++)
            candidates[i].seconds += time_candidate(tuning, i, repeats) / ROUNDS;
    double best = candidates[0].seconds * (1 - LEAST_GAIN);
    for (int i = 1; i < choice->candidate_count; i++) {
        if (candidates[i].seconds < best) {
            best = candidates[i].seconds;
            choice->chosen = i;
        }
    }
    tuning->plan->algorithm = tuning->results[choice->chosen].algo;
}

static void choose(struct pt_device *device, const struct pt_matmul *op, struct blas_plan *plan,
                   bool by_timing, struct pt_library_choice *choice)
{
    struct tuning tuning = {.device = device, .op = op, .plan = plan};
    int count = by_timing ? PT_MOST_ALGORITHMS : 1;
    if (list_candidates(device->blas, plan, tuning.results, &count))
        return;
    choice->candidate_count = count;
    for (int i = 0; i < count; i++)
        choice->candidates[i] = (struct pt_library_candidate){
            .algorithm = setting_of(&tuning.results[i].algo, CUBLASLT_ALGO_CONFIG_ID),
            .tile = setting_of(&tuning.results[i].algo, CUBLASLT_ALGO_CONFIG_TILE_ID),
            .splits = setting_of(&tuning.results[i].algo, CUBLASLT_ALGO_CONFIG_SPLITK_NUM),
            .workspace = (int64_t)tuning.results[i].workspaceSize,
        };
    if (count < 2)
        return;
    if (pt_gpu_check(device, cudaEventCreateWithFlags(&tuning.start, cudaEventDefault),
                     "timing a matmul") &&
        pt_gpu_check(device, cudaEventCreateWithFlags(&tuning.end, cudaEventDefault),
                     "timing a matmul"))
        autotune(&tuning, choice);
    if (tuning.start)
        cudaEventDestroy(tuning.start);
    if (tuning.end)
        cudaEventDestroy(tuning.end);
}

static void try_out(struct pt_device *device, const struct pt_matmul *shape, struct blas_plan *plan,
                    bool by_timing, struct pt_library_choice *choice)
{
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
    if (!pt_gpu_failed(device) && !plan_for(device->blas, &twin, &plan))
        choose(device, &twin, plan, by_timing, choice);
    pt_gpu_copy(device, twin.out, op.out);
    pt_gpu_matmul(device, &op);
    pt_gpu_builtin_matmul(device, &twin);
    pt_gpu_compare(&samples, op.out, twin.out,
                   op.out.type == PT_BF16 ? BF16_TOLERANCE : FP32_TOLERANCE);
    choice->error = samples.error;
    pt_gpu_samples_free(&samples);
}

static void decline(struct pt_library_choice *choice, enum pt_library_verdict verdict,
                    const char *what, const struct pt_matmul *op)
{
    struct pt_library_info info;
    pt_cuda_describe_blas(&info);
    choice->verdict = verdict;
    snprintf(choice->reason, sizeof choice->reason,
             "%s %s the matmul with m=%" PRId64 ", n=%" PRId64 " and k=%" PRId64, info.matmul, what,
             op->out.rows, op->out.cols, pt_matmul_depth(op));
}

void pt_gpu_prepare_matmul(struct pt_device *device, const struct pt_matmul *op,
                           const struct pt_library_request *request,
                           struct pt_library_choice *choice)
{
    *choice = (struct pt_library_choice){.repeated = true};
    if (device->blas->distrusted)
        decline(choice, PT_LIBRARY_WRONG, "is no longer trusted with", op);
    struct blas_plan *plan;
    /* If the plan cannot be made, the matmul itself will say why. */
    if (pt_gpu_failed(device) || choice->verdict || pt_tensor_count(op->out) == 0 ||
        pt_matmul_depth(op) <= 1 || plan_for(device->blas, op, &plan))
        return;
    choice->repeated = plan->prepared;
    plan->prepared = true;
    if (plan->unsupported)
        decline(choice, PT_LIBRARY_UNSUPPORTED, "has no algorithm for", op);
    else if (!choice->repeated)
        try_out(device, op, plan, !request->deterministic, choice);
    if (choice->error > 1) {
        device->blas->distrusted = true;
        decline(choice, PT_LIBRARY_WRONG, "disagrees with pentad's own kernel on", op);
        struct pt_library_choice control = {0};
        try_out(device, op, plan, false, &control);
        pt_gpu_require_repeatable(device, control.error);
    }
}
