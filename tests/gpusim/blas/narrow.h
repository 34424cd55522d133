/* cuBLASLt's narrow types, from "Narrow Precision Data Types Usage" in the cuBLAS manual. */
#ifndef PENTAD_TESTS_GPUSIM_BLAS_NARROW_H
#define PENTAD_TESTS_GPUSIM_BLAS_NARROW_H

#include <vector>

#include "tests/gpusim/blas/descriptors.h"

namespace gpusim
{

/* Of an element. */
size_t bits_of(uint32_t type);

inline bool is_narrow(const Layout &layout)
{
    return bits_of(layout.type) <= 8;
}

/* Refuses a matmul of narrow A and B that this GPU does not have. The shapes fit each other. */
void check_narrow(const Operation &operation, const Layout (&layouts)[4], int architecture);

/* A or B, in a matmul that has passed that check. */
struct NarrowOperand {
    Layout layout;
    bool k_major; /* each column in memory holds the terms of one sum */
    int32_t scale_mode;
    const void *data, *scales;

    NarrowOperand(const Operation &operation, int which, const Layout &shape, const void *start);

    /* Of its scales, with their padding. */
    size_t scale_bytes() const;

    /* Each element times its scale, as a dense matrix of the layout's shape. */
    std::vector<float> dequantize() const;

  private:
    int64_t outer_size() const;
    int64_t inner_size() const;
    int64_t block_size() const;
    int64_t blocks() const;
    float scale_at(int64_t outer, int64_t block) const;
    bool padded_with_zeros() const;
};

} // namespace gpusim

#endif
