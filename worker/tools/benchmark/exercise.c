#include "worker/tools/benchmark/exercise.h"

#include <math.h>

#include "common/arithmetic.h"
#include "common/clock.h"

enum { SMALLEST_SIDE = 128, LARGEST_PRODUCT = 8192, LARGEST_COPY = 16384 };

/* Long enough that starting and waiting for the device are lost in it. */
static const double BATCH_SECONDS = 0.03;

/* Tensor cores draw less power on zeros or constants, and so run a tenth faster on them. */
static void randomise(const struct pt_engine *engine, struct pt_tensor matrix, uint64_t seed)
{
    union {
        float fp32[2 * LARGEST_PRODUCT];
        uint16_t bf16[2 * LARGEST_PRODUCT];
    } noise;
    for (int i = 0; i < PT_COUNT(noise.fp32); i++) {
        float value = (float)(int32_t)pt_mix64(pt_mix64(seed) + i) * 0x1p-31F;
        if (matrix.type == PT_BF16)
            noise.bf16[i] = pt_bf16_from_float(value);
        else
            noise.fp32[i] = value;
    }
    for (int64_t row = 0; row < matrix.rows; row++) {
        int64_t first = (int64_t)(pt_mix64(row) % LARGEST_PRODUCT);
        pt_engine_upload(engine, pt_rows(matrix, row, 1),
                         (const char *)&noise + first * pt_dtype_size(matrix.type));
    }
}

static int prepare(struct pt_exercise *exercise, int64_t side, struct pt_error *error)
{
    const struct pt_engine *engine = exercise->engine;
    bool product = exercise->kind == PT_EXERCISE_PRODUCT;
    int64_t rows = (product ? 3 : 2) * side;
    pt_exercise_close(exercise);
    if (pt_engine_allocate(engine, product ? engine->backend->compute_type : PT_FP32, rows * side,
                           &exercise->memory, error))
        return -1;
    struct pt_tensor all = pt_reshape(exercise->memory, rows, side);
    exercise->out = pt_rows(all, 0, side);
    exercise->a = pt_rows(all, side, side);
    if (product) {
        exercise->b = pt_rows(all, 2 * side, side);
        randomise(engine, exercise->a, 1);
        randomise(engine, exercise->b, 2);
    } else {
        engine->ops->fill(engine->device, exercise->a, 1);
    }
    return 0;
}

void pt_exercise_run(const struct pt_exercise *exercise)
{
    const struct pt_engine *engine = exercise->engine;
    struct pt_matmul product = {
        .out = exercise->out, .a = exercise->a, .b = exercise->b, .transpose_b = true};
    if (exercise->kind == PT_EXERCISE_PRODUCT)
        engine->ops->matmul(engine->device, &product);
    else
        engine->ops->copy(engine->device, exercise->out, exercise->a);
}

/* Sets `seconds` from the fastest batch, which leaves out page faults and loading the kernel. */
static int time_batches(struct pt_exercise *exercise, int batches, int runs, struct pt_error *error)
{
    const struct pt_engine *engine = exercise->engine;
    if (engine->backend->device->synchronize(engine->device, error))
        return -1;
    exercise->seconds = INFINITY;
    for (int batch = 0; batch < batches; batch++) {
        double start = pt_now();
        for (int run = 0; run < runs; run++)
            pt_exercise_run(exercise);
        if (engine->backend->device->synchronize(engine->device, error))
            return -1;
        exercise->seconds = fmin(exercise->seconds, (pt_now() - start) / runs);
    }
    return 0;
}

int pt_exercise_open(struct pt_exercise *exercise, const struct pt_engine *engine,
                     enum pt_exercise_kind kind, double seconds, struct pt_error *error)
{
    struct pt_device_info device;
    engine->backend->device->describe(engine->device, &device);
    int64_t largest = kind == PT_EXERCISE_PRODUCT ? LARGEST_PRODUCT : LARGEST_COPY;
    *exercise = (struct pt_exercise){.engine = engine, .kind = kind};
    for (int64_t side = SMALLEST_SIDE; side <= largest; side *= 2) {
        if (prepare(exercise, side, error) || time_batches(exercise, 3, 1, error))
            return -1;
        int64_t next_bytes = 4 * pt_tensor_bytes(exercise->memory);
        if (exercise->seconds >= seconds || next_bytes > device.free_bytes / 4)
            break;
    }
    return 0;
}

void pt_exercise_close(struct pt_exercise *exercise)
{
    pt_engine_release(exercise->engine, exercise->memory);
    exercise->memory.data = NULL;
}

/* Leaves the exercise closed, with its shapes and its time. */
static int measure(struct pt_exercise *exercise, const struct pt_engine *engine,
                   enum pt_exercise_kind kind, double seconds, struct pt_error *error)
{
    if (pt_exercise_open(exercise, engine, kind, seconds, error))
        return -1;
    double alone = exercise->seconds;
    int status = time_batches(exercise, 3, (int)ceil(BATCH_SECONDS / alone), error);
    exercise->seconds = fmin(exercise->seconds, alone);
    pt_exercise_close(exercise);
    return status;
}

int pt_ceilings_measure(struct pt_ceilings *ceilings, const struct pt_engine *engine,
                        struct pt_error *error)
{
    /* No cache holds what takes 10 ms to copy. */
    struct pt_exercise product, copy;
    if (measure(&product, engine, PT_EXERCISE_PRODUCT, BATCH_SECONDS, error) ||
        measure(&copy, engine, PT_EXERCISE_COPY, 0.01, error))
        return -1;
    *ceilings = (struct pt_ceilings){
        .flops = 2 * pow((double)product.out.rows, 3) / product.seconds,
        .bandwidth = (double)pt_tensor_bytes(copy.memory) / copy.seconds,
        .product_side = product.out.rows,
        .copy_bytes = pt_tensor_bytes(copy.out),
    };
    return 0;
}
