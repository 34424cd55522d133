/* Chooses cuBLASLt's algorithm for a matmul, and holds it to our own kernel. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "common/arithmetic.h"
#include "kernels/gpu/cuda/library.h"
#include "kernels/gpu/cuda/matmul.h"
#include "kernels/gpu/sample.h"

/* The candidates take turns, so that a clock that falls as the GPU warms up favours none. */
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

static int64_t depth_of(const struct pt_matmul *op)
{
    return op->transpose_a ? op->a.rows : op->a.cols;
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

struct race {
    struct pt_device *device;
    const struct pt_matmul *op;
    struct plan *plan;
    cublasLtMatmulHeuristicResult_t results[PT_MOST_ALGORITHMS];
    cudaEvent_t start, end;
};

/* Seconds for one run, or infinity if the algorithm refuses. */
static double time_candidate(struct race *race, int candidate, int repeats)
{
    struct pt_device *device = race->device;
    race->plan->algorithm = race->results[candidate].algo;
    /* The first is not timed: the rest are queued while it runs. */
    bool refused = race->results[candidate].state ||
                   pt_cuda_blas_execute(device, race->op, race->plan, race->plan->layouts);
    pt_cuda_check(device, cudaEventRecord(race->start, device->stream), "timing a matmul");
    for (int i = 0; i < repeats && !refused; i++)
        refused = pt_cuda_blas_execute(device, race->op, race->plan, race->plan->layouts);
    pt_cuda_check(device, cudaEventRecord(race->end, device->stream), "timing a matmul");
    pt_cuda_finish(device, device->stream);
    float milliseconds = 0;
    if (refused ||
        !pt_cuda_check(device, cudaEventElapsedTime(&milliseconds, race->start, race->end),
                       "timing a matmul"))
        return INFINITY;
    return milliseconds * 1e-3 / repeats;
}

static void run_race(struct race *race, struct pt_library_choice *choice)
{
    struct pt_library_candidate *candidates = choice->candidates;
    int repeats = (int)fmin(fmax(TURN_SECONDS / time_candidate(race, 0, 1), 1), MOST_REPEATS);
    for (int round = 0; round < ROUNDS; round++)
        for (int i = 0; i < choice->candidate_count && !pt_cuda_failed(race->device); i++)
            candidates[i].seconds += time_candidate(race, i, repeats) / ROUNDS;
    double best = candidates[0].seconds * (1 - LEAST_GAIN);
    for (int i = 1; i < choice->candidate_count; i++) {
        if (candidates[i].seconds < best) {
            best = candidates[i].seconds;
            choice->chosen = i;
        }
    }
    race->plan->algorithm = race->results[choice->chosen].algo;
}

static void choose(struct pt_device *device, const struct pt_matmul *op, struct plan *plan,
                   bool by_timing, struct pt_library_choice *choice)
{
    struct race race = {.device = device, .op = op, .plan = plan};
    int count = by_timing ? PT_MOST_ALGORITHMS : 1;
    if (pt_cuda_blas_candidates(device->blas, plan, race.results, &count))
        return;
    choice->candidate_count = count;
    for (int i = 0; i < count; i++)
        choice->candidates[i] = (struct pt_library_candidate){
            .algorithm = setting_of(&race.results[i].algo, CUBLASLT_ALGO_CONFIG_ID),
            .tile = setting_of(&race.results[i].algo, CUBLASLT_ALGO_CONFIG_TILE_ID),
            .splits = setting_of(&race.results[i].algo, CUBLASLT_ALGO_CONFIG_SPLITK_NUM),
            .workspace = (int64_t)race.results[i].workspaceSize,
        };
    if (count < 2)
        return;
    if (pt_cuda_check(device, cudaEventCreateWithFlags(&race.start, cudaEventDefault),
                      "timing a matmul") &&
        pt_cuda_check(device, cudaEventCreateWithFlags(&race.end, cudaEventDefault),
                      "timing a matmul"))
        run_race(&race, choice);
    if (race.start)
        cudaEventDestroy(race.start);
    if (race.end)
        cudaEventDestroy(race.end);
}

static void try_out(struct pt_device *device, const struct pt_matmul *shape, struct plan *plan,
                    bool by_timing, struct pt_library_choice *choice)
{
    /* As large as the sums, so that leaving out the bias or the old values shows. */
    float size = sqrtf((float)depth_of(shape)) / 2;
    struct pt_cuda_samples samples = {.device = device};
    struct pt_matmul op = *shape;
    op.a = pt_cuda_sample(&samples, shape->a, 1, 1);
    op.b = pt_cuda_sample(&samples, shape->b, 1, 2);
    op.bias = pt_cuda_sample(&samples, shape->bias, size, 3);
    op.out = pt_cuda_sample(&samples, shape->out, size, 4);
    struct pt_matmul twin = op;
    twin.out = pt_cuda_sample(&samples, shape->out, size, 4);

    /* The timing spoils the twin's old values, so it comes first, and they are copied back. */
    if (!pt_cuda_failed(device) && !pt_cuda_blas_plan(device->blas, &twin, &plan))
        choose(device, &twin, plan, by_timing, choice);
    pt_gpu_copy(device, twin.out, op.out);
    pt_gpu_matmul(device, &op);
    pt_gpu_builtin_matmul(device, &twin);
    pt_cuda_compare(&samples, op.out, twin.out,
                    op.out.type == PT_BF16 ? BF16_TOLERANCE : FP32_TOLERANCE);
    choice->error = samples.error;
    pt_cuda_samples_free(&samples);
}

static void decline(struct pt_library_choice *choice, enum pt_library_verdict verdict,
                    const char *what, const struct pt_matmul *op)
{
    struct pt_library_info info;
    pt_cuda_describe_blas(&info);
    choice->verdict = verdict;
    snprintf(choice->reason, sizeof choice->reason,
             "%s %s the matmul with m=%" PRId64 ", n=%" PRId64 " and k=%" PRId64, info.matmul, what,
             op->out.rows, op->out.cols, depth_of(op));
}

void pt_cuda_prepare_matmul(struct pt_device *device, const struct pt_matmul *op,
                            const struct pt_library_request *request,
                            struct pt_library_choice *choice)
{
    *choice = (struct pt_library_choice){.repeated = true};
    if (device->blas->distrusted)
        decline(choice, PT_LIBRARY_WRONG, "is no longer trusted with", op);
    struct plan *plan;
    /* If the plan cannot be made, the matmul itself will say why. */
    if (pt_cuda_failed(device) || choice->verdict || pt_tensor_count(op->out) == 0 ||
        depth_of(op) <= 1 || pt_cuda_blas_plan(device->blas, op, &plan))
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
        pt_cuda_require_repeatable(device, control.error);
    }
}
