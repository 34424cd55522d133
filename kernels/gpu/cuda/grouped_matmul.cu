/*
 * Grouped matmuls through CUTLASS, once it has agreed with our own kernel on their shape.
 *
 * CUTLASS reads each problem's sizes and addresses from device memory, where a small kernel puts
 * them first. So the host never learns how many rows a group has.
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/gpu/cuda/cutlass_gemm.h"
#include "kernels/gpu/cuda/libraries.h"
#include "kernels/gpu/grid.cuh"
#include "kernels/gpu/sample.h"

using namespace pt;

/* All that a check vouches for. It has no padding, so it compares as bytes. */
struct checked_shape {
    int64_t pass, groups, inputs, outputs, adds, biased;
};

struct pt_gpu_grouped {
    bool distrusted; /* it gave a wrong result, and so our own kernel runs */
    int count;
    struct entry {
        checked_shape shape;
        bool used;
    } * entries;
};

static const pt_cutlass_kernels *kernels_for(const pt_device *device)
{
    return device->architecture == 90    ? &pt_cutlass_sm90
           : device->architecture == 100 ? &pt_cutlass_sm100
                                         : nullptr;
}

void pt_cuda_describe_cutlass(const pt_device *device, pt_library_info *info)
{
    const pt_cutlass_kernels *kernels = kernels_for(device);
    info->grouped_matmul[0] = '\0';
    if (kernels)
        snprintf(info->grouped_matmul, sizeof info->grouped_matmul, "CUTLASS %d.%d.%d",
                 kernels->version[0], kernels->version[1], kernels->version[2]);
}

void pt_cuda_cutlass_close(pt_device *device)
{
    if (device->grouped)
        free(device->grouped->entries);
    free(device->grouped);
}

static PT_DEVICE int start_of(const pt_grouped_matmul &op, int64_t group)
{
    return *at<int32_t>(op.starts, 0, group);
}

static PT_DEVICE int rows_of(const pt_grouped_matmul &op, int64_t group)
{
    return *at<int32_t>(op.ends, 0, group) - start_of(op, group);
}

/* An empty group has nothing to add to the weights' gradient, and CUTLASS cannot take k = 0. */
static __global__ void describe_kernel(pt_grouped_matmul op, pt_cutlass_problems problems)
{
    for_each_item(problems.count, [&](int64_t group) {
        auto put = [&](const pt_cutlass_matrices &to, void *data, const pt_tensor &tensor) {
            to.data[group] = data;
            to.strides[group] = tensor.stride;
        };
        const int rows = rows_of(op, group), inputs = (int)op.x.cols, outputs = (int)op.y.cols;
        const int first = rows ? start_of(op, group) : 0;
        bf16 *x = at(op.x, first), *y = at(op.y, first);
        if (op.pass == PT_GROUPED_WEIGHTS) {
            problems.shapes[group] = {rows ? outputs : 0, inputs, rows ? rows : 1};
            put(problems.a, y, op.y);
            put(problems.b, x, op.x);
            put(problems.out, at<float>(op.weights, group * outputs), op.weights);
            return;
        }
        const bool forward = op.pass == PT_GROUPED_FORWARD;
        problems.shapes[group] = {rows, forward ? outputs : inputs, forward ? inputs : outputs};
        put(problems.b, at(op.weights, group * outputs), op.weights);
        if (forward) {
            put(problems.a, x, op.x);
            put(problems.out, y, op.y);
        } else {
            put(problems.a, y, op.y);
            put(problems.out, x, op.x);
        }
    });
}

/* Starts each row of y as its group's bias, which CUTLASS then adds to. A group is a grid's z. */
static __global__ void bias_rows_kernel(pt_grouped_matmul op)
{
    const int group = (int)blockIdx.z, first = start_of(op, group);
    for_each_vector(rows_of(op, group), op.y.cols, [&](int64_t row, int64_t col) {
        store(at(op.y, first + row, col), load(at(op.bias, group, col)));
    });
}

