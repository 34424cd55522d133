#include "worker/model/initial.h"

#include <math.h>

#include "common/arithmetic.h"

static uint64_t tensor_key(uint64_t seed, struct pt_canonical tensor)
{
    uint64_t key = pt_mix64(pt_mix64(seed) + tensor.role);
    return pt_mix64(pt_mix64(key + tensor.layer) + tensor.expert);
}

/* Box and Muller's transform, on two 24-bit fractions. */
static float standard_normal(uint64_t bits)
{
    float radius = (float)((bits >> 40) + 1) * 0x1p-24F;
    float angle = (float)(bits & 0xffffff) * 0x1p-24F;
    return sqrtf(-2 * logf(radius)) * cosf(2 * (float)M_PI * angle);
}

static double deviation_of(const struct pt_model *model, enum pt_role role)
{
    /* GPT-2 shrinks the products that add to the residual stream, two in each layer. */
    bool residual = role == PT_ROLE_PROJECTION || role == PT_ROLE_DOWN;
    if (model->family == PT_GPT2 && residual)
        return model->init_deviation / sqrt(2.0 * model->layers);
    return model->init_deviation;
}

int pt_initial_weights(void *initializer, const struct pt_segment *piece, float *values,
                       struct pt_error *error)
{
    (void)error;
    const struct pt_initializer *from = initializer;
    struct pt_canonical tensor = piece->tensor;
    if (tensor.bias || pt_role_is_norm(tensor.role)) {
        for (int64_t i = 0; i < piece->rows; i++)
            values[i] = tensor.bias ? 0 : 1;
        return 0;
    }

    uint64_t key = tensor_key(from->seed, tensor);
    float deviation = (float)deviation_of(from->model, tensor.role);
    int64_t width = pt_canonical_shape(from->model, tensor).cols;
    for (int64_t row = piece->first_row; row < piece->first_row + piece->rows; row++)
        for (int64_t col = piece->first_col; col < piece->first_col + piece->cols; col++)
            *values++ = deviation * standard_normal(pt_mix64(key + row * width + col));
    return 0;
}
