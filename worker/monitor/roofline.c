#include "worker/monitor/roofline.h"

#include <math.h>

#include "common/arithmetic.h"
#include "common/clock.h"

enum { SMALLEST_SIDE = 128, LARGEST_MATMUL = 8192, LARGEST_COPY = 16384 };

/* Long enough that starting and waiting for the device are lost in it. */
static const double BATCH_SECONDS = 0.03;

/* Tensor cores draw less power on zeros or constants, and so run a tenth faster on them. */
static void randomise(const struct pt_engine *engine, struct pt_tensor matrix, uint64_t seed)
{
    union {
        float fp32[2 * LARGEST_MATMUL];
        uint16_t bf16[2 * LARGEST_MATMUL];
    } noise;
    for (int i = 0; i < PT_COUNT(noise.fp32); i++) {
        float value = (float)(int32_t)pt_mix64(pt_mix64(seed) + i) * 0x1p-31F;
        if (matrix.type == PT_BF16)
            noise.bf16[i] = pt_bf16_from_float(value);
        else
            noise.fp32[i] = value;
    }
    for (int64_t row = 0; row < matrix.rows; row++) {
        int64_t first = (int64_t)(pt_mix64(row) % LARGEST_MATMUL);
        pt_engine_upload(engine, pt_rows(matrix, row, 1),
                         (const char *)&noise + first * pt_dtype_size(matrix.type));
    }
}

static int quantize_operands(struct pt_microbenchmark *bench, struct pt_error *error)
{
    const struct pt_engine *engine = bench->engine;
    const struct pt_narrow_format *formats = pt_recipes[bench->recipe].formats;
    int64_t side = bench->out.rows,
            first = pt_narrow_layout_of(formats[PT_INPUT], side, side).bytes;
    int64_t bytes = first + pt_narrow_layout_of(formats[PT_WEIGHT], side, side).bytes;
    if (pt_engine_allocate(engine, PT_INT32, bytes / pt_dtype_size(PT_INT32), &bench->narrow_memory,
                           error))
        return -1;
    char *memory = bench->narrow_memory.data;
    bench->narrow = (struct pt_narrow_matmul){
        .out = bench->out,
        .a = pt_narrow_at(memory, formats[PT_INPUT], side, side),
        .b = pt_narrow_at(memory + first, formats[PT_WEIGHT], side, side),
    };
    engine->ops->quantize(engine->device, &(struct pt_quantize){bench->narrow.a, .x = bench->a});
    engine->ops->quantize(engine->device, &(struct pt_quantize){bench->narrow.b, .x = bench->b});
    return 0;
}

static int prepare(struct pt_microbenchmark *bench, int64_t side, struct pt_error *error)
{
    const struct pt_engine *engine = bench->engine;
    bool matmul = bench->kind == PT_MICROBENCHMARK_MATMUL;
    int64_t rows = (matmul ? 3 : 2) * side;
    pt_microbenchmark_close(bench);
    if (pt_engine_allocate(engine, matmul ? engine->backend->compute_type : PT_FP32, rows * side,
                           &bench->memory, error))
        return -1;
    struct pt_tensor all = pt_reshape(bench->memory, rows, side);
    bench->out = pt_rows(all, 0, side);
    bench->a = pt_rows(all, side, side);
    if (matmul) {
        bench->b = pt_rows(all, 2 * side, side);
        randomise(engine, bench->a, 1);
        randomise(engine, bench->b, 2);
    } else {
        engine->ops->fill(engine->device, bench->a, 1);
    }
    return bench->recipe ? quantize_operands(bench, error) : 0;
}

void pt_microbenchmark_run(const struct pt_microbenchmark *bench)
{
    const struct pt_engine *engine = bench->engine;
    struct pt_matmul matmul = {
        .out = bench->out, .a = bench->a, .b = bench->b, .transpose_b = true};
    if (bench->recipe)
        engine->ops->narrow_matmul(engine->device, &bench->narrow);
    else if (bench->kind == PT_MICROBENCHMARK_MATMUL)
        engine->ops->matmul(engine->device, &matmul);
    else
        engine->ops->copy(engine->device, bench->out, bench->a);
}

