#include "tests/gpusim/blas/narrow.h"

#include <array>
#include <climits>
#include <cmath>

#include "tests/gpusim/machine/pages.h"

namespace gpusim
{
namespace
{

/* CUDA_R_4F_E2M1 and cublasLtMatmulMatrixScale_t, which the oldest headers lack. */
constexpr uint32_t e2m1 = 33;
enum ScaleMode { scalar, vec16_ue4m3, vec32_ue8m0, outer_vec, vec128, blk128x128 };

/* "Scaling Mode Support Overview" */
constexpr struct {
    const char *name;
    int first_architecture, last_architecture;
    size_t bits; /* of the elements */
    int block;
} modes[] = {
    {"SCALAR_32F", 89, INT_MAX, 8, 0},    {"VEC16_UE4M3", 100, INT_MAX, 4, 16},
    {"VEC32_UE8M0", 100, INT_MAX, 8, 32}, {"OUTER_VEC_32F", 90, 90, 8, 0},
    {"VEC128_32F", 90, 90, 8, 128},       {"BLK128x128_32F", 90, 90, 8, 128},
};

bool is_hopper_block(int32_t mode)
{
    return mode == vec128 || mode == blk128x128;
}

void check_mode(int32_t mode, const Layout &layout, const void *scales, int architecture)
{
    if (mode < scalar || mode > blk128x128 || mode == outer_vec)
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "scale mode %d is not simulated", mode);
    const auto &rule = modes[mode];
    if (architecture < rule.first_architecture || architecture > rule.last_architecture)
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "sm_%d lacks the scale mode %s", architecture,
               rule.name);
    if (bits_of(layout.type) != rule.bits)
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "%s is not for the type %u", rule.name, layout.type);
    if (mode != scalar && !scales)
        refuse(CUBLAS_STATUS_INVALID_VALUE, "%s needs a pointer to the scales", rule.name);
    if (!is_aligned(scales, mode == scalar ? sizeof(float) : 16))
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "the scales for %s are misaligned", rule.name);
}

/* The manual asks for 4. Transformer Engine has found that 1D blocks in B need 8. */
void check_hopper_blocks(const Operation &operation, const Layout &d)
{
    if (operation.scale_modes[0] == blk128x128 && operation.scale_modes[1] == blk128x128)
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "A and B cannot both have 128 x 128 blocks");
    if (d.rows % 4 != 0 || d.cols % (operation.scale_modes[1] == vec128 ? 8 : 4) != 0)
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "blocks of 128 do not suit a D of %lu x %lu", d.rows,
               d.cols);
}

/* Every code of a type, by the OCP's specifications. */
using Values = std::array<float, 256>;

Values tabulate(int exponent_bits, int mantissa_bits)
{
    Values values = {};
    const int bias = (1 << (exponent_bits - 1)) - 1, count = 1 << (exponent_bits + mantissa_bits);
    for (int code = 0; code < count; code++) {
        const int exponent = code >> mantissa_bits, mantissa = code % (1 << mantissa_bits);
        const float fraction = std::ldexp(static_cast<float>(mantissa), -mantissa_bits);
        float value =
            exponent ? std::ldexp(1 + fraction, exponent - bias) : std::ldexp(fraction, 1 - bias);
        if (exponent_bits == 5 && exponent == 31)
            value = mantissa ? NAN : INFINITY;
        if (exponent_bits == 4 && code == count - 1)
            value = NAN;
        values.at(code) = value;
        values.at(count + code) = -value;
    }
    return values;
}

const Values &values_of(uint32_t type)
{
    static const Values four_three = tabulate(4, 3), five_two = tabulate(5, 2),
                        two_one = tabulate(2, 1);
    return type == CUDA_R_8F_E4M3 ? four_three : type == CUDA_R_8F_E5M2 ? five_two : two_one;
}

int64_t whole(int64_t count, int64_t multiple)
{
    return (count + multiple - 1) / multiple * multiple;
}

/* "1D Block Scaling Factors Layout": tiles of 128 x 4 in row-major order. */
int64_t tiled_offset(int64_t outer, int64_t inner, int64_t inner_count)
{
    const int64_t tile = (inner - inner % 4 + outer / 128 * whole(inner_count, 4)) * 128;
    outer %= 128;
    return tile + outer % 32 * 16 + outer / 32 * 4 + inner % 4;
}

} // namespace

size_t bits_of(uint32_t type)
{
    if (type == CUDA_R_8F_E4M3 || type == CUDA_R_8F_E5M2)
        return 8;
    return type == e2m1 ? 4 : type == CUDA_R_16BF ? 16 : 32;
}