static pt_cutlass_problems lay_out(const pt_device *device, const pt_grouped_matmul &op)
{
    pt_cutlass_problems problems = {};
    problems.pass = op.pass;
    problems.count = (int)op.starts.cols;
    problems.accumulate = op.accumulate || op.pass == PT_GROUPED_WEIGHTS ||
                          (op.pass == PT_GROUPED_FORWARD && op.bias.data);
    /* A block that found its multiprocessor taken would start only when another had ended. */
    problems.multiprocessors =
        device->multiprocessors - (int)pt_min(op.spare, device->multiprocessors / 4);
    int64_t used = 0;
    auto take = [&](auto *&array) {
        array = reinterpret_cast<decltype(+array)>(static_cast<char *>(device->workspace) + used);
        used += pt_round_up(problems.count * (int64_t)sizeof *array, 256);
    };
    take(problems.shapes);
    for (pt_cutlass_matrices *matrices : {&problems.a, &problems.b, &problems.out}) {
        take(matrices->data);
        take(matrices->strides);
    }
    problems.workspace = static_cast<char *>(device->workspace) + used;
    problems.workspace_bytes = PT_GPU_WORKSPACE_BYTES - used;
    return problems;
}

/* Returns NULL, or why CUTLASS has refused. */
static const char *multiply(pt_device *device, const pt_grouped_matmul &op)
{
    const pt_cutlass_problems problems = lay_out(device, op);
    if (op.pass == PT_GROUPED_FORWARD && op.bias.data) {
        shape size = per_vector(device, pt_ceil_div(op.rows, problems.count), op.y.cols);
        size.grid.y = (unsigned)pt_ceil_div(size.grid.y, 8);
        size.grid.z = problems.count;
        run(device, "grouped_matmul", kernel<bias_rows_kernel>, size, op);
    }
    run(device, "grouped_matmul", kernel<describe_kernel>, per_item(device, problems.count), op,
        problems);
    if (pt_gpu_failed(device))
        return nullptr;
    const char *refusal = kernels_for(device)->launch(&problems, device->stream);
    pt_gpu_grouped_bias_gradient(device, &op);
    return refusal;
}

static checked_shape shape_of(const pt_grouped_matmul &op)
{
    return {op.pass, op.starts.cols, op.x.cols, op.y.cols, op.accumulate, op.bias.data != nullptr};
}

static const pt_gpu_grouped::entry *find(const pt_device *device, const pt_grouped_matmul &op)
{
    const checked_shape shape = shape_of(op);
    for (int i = 0; device->grouped && i < device->grouped->count; i++)
        if (memcmp(&device->grouped->entries[i].shape, &shape, sizeof shape) == 0)
            return &device->grouped->entries[i];
    return nullptr;
}

void pt_gpu_grouped_matmul(pt_device *device, const pt_grouped_matmul *op)
{
    if (op->rows == 0)
        return;
    const pt_gpu_grouped::entry *checked = find(device, *op);
    if (!checked || !checked->used || device->grouped->distrusted)
        pt_gpu_builtin_grouped_matmul(device, op);
    else if (const char *refusal = multiply(device, *op))
        pt_gpu_fail(device, "CUTLASS failed on the %s with %" PRId64 " rows: %s", device->name,
                    op->rows, refusal);
}

/* The check's groups: empty ones first, single rows, ragged tiles, and several clusters' worth. */
static const int SAMPLE_SIZES[] = {0, 131, 1, 517, 0, 64, 7, 256};
constexpr int SAMPLE_GAP = 3;
/* Two roundings to bf16 differ by at most 2^-7. Tensor cores truncate their fp32 sums. */
constexpr double BF16_TOLERANCE = 0x1p-7, FP32_TOLERANCE = 0x1p-10;

/* Gives `op` groups, as far as its rows go, and cuts the rows off after the last. */
static void sample_groups(pt_gpu_samples *samples, pt_grouped_matmul *op)
{
    const int64_t groups = op->starts.cols;
    auto *bounds = static_cast<int32_t *>(calloc(2 * groups, sizeof(int32_t)));
    const pt_tensor table = pt_gpu_blank(samples, pt_reshape(op->starts, 2, groups));
    if (!bounds) {
        (void)pt_out_of_memory(&samples->device->failure);
        return;
    }
    int64_t next = 0;
    op->rows = 0;
    for (int64_t group = 0; group < groups; group++) {
        const int64_t size = SAMPLE_SIZES[(group + (groups == 1)) % PT_COUNT(SAMPLE_SIZES)];
        bounds[group] = (int32_t)next;
        bounds[groups + group] = (int32_t)pt_min(next + size, op->x.rows);
        op->rows += bounds[groups + group] - next;
        next = pt_min(next + size + (size ? SAMPLE_GAP : 0), op->x.rows);
    }
    pt_gpu_upload(samples->device, table, bounds);
    free(bounds);
    op->starts = pt_rows(table, 0, 1);
    op->ends = pt_rows(table, 1, 1);
    op->x.rows = op->y.rows = next;
}

