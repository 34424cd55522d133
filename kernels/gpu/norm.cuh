/* The last step of a norm, which the quantiser takes too. See activation.cuh on fmaf(). */
#ifndef PENTAD_KERNELS_GPU_NORM_CUH
#define PENTAD_KERNELS_GPU_NORM_CUH

#include "kernels/gpu/grid.cuh"

namespace pt
{

/* Of a pt_norm or a pt_norm_backward. */
template <typename Norm>
PT_DEVICE vector weight_at(const Norm &op, int col)
{
    return load(at(op.weight, 0, col)) + (op.zero_centered ? 1.0F : 0.0F);
}

/* The bias counts only if the norm is `centred`. */
PT_DEVICE vector apply_norm(const vector &x, float mean, float rstd, const vector &weight,
                            bool centred, const vector &bias)
{
    const vector normalised = rstd * (x - mean);
    if (!centred)
        return normalised * weight;
    return generate([&](int i) { return fmaf(normalised[i], weight[i], bias[i]); });
}

} // namespace pt

#endif