void check_narrow(const Operation &operation, const Layout (&layouts)[4], int architecture)
{
    const auto &[a, b, c, d] = layouts;
    if (!is_narrow(b) || (a.type == CUDA_R_8F_E5M2 && b.type == a.type) || c.type != d.type ||
        (d.type != CUDA_R_16BF && d.type != CUDA_R_32F))
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "A, B, C and D cannot have the types %u, %u, %u and %u",
               a.type, b.type, c.type, d.type);
    for (int i = 0; i < 2; i++)
        check_mode(operation.scale_modes[i], layouts[i], operation.scales[i], architecture);
    const auto [first, second] = operation.scale_modes;
    if (is_hopper_block(first) && is_hopper_block(second))
        check_hopper_blocks(operation, d);
    else if (first != second)
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "%s does not go with %s", modes[first].name,
               modes[second].name);

    const bool any_form = a.type != e2m1 && architecture >= 100 && architecture / 10 != 12;
    if (!any_form && (operation.transa != CUBLAS_OP_T || operation.transb != CUBLAS_OP_N))
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "sm_%d has these types only in the TN form",
               architecture);
    /* "Tensor Core Usage", which for these types is a requirement. */
    for (const Layout &layout : layouts)
        if (layout.rows * bits_of(layout.type) % 128 != 0 ||
            layout.ld * bits_of(layout.type) % 128 != 0)
            refuse(CUBLAS_STATUS_NOT_SUPPORTED,
                   "columns of %lu elements, %ld apart, are not multiples of 16 bytes", layout.rows,
                   layout.ld);
}

NarrowOperand::NarrowOperand(const Operation &operation, int which, const Layout &shape,
                             const void *start)
    : layout(shape),
      k_major(which == 0 ? operation.transa != CUBLAS_OP_N : operation.transb == CUBLAS_OP_N),
      scale_mode(operation.scale_modes[which]), data(start), scales(operation.scales[which])
{
}

/* M or N */
int64_t NarrowOperand::outer_size() const
{
    return static_cast<int64_t>(k_major ? layout.cols : layout.rows);
}

/* K */
int64_t NarrowOperand::inner_size() const
{
    return static_cast<int64_t>(k_major ? layout.rows : layout.cols);
}

int64_t NarrowOperand::block_size() const
{
    return scale_mode == scalar ? inner_size() : modes[scale_mode].block;
}

/* L */
int64_t NarrowOperand::blocks() const
{
    return whole(inner_size(), block_size()) / block_size();
}

size_t NarrowOperand::scale_bytes() const
{
    switch (scale_mode) {
    case scalar:
        return scales ? sizeof(float) : 0;
    case vec128:
        return sizeof(float) * outer_size() * blocks();
    case blk128x128:
        return sizeof(float) * whole(blocks(), 4) * (whole(outer_size(), 128) / 128);
    default:
        return whole(outer_size(), 128) * whole(blocks(), 4);
    }
}

float NarrowOperand::scale_at(int64_t outer, int64_t block) const
{
    const auto *reals = static_cast<const float *>(scales);
    if (scale_mode == scalar)
        return reals ? *reals : 1;
    if (scale_mode == vec128)
        return reals[outer + block * outer_size()];
    if (scale_mode == blk128x128)
        return reals[block + outer / 128 * whole(blocks(), 4)];
    const uint8_t code = static_cast<const uint8_t *>(scales)[tiled_offset(outer, block, blocks())];
    if (scale_mode == vec16_ue4m3)
        return std::fabs(values_of(CUDA_R_8F_E4M3)[code]);
    return code == 255 ? NAN : std::ldexp(1.0F, code - 127);
}

bool NarrowOperand::padded_with_zeros() const
{
    if (scale_mode != vec16_ue4m3 && scale_mode != vec32_ue8m0)
        return true;
    const int64_t count = blocks();
    for (int64_t outer = 0; outer < whole(outer_size(), 128); outer++)
        for (int64_t block = outer < outer_size() ? count : 0; block < whole(count, 4); block++)
            if (static_cast<const uint8_t *>(scales)[tiled_offset(outer, block, count)] != 0)
                return false;
    return true;
}

std::vector<float> NarrowOperand::dequantize() const
{
    if (!padded_with_zeros())
        refuse(cudaErrorLaunchFailure, "a tile of scales is not filled up with zeros");
    const Values &values = values_of(layout.type);
    const auto *bytes = static_cast<const uint8_t *>(data);
    const auto rows = static_cast<int64_t>(layout.rows);
    const int64_t size = block_size(), depth = inner_size();
    std::vector<float> matrix(layout.rows * layout.cols);
    for (int64_t outer = 0; outer < outer_size(); outer++) {
        for (int64_t first = 0; first < depth; first += size) {
            const float scale = scale_at(outer, first / size);
            for (int64_t inner = first; inner < std::min(first + size, depth); inner++) {
                const int64_t row = k_major ? inner : outer, col = k_major ? outer : inner;
                const int64_t at = row + col * layout.ld;
                const int code =
                    layout.type == e2m1 ? bytes[at / 2] >> (at % 2 * 4) & 15 : bytes[at];
                matrix[row + col * rows] = values[code] * scale;
            }
        }
    }
    return matrix;
}

} // namespace gpusim