static pt_tensor &result_of(pt_grouped_matmul &op)
{
    return op.pass == PT_GROUPED_FORWARD ? op.y : op.pass == PT_GROUPED_INPUT ? op.x : op.weights;
}

/* Holds CUTLASS, or as a control our own kernel, to our own kernel. Returns as multiply() does. */
static const char *try_out(pt_device *device, pt_grouped_matmul op, bool control, double *error)
{
    pt_gpu_samples samples = {};
    samples.device = device;
    sample_groups(&samples, &op);
    /* As large as the sums, so that leaving out the bias or the old values shows. */
    const bool weights = op.pass == PT_GROUPED_WEIGHTS;
    const int64_t depth = weights ? 128 : op.pass == PT_GROUPED_FORWARD ? op.x.cols : op.y.cols;
    const float size = sqrtf((float)depth) / 2;
    pt_grouped_matmul twin = op;
    uint32_t seed = 0;
    for (pt_tensor *operand : {&op.x, &op.y, &op.weights, &op.bias}) {
        const bool large = operand == &result_of(op) || operand == &op.bias;
        *operand = pt_gpu_sample(&samples, *operand, large ? size : 1, ++seed);
    }
    const pt_tensor old = pt_gpu_blank(&samples, result_of(twin));
    twin = op;
    result_of(twin) = old;
    pt_gpu_copy(device, old, result_of(op));

    const char *refusal = control ? nullptr : multiply(device, op);
    if (control)
        pt_gpu_builtin_grouped_matmul(device, &op);
    pt_gpu_builtin_grouped_matmul(device, &twin);
    pt_gpu_compare(&samples, result_of(op), result_of(twin),
                   weights ? FP32_TOLERANCE : BF16_TOLERANCE);
    *error = refusal ? 0 : samples.error;
    pt_gpu_samples_free(&samples);
    return refusal;
}

static void judge(pt_device *device, const pt_grouped_matmul &op, pt_library_choice *choice)
{
    static const char *const passes[] = {"forward", "input's", "weights'"};
    pt_library_info info;
    pt_cuda_describe_cutlass(device, &info);
    choice->verdict = pt_library_choice::PT_LIBRARY_UNSUPPORTED;
    if (!kernels_for(device)) {
        const bool exists = device->architecture == 90 || device->architecture == 100;
        snprintf(choice->reason, sizeof choice->reason,
                 exists ? "this build has no CUTLASS for sm_%d; configure it --with-cutlass=DIR"
                        : "CUTLASS is for sm_90 and sm_100, and this GPU is sm_%d",
                 device->architecture);
        return;
    }
    if (const char *refusal = try_out(device, op, false, &choice->error)) {
        snprintf(choice->reason, sizeof choice->reason, "%s refuses the %s pass: %s",
                 info.grouped_matmul, passes[op.pass], refusal);
        return;
    }
    choice->verdict = choice->error > 1 ? pt_library_choice::PT_LIBRARY_WRONG
                                        : pt_library_choice::PT_LIBRARY_USED;
    if (choice->verdict == pt_library_choice::PT_LIBRARY_USED)
        return;
    device->grouped->distrusted = true;
    snprintf(choice->reason, sizeof choice->reason,
             "%s disagrees with pentad's own kernel on the %s pass of %" PRId64
             " experts of %" PRId64 " x %" PRId64,
             info.grouped_matmul, passes[op.pass], op.starts.cols, op.y.cols, op.x.cols);
    double control = 0;
    try_out(device, op, true, &control);
    pt_gpu_require_repeatable(device, control);
}

void pt_gpu_prepare_grouped_matmul(pt_device *device, const pt_grouped_matmul *op,
                                   pt_library_choice *choice)
{
    *choice = {};
    choice->repeated = pt_gpu_failed(device) || op->x.rows == 0 || find(device, *op) ||
                       (device->grouped && device->grouped->distrusted);
    if (choice->repeated)
        return;
    if (!device->grouped)
        device->grouped = static_cast<pt_gpu_grouped *>(calloc(1, sizeof *device->grouped));
    pt_gpu_grouped *known = device->grouped;
    void *entries =
        known ? reallocarray(known->entries, known->count + 1, sizeof *known->entries) : nullptr;
    if (!entries) {
        (void)pt_out_of_memory(&device->failure);
        return;
    }
    known->entries = static_cast<pt_gpu_grouped::entry *>(entries);
    judge(device, *op, choice);
    known->entries[known->count++] = {shape_of(*op),
                                      choice->verdict == pt_library_choice::PT_LIBRARY_USED};
}