/* Sets `seconds` from the fastest batch, which leaves out page faults and loading the kernel. */
static int time_batches(struct pt_microbenchmark *bench, int batches, int runs,
                        struct pt_error *error)
{
    const struct pt_engine *engine = bench->engine;
    if (engine->backend->device->synchronize(engine->device, error))
        return -1;
    bench->seconds = INFINITY;
    for (int batch = 0; batch < batches; batch++) {
        double start = pt_now();
        for (int run = 0; run < runs; run++)
            pt_microbenchmark_run(bench);
        if (engine->backend->device->synchronize(engine->device, error))
            return -1;
        bench->seconds = fmin(bench->seconds, (pt_now() - start) / runs);
    }
    return 0;
}

int pt_microbenchmark_open(struct pt_microbenchmark *bench, const struct pt_engine *engine,
                           enum pt_microbenchmark_kind kind, enum pt_recipe recipe, double seconds,
                           struct pt_error *error)
{
    struct pt_device_info device = pt_engine_describe(engine);
    int64_t largest = kind == PT_MICROBENCHMARK_MATMUL ? LARGEST_MATMUL : LARGEST_COPY;
    *bench = (struct pt_microbenchmark){.engine = engine, .kind = kind, .recipe = recipe};
    for (int64_t side = SMALLEST_SIDE; side <= largest; side *= 2) {
        if (prepare(bench, side, error) || time_batches(bench, 3, 1, error))
            return -1;
        int64_t next_bytes = 4 * pt_tensor_bytes(bench->memory);
        if (bench->seconds >= seconds || next_bytes > device.free_bytes / 4)
            break;
    }
    return 0;
}

void pt_microbenchmark_close(struct pt_microbenchmark *bench)
{
    pt_engine_release(bench->engine, bench->memory);
    pt_engine_release(bench->engine, bench->narrow_memory);
    bench->memory.data = bench->narrow_memory.data = NULL;
}

/* Leaves it closed, with its shapes and its time. */
static int measure(struct pt_microbenchmark *bench, const struct pt_engine *engine,
                   enum pt_microbenchmark_kind kind, enum pt_recipe recipe, double seconds,
                   struct pt_error *error)
{
    if (pt_microbenchmark_open(bench, engine, kind, recipe, seconds, error))
        return -1;
    double alone = bench->seconds;
    int status = time_batches(bench, 3, (int)ceil(BATCH_SECONDS / alone), error);
    bench->seconds = fmin(bench->seconds, alone);
    pt_microbenchmark_close(bench);
    return status;
}

double pt_microbenchmark_flops(const struct pt_microbenchmark *bench)
{
    return 2 * pow((double)bench->out.rows, 3) / bench->seconds;
}

int pt_roofline_measure(struct pt_roofline *roofline, const struct pt_engine *engine,
                        enum pt_recipe recipe, struct pt_error *error)
{
    /* No cache holds what takes 10 ms to copy. */
    struct pt_microbenchmark matmul, narrow, copy;
    if (measure(&matmul, engine, PT_MICROBENCHMARK_MATMUL, PT_NO_RECIPE, BATCH_SECONDS, error) ||
        (recipe &&
         measure(&narrow, engine, PT_MICROBENCHMARK_MATMUL, recipe, BATCH_SECONDS, error)) ||
        measure(&copy, engine, PT_MICROBENCHMARK_COPY, PT_NO_RECIPE, 0.01, error))
        return -1;
    *roofline = (struct pt_roofline){
        .flops = pt_microbenchmark_flops(&matmul),
        .narrow_flops = pt_microbenchmark_flops(recipe ? &narrow : &matmul),
        .bandwidth = (double)pt_tensor_bytes(copy.memory) / copy.seconds,
        .matmul_side = matmul.out.rows,
        .copy_bytes = pt_tensor_bytes(copy.out),
    };
    return 0;
}
