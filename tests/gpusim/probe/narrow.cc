/* Flaws in the use of cuBLASLt's narrow types. */
#include <cublasLt.h>

#include "tests/gpusim/probe/probe.h"

#if CUBLAS_VERSION >= 120900
namespace
{

enum class Flaw {
    form,
    depth,
    types,
    mode,
    mixed,
    alignment,
    extent,
    tiling,
    padding,
    tokens,
    squares,
    alpha
};

constexpr uint8_t e4m3_one = 0x38, e8m0_one = 127;
constexpr int side = 48;

template <typename T>
void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute, T value)
{
    must(cublasLtMatmulDescSetAttribute(operation, attribute, &value, sizeof value));
}

/* Of two matrices of ones in 8 bits. */
struct Matmul {
    int n = side, k = 256;
    cublasOperation_t transa = CUBLAS_OP_T;
    cudaDataType type = CUDA_R_8F_E4M3;
    int32_t modes[2] = {};
    const void *scales[2] = {};
    int32_t pointer_mode = CUBLASLT_POINTER_MODE_HOST;
    const float *factors = nullptr; /* alpha and beta; by default 1 and 0 on the host */

    std::vector<float> run() const
    {
        Buffer<uint8_t> ones(static_cast<size_t>(side) * k, e4m3_one);
        Buffer<float> d(static_cast<size_t>(side) * n);
        cublasLtHandle_t handle = nullptr;
        cublasLtMatmulDesc_t operation = nullptr;
        cublasLtMatrixLayout_t a = nullptr, b = nullptr, out = nullptr;
        const int rows = transa == CUBLAS_OP_T ? k : side;
        must(cublasLtCreate(&handle));
        must(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
        must(cublasLtMatrixLayoutCreate(&a, type, rows, side + k - rows, rows));
        must(cublasLtMatrixLayoutCreate(&b, type, k, n, k));
        must(cublasLtMatrixLayoutCreate(&out, CUDA_R_32F, side, n, side));
        set(operation, CUBLASLT_MATMUL_DESC_TRANSA, transa);
        set(operation, CUBLASLT_MATMUL_DESC_POINTER_MODE, pointer_mode);
        set(operation, CUBLASLT_MATMUL_DESC_A_SCALE_MODE, modes[0]);
        set(operation, CUBLASLT_MATMUL_DESC_B_SCALE_MODE, modes[1]);
        set(operation, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scales[0]);
        set(operation, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, scales[1]);
        const float on_host[] = {1, 0}, *alpha = factors ? factors : on_host;
        must(cublasLtMatmul(handle, operation, alpha, ones.data, a, ones.data, b, alpha + 1, d.data,
                            out, d.data, out, nullptr, nullptr, 0, nullptr));
        return d.read();
    }

    bool gives_all(float value) const
    {
        return run() == std::vector<float>(static_cast<size_t>(side) * n, value);
    }
};

template <Flaw Which>
bool tensor_scales(bool flawed)
{
    auto has = [&](Flaw flaw) { return flawed && flaw == Which; };
    Buffer<float> scale(1, 2), factors(2);
    factors.write({3, 0});
    Matmul matmul;
    matmul.k = has(Flaw::depth) ? 40 : 32;
    matmul.transa = has(Flaw::form) ? CUBLAS_OP_N : CUBLAS_OP_T;
    matmul.type = has(Flaw::types) ? CUDA_R_8F_E5M2 : CUDA_R_8F_E4M3;
    matmul.scales[0] = matmul.scales[1] = scale.data;
    matmul.pointer_mode = CUBLASLT_POINTER_MODE_DEVICE;
    matmul.factors = has(Flaw::alpha) ? nullptr : factors.data;
    return matmul.gives_all(3 * 2 * 2 * 32);
}

/* Two tiles. A's row 33 has a scale of 2 in its block 5, which the manual puts at byte 533. */
template <Flaw Which>
bool tiled_scales(bool flawed)
{
    auto has = [&](Flaw flaw) { return flawed && flaw == Which; };
    std::vector<uint8_t> codes(1024, has(Flaw::padding) ? e8m0_one : 0);
    for (size_t offset = 0; offset < codes.size(); offset++)
        if (offset % 16 / 4 * 32 + offset % 512 / 16 < side)
            codes[offset] = e8m0_one;
    Buffer<uint8_t> of_a(codes.size()), of_b(codes.size()), short_one(size_t{side} * 8);
    of_b.write(codes);
    codes[has(Flaw::tiling) ? 512 + 33 * 4 + 1 : 533] = e8m0_one + 1;
    of_a.write(codes);

    Matmul matmul;
    matmul.modes[0] = has(Flaw::mode) ? CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3
                                      : CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0;
    matmul.modes[1] = has(Flaw::mixed) ? CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F : matmul.modes[0];
    matmul.scales[0] = of_a.data + (has(Flaw::alignment) ? 4 : 0);
    matmul.scales[1] = has(Flaw::extent) ? short_one.data : of_b.data;
    const std::vector<float> d = matmul.run();
    for (size_t i = 0; i < d.size(); i++)
        if (d[i] != (i % side == 33 ? 256.0F + 32 : 256.0F))
            return false;
    return true;
}

/* A has one square's scale of 1 and one of 2, and B's second blocks have a scale of 3. */
template <Flaw Which>
bool hopper_scales(bool flawed)
{
    auto has = [&](Flaw flaw) { return flawed && flaw == Which; };
    Matmul matmul;
    matmul.n = has(Flaw::tokens) ? 6 : 8;
    Buffer<float> of_a(4), of_b(16);
    of_a.write({1, 2, 0, 0});
    of_b.write({1, 1, 1, 1, 1, 1, 1, 1, 3, 3, 3, 3, 3, 3, 3, 3});
    matmul.modes[0] = CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F;
    matmul.modes[1] =
        has(Flaw::squares) ? matmul.modes[0] : CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F;
    matmul.scales[0] = of_a.data;
    matmul.scales[1] = of_b.data;
    return matmul.gives_all(128 + 128 * 2 * 3);
}

} // namespace

std::vector<Probe> narrow_probes()
{
    return {
        {"narrow-form", tensor_scales<Flaw::form>},
        {"narrow-depth", tensor_scales<Flaw::depth>},
        {"narrow-types", tensor_scales<Flaw::types>},
        {"device-alpha", tensor_scales<Flaw::alpha>},
        {"scale-mode", tiled_scales<Flaw::mode>},
        {"mixed-modes", tiled_scales<Flaw::mixed>},
        {"scale-alignment", tiled_scales<Flaw::alignment>},
        {"scale-extent", tiled_scales<Flaw::extent>},
        {"scale-tiling", tiled_scales<Flaw::tiling>},
        {"scale-padding", tiled_scales<Flaw::padding>},
        {"block-tokens", hopper_scales<Flaw::tokens>},
        {"two-squares", hopper_scales<Flaw::squares>},
    };
}
#endif
