#include "worker/layers/initial.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>

#include "common/arithmetic.h"

/* One thread draws some 70 million weights a second, while a GPU stands idle. */
enum { MOST_THREADS = 16, LEAST_SHARE = 1 << 17 };

/* Box and Muller's transform, on two 24-bit fractions. */
static float standard_normal(uint64_t bits)
{
    float radius = (float)((bits >> 40) + 1) * 0x1p-24F;
    float angle = (float)(bits & 0xffffff) * 0x1p-24F;
    return sqrtf(-2 * logf(radius)) * cosf(2 * (float)M_PI * angle);
}

static float within_one(uint64_t bits)
{
    return (float)(bits >> 40) * 0x1p-23F - 1;
}

static double deviation_of(const struct pt_model *model, enum pt_parameter_kind kind)
{
    if (model->scaled_init && kind == PT_RESIDUAL_LINEAR)
        return model->init_deviation / sqrt(2.0 * model->layers);
    return model->init_deviation;
}

/* Some rows of a piece. */
struct share {
    const struct pt_initializer *from;
    const struct pt_segment *piece;
    float *values; /* of the whole piece */
    int64_t first, end;
    pthread_t thread;
    bool started;
};

static void *draw_share(void *context)
{
    const struct share *share = context;
    const struct pt_segment *piece = share->piece;
    uint64_t key = pt_canonical_key(share->from->seed, piece->tensor);
    float deviation = (float)deviation_of(share->from->model, piece->tensor.kind);
    int64_t width = piece->tensor.shape.cols;
    float *values = share->values + share->first * piece->cols;
    bool uniform = piece->tensor.factor == PT_LORA_A; /* within 1 / sqrt(inputs), as in PEFT */
    if (uniform)
        deviation = 1 / sqrtf((float)width);
    for (int64_t row = piece->first_row + share->first; row < piece->first_row + share->end; row++)
        for (int64_t col = piece->first_col; col < piece->first_col + piece->cols; col++)
            *values++ = deviation *
                        (uniform ? within_one : standard_normal)(pt_mix64(key + row * width + col));
    return NULL;
}

static int count_threads(int64_t elements)
{
    cpu_set_t own;
    int cpus = sched_getaffinity(0, sizeof own, &own) ? 1 : CPU_COUNT(&own);
    return (int)pt_max(pt_min(pt_min(cpus, MOST_THREADS), elements / LEAST_SHARE), 1);
}

int pt_initial_weights(void *initializer, const struct pt_segment *piece, float *values,
                       struct pt_error *error)
{
    (void)error;
    struct pt_canonical tensor = piece->tensor;
    const struct pt_model *model = ((const struct pt_initializer *)initializer)->model;
    if (tensor.bias || pt_is_vector(tensor.kind) || tensor.factor == PT_LORA_B) {
        for (int64_t i = 0; i < piece->rows * piece->cols; i++)
            values[i] =
                tensor.kind == PT_NORM && !tensor.bias && !model->zero_centered_norms ? 1 : 0;
        return 0;
    }

    struct share shares[MOST_THREADS];
    int count = count_threads(piece->rows * piece->cols);
    for (int i = 0; i < count; i++) {
        struct share *share = &shares[i];
        *share = (struct share){initializer, piece, values, .first = piece->rows * i / count,
                                .end = piece->rows * (i + 1) / count};
        share->started = i + 1 < count && !pthread_create(&share->thread, NULL, draw_share, share);
        if (!share->started)
            draw_share(share);
    }
    for (int i = 0; i < count; i++)
        if (shares[i].started)
            pthread_join(shares[i].thread, NULL);
    return 0;
}
