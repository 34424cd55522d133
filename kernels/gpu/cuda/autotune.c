/*
 * Preparing a matmul: choosing its algorithm, and holding that to our own kernel. The candidates
 * take turns, so that a clock that falls as the GPU warms up favours none.
 */
#include <math.h>
#include <stdio.h>

#include "common/arithmetic.h"
#include "kernels/gpu/cuda/blas.h"
#include "kernels/gpu/sample.h"

enum { ROUNDS = 3, MOST_REPEATS = 16 };
static const double TURN_SECONDS = 2e-3;
/* Less than this is noise, and the heuristic's favourite stays. */
static const double LEAST_GAIN = 0.01;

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
    const struct pt_blas_call *call;
    struct pt_blas_plan *plan;
    cublasLtMatmulHeuristicResult_t results[PT_MOST_ALGORITHMS];
    cudaEvent_t start, end;
};

/* Seconds for one run, or infinity if the algorithm refuses. */
static double time_candidate(struct tuning *tuning, int candidate, int repeats)
{
    struct pt_device *device = tuning->device;
    tuning->plan->algorithm = tuning->results[candidate].algo;
    /* The first is not timed: the rest are queued while it runs. */
    bool refused =
        tuning->results[candidate].state || pt_blas_execute(device, tuning->call, tuning->plan);
    pt_gpu_check(device, cudaEventRecord(tuning->start, device->stream), "timing a matmul");
    for (int i = 0; i < repeats && !refused; i++)
        refused = pt_blas_execute(device, tuning->call, tuning->plan);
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

void pt_blas_choose(struct pt_device *device, const struct pt_blas_call *call, bool by_timing,
                    struct pt_library_choice *choice)
{
    struct tuning tuning = {.device = device, .call = call};
    int count = by_timing ? PT_MOST_ALGORITHMS : 1;
    if (pt_gpu_failed(device) || pt_blas_plan_for(device->blas, call, &tuning.plan) ||
        pt_blas_list_candidates(device->blas, tuning.plan, tuning.results, &count))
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

static void decline(struct pt_library_choice *choice, enum pt_library_verdict verdict,
                    const char *what, const struct pt_blas_call *call)
{
    struct pt_library_info info;
    char sizes[96];
    pt_cuda_describe_blas(&info);
    pt_blas_describe_sizes(&call->problem, sizes, sizeof sizes);
    choice->verdict = verdict;
    snprintf(choice->reason, sizeof choice->reason, "%s %s the matmul with %s", info.matmul, what,
             sizes);
}

void pt_blas_prepare(struct pt_device *device, const struct pt_blas_call *call,
                     pt_blas_comparison *compare, const void *op,
                     const struct pt_library_request *request, struct pt_library_choice *choice)
{
    *choice = (struct pt_library_choice){.repeated = true};
    if (request->spared_processors)
        device->blas->processors =
            device->multiprocessors -
            (int)pt_min(request->spared_processors, device->multiprocessors / 2);
    if (device->blas->distrusted)
        decline(choice, PT_LIBRARY_WRONG, "is no longer trusted with", call);
    struct pt_blas_plan *plan;
    /* If the plan cannot be made, the matmul itself will say why. */
    if (pt_gpu_failed(device) || choice->verdict || !compare ||
        pt_blas_plan_for(device->blas, call, &plan))
        return;
    choice->repeated = plan->prepared;
    plan->prepared = true;
    /* On an idle GPU, timing would favour an algorithm that ignores the SMs to be spared. */
    bool by_timing = !request->deterministic && !device->blas->processors;
    if (!plan->unsupported && !choice->repeated)
        compare(device, op, by_timing, choice);
    if (plan->unsupported)
        decline(choice, PT_LIBRARY_UNSUPPORTED, "has no algorithm for", call);
    if (choice->error > 1) {
        device->blas->distrusted = true;
        decline(choice, PT_LIBRARY_WRONG, "disagrees with pentad's own kernel on", call);
        struct pt_library_choice control = {0};
        compare(device, op, false, &control);
        pt_gpu_require_repeatable(device, control.error);
    }
}
